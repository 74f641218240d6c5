//! The worker's tools: bounded jobs that come back with evidence.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{self, PAGE_BYTES, Reply};
use super::tool::{Call, Effect, Tool};
use crate::delegated::{Record, project};
use crate::jobs::{FollowUp, JobStatus, Started, Task};
use crate::model::{Entry, ModelRequest};
use crate::store::{EventFilter, Kind};
use crate::subagents::{self, Subagent};
use crate::types::failure::Result;
use crate::util::text;
use crate::workspace::undo;

/// What a first result shows of the summary.
const SUMMARY_BYTES: usize = 1200;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "cursor_execute",
            Effect::Acts,
            "Run a bounded task on Cursor and wait. Returns a summary, the changed files and the checks' outcomes, \
             or `running` with a job_id.",
            execute,
        ),
        Tool::new(
            "cursor_start",
            Effect::Acts,
            "Like cursor_execute, but returns the job_id at once. For work beyond five minutes. It outlives you.",
            start,
        ),
        Tool::new(
            "cursor_batch_execute",
            Effect::Acts,
            "Run 1 to 3 independent tasks in parallel and wait. Each that writes needs allowed_files that cannot overlap.",
            batch,
        ),
        Tool::new("cursor_status", Effect::Reads, "A job's progress, or its result once it has ended.", status),
        Tool::new(
            "cursor_result",
            Effect::Reads,
            "A job's result. Pages through a long summary or list of files.",
            result,
        ),
        Tool::new(
            "cursor_followup",
            Effect::Acts,
            "Go on with an ended job under the same contract, and wait.",
            follow_up,
        ),
        Tool::new(
            "cursor_cancel",
            Effect::Harmless,
            "Stop a job, and report what had changed. Reverts nothing.",
            cancel,
        ),
        Tool::new(
            "cursor_models",
            Effect::Reads,
            "The models with their parameters, the default, and the subagents.",
            models,
        ),
    ]
}

async fn execute(call: Call, task: Task) -> Result<Reply> {
    let started = call.relay.jobs.start(task).await?;
    Ok(wait_for_jobs(&call, vec![started]).await?.remove(0))
}

async fn start(call: Call, task: Task) -> Result<Reply> {
    let mut started = call.relay.jobs.start(task).await?;
    started.is_background = true;
    Ok(wait_for_jobs(&call, vec![started]).await?.remove(0))
}

#[derive(Deserialize, JsonSchema)]
struct Batch {
    tasks: Vec<Task>,
}

async fn batch(call: Call, Batch { tasks }: Batch) -> Result<Reply> {
    let started = call.relay.jobs.start_batch(tasks).await?;
    let results = wait_for_jobs(&call, started).await?.into_iter().map(Reply::into_value);
    Ok(Reply::default().with(json!({"results": results.collect::<Value>()})))
}

async fn follow_up(call: Call, follow_up: FollowUp) -> Result<Reply> {
    let started = call.relay.jobs.follow_up(follow_up).await?;
    Ok(wait_for_jobs(&call, vec![started]).await?.remove(0))
}

/// Returns one reply for each job. The jobs stop if the host cancels the call or exits during it, and else go on.
async fn wait_for_jobs(call: &Call, mut jobs: Vec<Started>) -> Result<Vec<Reply>> {
    let delegated = &call.relay.delegated;
    let awaited: Vec<_> = jobs.iter().filter(|job| !job.is_background).map(|job| job.job_id.as_str()).collect();
    if call.wait_for(&awaited, Duration::MAX).await {
        join_all(jobs.iter_mut().map(Started::let_go)).await;
    } else {
        join_all(jobs.iter().map(|job| delegated.cancel(&job.job_id, Kind::Job))).await;
    }
    let mut replies = Vec::new();
    for job in &jobs {
        replies.push(describe(call, &*delegated.record(&job.job_id, Kind::Job).await?, None).await?);
    }
    Ok(replies)
}

#[derive(Deserialize, JsonSchema)]
struct StatusQuery {
    job_id: String,
    /// Add its latest steps
    verbose: Option<bool>,
    /// Wait up to this long for its end
    wait_seconds: Option<f64>,
}

