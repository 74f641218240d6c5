//! What delegated work keeps besides its runs: agents to go back to, and the contents of changed files.

use std::collections::HashMap;
use std::path::Path;

use sqlx::types::Json;
use strum::IntoEnumIterator;

use super::{PatchState, Run, Status, Store, Transaction};
use crate::types::backend::Backend;
use crate::types::failure::Result;
use crate::util::clock::{self, Millis};

/// The newest originals are kept, up to this size in all. Those of a waiting patch always are.
const ORIGINALS_BYTES: i64 = 512 * 1024 * 1024;

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct WorkerAgent {
    pub id: String,
    pub backend: Backend,
    pub workspace: String,
    pub profile: String,
    pub latest_job: String,
}

impl Transaction {
    /// A worker's agent outlives its process, so it has no owner.
    pub fn assign_agent(&mut self, agent: &WorkerAgent) -> &mut Self {
        self.sql(
            "INSERT OR REPLACE INTO agents
             (id, backend, owner, created_at, upstream_run_id, workspace, profile, latest_job)
             VALUES (?, ?, '', ?, '', ?, ?, ?);",
        );
        self.bind(&agent.id).bind(agent.backend).bind(clock::now());
        self.bind(&agent.workspace).bind(&agent.profile).bind(&agent.latest_job)
    }

    /// The job's agent has failed it, and gets no further job.
    pub fn release_agent(&mut self, job_id: &str) -> &mut Self {
        self.sql("UPDATE agents SET latest_job = '', profile = '' WHERE latest_job = ?;").bind(job_id)
    }

    /// Does nothing unless the job's patch is in the state `from`.
    pub fn change_patch(&mut self, job_id: &str, from: PatchState, to: PatchState) -> &mut Self {
        self.sql("UPDATE runs SET details = json_set(details, '$.patch', ?) WHERE id = ? AND details ->> 'patch' = ?;");
        self.bind(to.to_string()).bind(job_id).bind(from.to_string())
    }

    /// These are the contents of changed files from before and after, by their digests.
    pub fn keep_originals(&mut self, run_id: &str, originals: Vec<([u8; 32], Vec<u8>)>) -> &mut Self {
        if originals.is_empty() {
            return self;
        }
        self.rows("INSERT OR IGNORE INTO originals VALUES ", originals, |transaction, (digest, content)| {
            transaction
                .sql("((SELECT seq FROM runs WHERE id = ?), ?, ?)")
                .bind(run_id)
                .bind(digest.to_vec())
                .bind(content);
        });
        self.sql(
            "DELETE FROM originals WHERE run_seq <= (
                SELECT max(run_seq)
                FROM (SELECT run_seq, sum(length(content)) OVER (ORDER BY run_seq DESC) AS kept FROM originals)
                WHERE kept > ?)
             AND (SELECT details ->> 'patch' FROM runs WHERE seq = run_seq) IS NOT 'waiting';",
        );
        self.bind(ORIGINALS_BYTES)
    }
}

impl Store {
    /// The agent that last worked there with this profile.
    pub async fn last_agent(&self, backend: Backend, workspace: &str, profile: &str) -> Result<Option<WorkerAgent>> {
        let query = sqlx::query_as(
            "SELECT * FROM agents WHERE backend = ? AND workspace = ? AND profile = ? ORDER BY created_at DESC LIMIT 1",
        );
        Ok(query.bind(backend).bind(workspace).bind(profile).fetch_optional(&self.readers).await?)
    }

    pub async fn unfinished_jobs(&self) -> Result<Vec<Run>> {
        let sql = "SELECT * FROM runs WHERE status IN ('queued', 'running', 'waiting') AND kind = 'worker'";
        Ok(sqlx::query_as(sql).fetch_all(&self.readers).await?)
    }

    /// With a `folder`, returns only the jobs whose project it lies in.
    pub async fn latest_jobs(&self, folder: Option<&Path>, limit: u16) -> Result<Vec<Run>> {
        let sql = "
            SELECT * FROM runs INDEXED BY runs_by_facets
            WHERE status IN (SELECT value FROM json_each(?1)) AND kind = 'worker'
              AND (?2 IS NULL OR details ->> 'cwd' IN (SELECT value FROM json_each(?2)))
            ORDER BY seq DESC LIMIT ?3";
        let projects = folder.map(|folder| Json(folder.ancestors().map(Path::to_string_lossy).collect::<Vec<_>>()));
        Ok(sqlx::query_as(sql).bind(every_status()).bind(projects).bind(limit).fetch_all(&self.readers).await?)
    }

    /// Returns the ids of jobs and turns that have this text in them.
    pub async fn delegated_ids_with(&self, part: &str, limit: u16) -> Result<Vec<String>> {
        let sql = "
            SELECT id FROM runs WHERE (id BETWEEN 'job_' AND 'job_~' OR id BETWEEN 'turn_' AND 'turn_~')
            AND instr(id, ?) LIMIT ?";
        Ok(sqlx::query_scalar(sql).bind(part).bind(limit).fetch_all(&self.readers).await?)
    }

    /// Returns the agent that did this job, unless it has been released or retired.
    pub async fn agent_of(&self, job_id: &str) -> Result<Option<WorkerAgent>> {
        let sql = "
            SELECT * FROM agents WHERE profile <> ''
            AND id IN (SELECT agent_id FROM upstream_runs WHERE run_seq = (SELECT seq FROM runs WHERE id = ?))";
        Ok(sqlx::query_as(sql).bind(job_id).fetch_optional(&self.readers).await?)
    }

    /// Forgets the worker agents that have had no job since `cutoff`, and returns them for removal.
    pub async fn retire_agents(&self, cutoff: Millis) -> Result<Vec<WorkerAgent>> {
        // Nearly always there is none, and a read does not have to wait for other writers.
        let count = sqlx::query_scalar("SELECT count(*) FROM agents WHERE workspace IS NOT NULL AND created_at < ?");
        let idle: i64 = count.bind(cutoff).fetch_one(&self.readers).await?;
        if idle == 0 {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as("DELETE FROM agents WHERE workspace IS NOT NULL AND created_at < ? RETURNING *");
        Ok(query.bind(cutoff).fetch_all(&mut *self.writer.lock().await).await?)
    }

    /// Returns digests with their contents.
    pub async fn originals(&self, run_id: &str) -> Result<HashMap<[u8; 32], Vec<u8>>> {
        let sql = "SELECT digest, content FROM originals WHERE run_seq = (SELECT seq FROM runs WHERE id = ?)";
        let rows: Vec<(Vec<u8>, Vec<u8>)> = sqlx::query_as(sql).bind(run_id).fetch_all(&self.readers).await?;
        Ok(rows.into_iter().filter_map(|(digest, content)| Some((digest.try_into().ok()?, content))).collect())
    }
}

/// The index starts with the status, so a query has to name them all.
fn every_status() -> Json<Vec<Status>> {
    Json(Status::iter().collect())
}
