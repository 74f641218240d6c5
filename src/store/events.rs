//! The steps of each run's life, for its timeline and for the log.

use serde::Serialize;
use sqlx::QueryBuilder;

use super::{Store, Transaction};
use crate::types::failure::Result;
use crate::util::clock::Millis;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Debug, Clone, Serialize, sqlx::FromRow)]
pub struct RunEvent {
    #[serde(skip)]
    pub run_id: String,
    pub at: Millis,
    pub level: Level,
    pub kind: String,
    pub message: String,
}

#[derive(Default)]
pub struct EventFilter<'a> {
    pub run_id: Option<&'a str>,
    /// This level and worse.
    pub level: Option<Level>,
}

impl Transaction {
    pub fn add_events(&mut self, events: Vec<RunEvent>) -> &mut Self {
        self.rows(
            "INSERT INTO run_events (run_seq, at, level, kind, message) VALUES ",
            events,
            |transaction, event| {
                transaction.sql("((SELECT seq FROM runs WHERE id = ?), ?, ?, ?, ?)");
                transaction.bind(event.run_id).bind(event.at).bind(event.level).bind(event.kind).bind(event.message);
            },
        );
        self
    }
}

impl Store {
    /// The latest `limit` events, oldest first.
    pub async fn events(&self, filter: &EventFilter<'_>, limit: u16) -> Result<Vec<RunEvent>> {
        let mut query = QueryBuilder::new(
            "SELECT (SELECT id FROM runs WHERE seq = run_seq) AS run_id, at, level, kind, message
             FROM run_events WHERE seq IN (SELECT seq FROM run_events WHERE true",
        );
        if let Some(run_id) = filter.run_id {
            query.push(" AND run_seq = (SELECT seq FROM runs WHERE id = ").push_bind(run_id).push(")");
        }
        // `<> 'info'` is what lets SQLite use the partial index.
        query.push(match filter.level {
            None | Some(Level::Info) => "",
            Some(Level::Warn) => " AND level <> 'info' AND level IN ('warn', 'error')",
            Some(Level::Error) => " AND level <> 'info' AND level = 'error'",
        });
        query.push(" ORDER BY seq DESC LIMIT ").push_bind(limit).push(") ORDER BY at, seq");
        Ok(query.build_query_as().fetch_all(&self.readers).await?)
    }
}
