//! Runs: what a user sees of one HTTP response or one delegated turn.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{FromRow, Row};

use super::{Details, Kind, Store, Transaction};
use crate::model::{Model, Param};
use crate::types::backend::Backend;
use crate::types::event::Usage;
use crate::types::failure::{Code, Failure, Result};
use crate::types::origin::{Origin, ProtocolName};
use crate::util::clock::{self, Millis};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    /// It is waiting for a person's answer.
    Waiting,
    Completed,
    Incomplete,
    Failed,
    Cancelled,
    /// Its owner died.
    Interrupted,
}

impl Status {
    pub const LIVE: [Self; 3] = [Self::Queued, Self::Running, Self::Waiting];
    /// The totals count these as failed.
    pub const UNSUCCESSFUL: [Self; 2] = [Self::Failed, Self::Interrupted];

    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }
}

/// A run that is still being written knows the type of its details.
#[derive(Debug, Clone, Serialize)]
pub struct Run<D = Details> {
    pub id: String,
    pub kind: Kind,
    pub backend: Backend,
    pub model: String,
    pub status: Status,
    pub conversation: String,
    pub title: Option<String>,
    pub created_at: Millis,
    pub admitted_at: Option<Millis>,
    pub started_at: Option<Millis>,
    pub first_token_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    pub error: Option<Failure>,
    /// The model's parameters.
    pub params: Vec<Param>,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(flatten)]
    pub details: D,
}

/// The column `details` holds the model's parameters and the origin too.
#[derive(Serialize)]
struct DetailsColumn<'a, D> {
    params: &'a [Param],
    origin: &'a Origin,
    #[serde(flatten)]
    details: &'a D,
}

impl FromRow<'_, SqliteRow> for Run {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Common {
            params: Vec<Param>,
            origin: Origin,
        }

        let kind = row.try_get("kind")?;
        let Json(Common { params, mut origin }) = row.try_get("details")?;
        let details = Details::parse(kind, row.try_get("details")?).map_err(sqlx::Error::decode)?;
        // Release 0.1 stored no origin, and spoke one protocol.
        origin.protocol = origin.protocol.or((kind == Kind::Response).then_some(ProtocolName::Responses));
        origin.project = origin.project.or(details.cwd().map(str::to_owned));
        let error: Option<Json<Failure>> = row.try_get("error")?;
        Ok(Self {
            id: row.try_get("id")?,
            kind,
            backend: row.try_get("backend")?,
            model: row.try_get("model")?,
            status: row.try_get("status")?,
            conversation: row.try_get("conversation")?,
            title: row.try_get("title")?,
            created_at: row.try_get("created_at")?,
            admitted_at: row.try_get("admitted_at")?,
            started_at: row.try_get("started_at")?,
            first_token_at: row.try_get("first_token_at")?,
            ended_at: row.try_get("ended_at")?,
            error: error.map(|Json(error)| error),
            params,
            origin,
            details,
        })
    }
}

impl<D> Run<D> {
    /// A run that has not ended counts until now.
    pub fn elapsed(&self) -> Millis {
        self.ended_at.unwrap_or_else(clock::now) - self.created_at
    }

    /// Returns `None` if the details are of another kind than `convert` takes.
    pub fn convert_details<E>(self, convert: impl FnOnce(D) -> Option<E>) -> Option<Run<E>> {
        Some(Run {
            id: self.id,
            kind: self.kind,
            backend: self.backend,
            model: self.model,
            status: self.status,
            conversation: self.conversation,
            title: self.title,
            created_at: self.created_at,
            admitted_at: self.admitted_at,
            started_at: self.started_at,
            first_token_at: self.first_token_at,
            ended_at: self.ended_at,
            error: self.error,
            params: self.params,
            origin: self.origin,
            details: convert(self.details)?,
        })
    }

    /// The model with its parameters.
    pub fn variant(&self) -> Model {
        Model { id: self.model.clone(), params: self.params.clone() }
    }

    fn details_column(&self) -> Json<DetailsColumn<'_, D>> {
        Json(DetailsColumn { params: &self.params, origin: &self.origin, details: &self.details })
    }
}

/// A run as read back, with what it was billed.
#[derive(Debug, Clone, Serialize, sqlx::FromRow)]
pub struct RecordedRun {
    #[serde(skip)]
    pub seq: i64,
    #[sqlx(flatten)]
    #[serde(flatten)]
    pub run: Run,
    #[sqlx(json(nullable))]
    pub usage: Option<Usage>,
}

pub(super) const SELECT_RUNS: &str = "
    SELECT runs.*, (
        SELECT json_object(
            'input_tokens', sum(input_tokens), 'cached_tokens', sum(cached_tokens),
            'cache_write_tokens', sum(cache_write_tokens), 'output_tokens', sum(output_tokens),
            'reasoning_tokens', sum(reasoning_tokens), 'cost_cents', sum(cost_cents),
            'charged_cents', sum(charged_cents), 'estimated', json(iif(max(estimated), 'true', 'false')))
        FROM upstream_runs WHERE run_seq = runs.seq AND estimated IS NOT NULL HAVING count(*) > 0
    ) AS usage FROM runs ";