async fn status(call: Call, query: StatusQuery) -> Result<Reply> {
    let (delegated, id) = (&call.relay.delegated, query.job_id.as_str());
    delegated.recover().await?;
    delegated.record(id, Kind::Job).await?;
    if let Some(seconds) = query.wait_seconds.filter(|seconds| *seconds > 0.0) {
        call.wait_for(&[id], Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).await;
    }
    let mut reply = describe(&call, &*delegated.record(id, Kind::Job).await?, None).await?;
    if query.verbose == Some(true) {
        let events = call.relay.store.events(&EventFilter { run_id: Some(id), level: None }, 30).await?;
        let steps = events.iter().map(|event| text::excerpt(&format!("{} {}", event.kind, event.message), 200));
        reply = reply
            .with(json!({"steps": steps.collect::<Value>()}))
            .with_any(json!({"saying": delegated.progress(id).await.excerpt}));
    }
    Ok(reply)
}

#[derive(Deserialize, JsonSchema)]
struct ResultQuery {
    job_id: String,
    /// A next_offset
    offset: Option<usize>,
    /// A next_files_offset
    files_offset: Option<usize>,
}

async fn result(call: Call, query: ResultQuery) -> Result<Reply> {
    describe(&call, &*call.relay.delegated.record(&query.job_id, Kind::Job).await?, Some(&query)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct JobId {
    pub job_id: String,
}

pub async fn cancel(call: Call, JobId { job_id }: JobId) -> Result<Reply> {
    describe(&call, &*call.relay.delegated.cancel(&job_id, Kind::Job).await?, None).await
}

async fn describe(call: &Call, record: &Record, paging: Option<&ResultQuery>) -> Result<Reply> {
    let (run, status) = (&record.run, record.job_status());
    let reply = Reply::default().with(json!({"job_id": run.id, "status": status}));
    let duration_ms = run.elapsed();
    if status == JobStatus::Running {
        let progress = call.relay.delegated.progress(&run.id).await;
        let next = "It goes on. Wait for it with cursor_status and wait_seconds.";
        return Ok(reply.with_any(json!({
            "duration_ms": duration_ms,
            "actions": progress.actions,
            "last_action": progress.last_action,
            "next": next,
        })));
    }

    let (offset, files_offset) = paging.map_or((None, None), |query| (query.offset, query.files_offset));
    let (summary, next_offset) =
        reply::page(&record.answer, offset.unwrap_or(0), if paging.is_some() { PAGE_BYTES } else { SUMMARY_BYTES })?;
    let evidence = record.evidence.as_ref();
    let files_offset = files_offset.unwrap_or(0);
    let out_of_scope = reply::page_of(evidence.map_or(&[], |evidence| &evidence.out_of_scope), files_offset);
    let undone = undo::undone_paths(&call.relay.store, &run.id).await?;
    let usage = record.usage.map(|usage| {
        json!({
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
            "estimated": usage.estimated,
        })
    });
    let unknown_changes =
        evidence.is_none().then_some(["Its process ended first, so its changes are not known. Look at the files."]);
    Ok(reply
        .with_failure(run.error.as_ref())
        .with(json!({"summary": summary, "changed_files": []}))
        .with_any(json!({"next_offset": next_offset, "notes": unknown_changes}))
        .with_changes(evidence, files_offset)
        .with_any(json!({"undone": reply::page_of(&undone, files_offset)}))
        .with(json!({
            "out_of_scope": out_of_scope,
            "checks": evidence.map_or(&[][..], |evidence| &evidence.checks),
            "model": run.variant().to_string(),
            "usage": usage,
            "duration_ms": duration_ms,
        })))
}

#[derive(Deserialize, JsonSchema)]
struct ModelsQuery {
    /// Also list this project's subagents
    cwd: Option<PathBuf>,
}

async fn models(call: Call, ModelsQuery { cwd }: ModelsQuery) -> Result<Reply> {
    let relay = &call.relay;
    let project = cwd.map(|cwd| project::resolve(&relay.settings, &cwd)).transpose()?;
    let catalogue = relay.cursor.recent_catalogue(Duration::ZERO).await?;
    let default = relay.store.preferences().await?.delegate_model;
    let default = catalogue.resolve(&ModelRequest::default(), &default).map_or(default, |resolved| resolved.model);

    let model = |entry: &Entry| {
        let params = entry.choices().into_iter().map(|(id, values)| (id, values.join("|")));
        json!({"id": entry.id, "params": params.collect::<Value>()})
    };
    let subagent = |Subagent { definition, .. }| {
        let description = text::excerpt(&definition.description, 400);
        let fields = json!({
            "name": definition.name,
            "description": description,
            "readonly": definition.readonly,
            "error": definition.error,
        });
        Reply::default().with_any(fields).into_value()
    };
    Ok(Reply::default().with(json!({
        "default": default.to_string(),
        "subagents": subagents::discover(project.as_deref()).into_iter().map(subagent).collect::<Value>(),
        "models": catalogue.items.iter().map(model).collect::<Value>(),
    })))
}
