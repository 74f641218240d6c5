//! Runs: what a user sees of one HTTP response or one delegated turn.

use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::{Batch, Store};
use crate::backend::Backend;
use crate::clock::{self, Millis};
use crate::event::Usage;
use crate::failure::{Failure, Result};
use crate::model::{Model, Param};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Response,
    Worker,
    Session,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    /// For a person's answer.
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

    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }
}

#[derive(Debug, Clone, Serialize, sqlx::FromRow)]
pub struct Run {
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
    #[sqlx(json(nullable))]
    pub error: Option<Failure>,
    #[sqlx(json)]
    #[serde(flatten)]
    pub details: Details,
}

impl Run {
    /// So far, if it has not ended.
    pub fn elapsed(&self) -> Millis {
        self.ended_at.unwrap_or_else(clock::now) - self.created_at
    }

    /// The model with its parameters.
    pub fn variant(&self) -> Model {
        Model { id: self.model.clone(), params: self.details.params.clone() }
    }
}

/// What is shown about a run but never searched for. A response's details hold none of its text.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub params: Vec<Param>,
    /// Request fields that had no effect.
    pub ignored: Vec<String>,
    /// The client may fetch and continue it.
    pub stored: bool,
    /// The usage that the client was told: the size of its context, not what was billed.
    pub context: Option<Usage>,
    /// Cursor's own tools that the agent used.
    pub cursor_tools: Vec<String>,
    /// The client's tools that the run ended by calling.
    pub tool_calls: Vec<String>,
    pub continuation: Option<Continuation>,
    /// How long Cursor had been waiting for the tool outputs that this run brought.
    pub client_wait_ms: Option<i64>,
    /// The size of what Cursor was sent.
    pub sent_bytes: usize,
    /// The folder of delegated work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// What a job may write to, relative to `cwd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Vec<String>>,
    /// A check failed or was not run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_review: bool,
    /// What a session's turn is waiting to be told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
}

/// Whether an agent that knew the history took the run, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Continuation {
    New,
    Continued,
    Resumed,
    RebuiltUnknownHistory,
    RebuiltChangedSetup,
    RebuiltInterruptedTools,
    RebuiltLostAgent,
    RebuiltOnCloud,
}

impl Continuation {
    /// What happened in one word, and why.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::New => ("new", "a new conversation starts a new agent"),
            Self::Continued => ("continued", "the agent knew the history, so only the new items were sent"),
            Self::Resumed => ("continued", "the tool outputs went to the run that was waiting for them"),
            Self::RebuiltUnknownHistory => {
                ("rebuilt", "no agent had seen this history: it was forked, edited or compacted, or its agent is gone")
            }
            Self::RebuiltChangedSetup => ("rebuilt", "the model, instructions, tools, format or thread changed"),
            Self::RebuiltInterruptedTools => ("rebuilt", "a run was waiting for tool outputs, and got something else"),
            Self::RebuiltLostAgent => ("rebuilt", "the agent that knew the history had stopped working"),
            Self::RebuiltOnCloud => ("rebuilt", "a cloud agent serves one request"),
        }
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

impl Batch {
    pub fn insert_run(&mut self, run: &Run, owner: &str) -> &mut Self {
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
            .bind(Json(&run.details))
    }

    pub fn update_run(&mut self, run: &Run) -> &mut Self {
        self.sql(
            "UPDATE runs SET status = ?, admitted_at = ?, started_at = ?, first_token_at = ?, ended_at = ?,
             error = ?, details = ? WHERE id = ?;",
        );
        self.bind(run.status).bind(run.admitted_at).bind(run.started_at).bind(run.first_token_at).bind(run.ended_at);
        self.bind(run.error.as_ref().map(Json)).bind(Json(&run.details)).bind(&run.id)
    }

    /// Ends a run that nobody is driving any more. One that has ended meanwhile stays as it is.
    pub fn abandon_run(&mut self, id: &str, status: Status, why: &Failure) -> &mut Self {
        self.sql("UPDATE runs SET status = ?, error = ?, ended_at = ? WHERE id = ? AND ended_at IS NULL;");
        self.bind(status).bind(Json(why)).bind(clock::now()).bind(id)
    }

    pub fn request_cancel(&mut self, id: &str) -> &mut Self {
        self.sql("UPDATE runs SET cancel_requested = 1 WHERE id = ? AND ended_at IS NULL;").bind(id)
    }
}

#[derive(sqlx::FromRow)]
pub struct UnfinishedRun {
    pub id: String,
    pub status: Status,
    pub owner: String,
    pub cancel_requested: bool,
}

impl Store {
    pub async fn run(&self, id: &str) -> Result<Option<RecordedRun>> {
        let mut query = sqlx::QueryBuilder::new(SELECT_RUNS);
        Ok(query.push("WHERE id = ").push_bind(id).build_query_as().fetch_optional(&self.readers).await?)
    }

    pub async fn unfinished_runs(&self) -> Result<Vec<UnfinishedRun>> {
        let sql =
            "SELECT id, status, owner, cancel_requested FROM runs WHERE status IN ('queued', 'running', 'waiting')";
        Ok(sqlx::query_as(sql).fetch_all(&self.readers).await?)
    }

    /// Removes an ended run with its text. The usage totals stay.
    pub async fn delete_run(&self, id: &str) -> Result<()> {
        self.write(|batch| batch.sql("DELETE FROM runs WHERE id = ? AND ended_at IS NOT NULL;").bind(id)).await?;
        self.empty_journal().await
    }

    /// Removes the ended runs from before `cutoff`, a few at a time so that requests get their turn.
    pub async fn prune(&self, cutoff: Millis) -> Result<u64> {
        let sql = "DELETE FROM runs WHERE seq IN
                   (SELECT seq FROM runs WHERE created_at < ? AND ended_at IS NOT NULL ORDER BY created_at LIMIT 50)";
        let mut pruned = 0;
        loop {
            let removed = sqlx::query(sql).bind(cutoff).execute(&mut *self.writer.lock().await).await?.rows_affected();
            if removed == 0 {
                return if pruned == 0 { Ok(0) } else { self.empty_journal().await.map(|()| pruned) };
            }
            pruned += removed;
        }
    }

    /// Deleted text would otherwise linger in the write-ahead log.
    async fn empty_journal(&self) -> Result<()> {
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *self.writer.lock().await).await?;
        Ok(())
    }
}