impl Transaction {
    pub fn insert_run(&mut self, run: &Run<impl Serialize>, owner: &str) -> &mut Self {
        self.sql(
            "INSERT INTO runs
             (id, kind, backend, model, status, owner, conversation, title, created_at, admitted_at, details)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);",
        );
        self.bind(&run.id).bind(run.kind).bind(run.backend).bind(&run.model).bind(run.status).bind(owner);
        self.bind(&run.conversation)
            .bind(&run.title)
            .bind(run.created_at)
            .bind(run.admitted_at)
            .bind(run.details_column())
    }

    pub fn update_run(&mut self, run: &Run<impl Serialize>) -> &mut Self {
        self.sql(
            "UPDATE runs SET status = ?, admitted_at = ?, started_at = ?, first_token_at = ?, ended_at = ?,
             error = ?, details = ? WHERE id = ?;",
        );
        self.bind(run.status).bind(run.admitted_at).bind(run.started_at).bind(run.first_token_at).bind(run.ended_at);
        self.bind(run.error.as_ref().map(Json)).bind(run.details_column()).bind(&run.id)
    }

    /// Ends a run that `owner` is not driving any more. One that has ended or changed hands meanwhile stays as it is.
    pub fn abandon_run(&mut self, id: &str, owner: &str, status: Status, why: &Failure) -> &mut Self {
        self.sql(
            "UPDATE runs SET status = ?, error = ?, ended_at = ? WHERE id = ? AND owner = ? AND ended_at IS NULL;",
        );
        self.bind(status).bind(Json(why)).bind(clock::now()).bind(id).bind(owner)
    }

    /// Of several processes that try, one becomes the owner.
    pub fn hand_over_run(&mut self, id: &str, from: &str, to: &str) -> &mut Self {
        self.sql("UPDATE runs SET owner = ? WHERE id = ? AND owner = ? AND ended_at IS NULL;")
            .bind(to)
            .bind(id)
            .bind(from)
    }

    pub fn request_cancel(&mut self, id: &str) -> &mut Self {
        self.sql("UPDATE runs SET cancel_requested = 1 WHERE id = ? AND ended_at IS NULL;").bind(id)
    }
}

#[derive(sqlx::FromRow)]
pub struct UnfinishedRun {
    pub id: String,
    pub kind: Kind,
    pub backend: Backend,
    pub status: Status,
    pub owner: String,
    pub cancel_requested: bool,
}

impl Store {
    pub async fn run(&self, id: &str) -> Result<Option<RecordedRun>> {
        let mut query = sqlx::QueryBuilder::new(SELECT_RUNS);
        Ok(query.push("WHERE id = ").push_bind(id).build_query_as().fetch_optional(&self.readers).await?)
    }

    pub async fn existing_run(&self, id: &str) -> Result<RecordedRun> {
        self.run(id).await?.ok_or_else(|| Code::NotFound.because(format!("There is no run `{id}`.")))
    }

    /// Returns the oldest first.
    pub async fn unfinished_runs(&self) -> Result<Vec<UnfinishedRun>> {
        let sql = "SELECT id, kind, backend, status, owner, cancel_requested FROM runs INDEXED BY runs_by_facets
                   WHERE status IN ('queued', 'running', 'waiting') ORDER BY seq";
        Ok(sqlx::query_as(sql).fetch_all(&self.readers).await?)
    }

    /// Removes an ended run with its text. The usage totals stay.
    pub async fn delete_run(&self, id: &str) -> Result<()> {
        self.write(|transaction| transaction.sql("DELETE FROM runs WHERE id = ? AND ended_at IS NOT NULL;").bind(id))
            .await?;
        self.empty_journal().await
    }

    /// Returns how many runs [`Self::prune`] would remove.
    pub async fn count_prunable(&self, cutoff: Millis) -> Result<i64> {
        // The runs that stay are few, and only they have to be read.
        let sql = "
            SELECT (SELECT count(*) FROM runs WHERE created_at < ?1) - (
                SELECT count(*) FROM runs INDEXED BY runs_by_facets WHERE created_at < ?1
                AND status IN ('queued', 'running', 'waiting')
            ) - (
                SELECT count(*) FROM runs INDEXED BY runs_by_facets WHERE created_at < ?1 AND kind = 'worker'
                AND status IN ('completed', 'incomplete', 'failed', 'cancelled', 'interrupted')
                AND details ->> 'patch' = 'waiting')";
        Ok(sqlx::query_scalar(sql).bind(cutoff).fetch_one(&self.readers).await?)
    }

    /// Removes the ended runs from before `cutoff`, a few at a time so that other writers get their turn.
    /// A job whose patch is waiting stays.
    pub async fn prune(&self, cutoff: Millis) -> Result<u64> {
        let sql = "DELETE FROM runs WHERE seq IN
                   (SELECT seq FROM runs WHERE created_at < ? AND ended_at IS NOT NULL
                    AND details ->> 'patch' IS NOT 'waiting' ORDER BY created_at LIMIT 20)";
        let mut pruned = 0;
        loop {
            let began = Instant::now();
            let removed = sqlx::query(sql).bind(cutoff).execute(&mut *self.writer.lock().await).await?.rows_affected();
            if removed == 0 {
                return if pruned == 0 { Ok(0) } else { self.empty_journal().await.map(|()| pruned) };
            }
            pruned += removed;
            // Another process only polls for the lock, and would never find it free.
            tokio::time::sleep(began.elapsed()).await;
        }
    }

    /// Deleted text would otherwise linger in the write-ahead log.
    async fn empty_journal(&self) -> Result<()> {
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *self.writer.lock().await).await?;
        Ok(())
    }
}
