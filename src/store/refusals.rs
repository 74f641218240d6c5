//! Requests that were refused before they became a run.

use serde::Serialize;
use sqlx::types::Json;

use super::{Store, Transaction};
use crate::types::failure::{Failure, Result};
use crate::types::origin::Origin;
use crate::util::clock::{self, Millis};

const MAX_REFUSALS: i64 = 200;
/// The same refusal gets a row of its own after a pause of this length.
const REPEAT_WINDOW: Millis = 60 * 60 * 1000;

#[derive(Debug, Serialize, sqlx::FromRow)]
pub struct Refusal {
    #[serde(skip)]
    pub seq: i64,
    #[sqlx(json)]
    #[serde(flatten)]
    pub origin: Origin,
    /// This is the model as the client named it.
    pub model: Option<String>,
    #[sqlx(json)]
    pub error: Failure,
    /// The client was refused so often from `first_at` to `last_at`.
    pub count: i64,
    pub first_at: Millis,
    pub last_at: Millis,
}

impl Transaction {
    pub fn add_refusal(&mut self, origin: &Origin, model: Option<&str>, error: &Failure) -> &mut Self {
        let (now, model) = (clock::now(), model.unwrap_or_default());
        self.sql(
            "UPDATE refusals SET count = count + 1, last_at = ?
             WHERE origin = ? AND model = ? AND error = ? AND last_at > ?;",
        );
        self.bind(now).bind(Json(origin)).bind(model).bind(Json(error)).bind(now - REPEAT_WINDOW);
        self.sql("INSERT INTO refusals SELECT NULL, ?, ?, ?, 1, ?, ? WHERE changes() = 0;");
        self.bind(Json(origin)).bind(model).bind(Json(error)).bind(now).bind(now);
        self.sql(
            "DELETE FROM refusals WHERE seq IN (SELECT seq FROM refusals ORDER BY last_at DESC LIMIT -1 OFFSET ?);",
        );
        self.bind(MAX_REFUSALS)
    }

    pub fn forget_refusals(&mut self, until: Millis) -> &mut Self {
        self.sql("DELETE FROM refusals WHERE last_at <= ?;").bind(until)
    }
}

impl Store {
    /// Returns the latest first.
    pub async fn refusals(&self, since: Millis) -> Result<Vec<Refusal>> {
        let sql = "SELECT seq, origin, nullif(model, '') AS model, error, count, first_at, last_at FROM refusals
                   WHERE last_at >= ? ORDER BY last_at DESC, seq DESC";
        Ok(sqlx::query_as(sql).bind(since).fetch_all(&self.readers).await?)
    }
}
