//! The worker's tools: bounded jobs that come back with evidence.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::job_replies::{self as replies, Paging};
use super::reply::{PAGE_BYTES, Reply};
use super::tool::{Call, Effect, Tool};
use crate::delegated::project;
use crate::jobs::{FollowUp, Started, Task};
use crate::model::{Entry, ModelRequest};
use crate::store::{EventFilter, Kind};
use crate::subagents::{self, Subagent};
use crate::types::failure::{Code, Result};
use crate::util::text;
use crate::workspace::undo::{self, Selection};

const LISTED_JOBS: u16 = 20;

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
            "Takes cursor_execute's fields, but returns the job_id at once. For work beyond five minutes.",
            start,
        )
        .without_field_descriptions(),
        Tool::new(
            "cursor_batch_execute",
            Effect::Acts,
            "Run 1 to 8 tasks like cursor_execute's in parallel and wait. Those that write in place need \
             allowed_files that cannot overlap; copies can share files.",
            batch,
        )
        .without_field_descriptions(),
        Tool::new("cursor_status", Effect::Reads, "A job's progress, or its result once it has ended.", status),
        Tool::new("cursor_result", Effect::Reads, "Page through a job's summary, files or diff.", result),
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
        Tool::new("cursor_jobs", Effect::Reads, "The latest jobs, also of earlier sessions.", list),
        Tool::new(
            "cursor_apply",
            Effect::Acts,
            "Merge a copy's waiting patch into the project: all of it, or nothing and the conflicts.",
            apply,
        ),
        Tool::new("cursor_undo", Effect::Acts, "Revert a job's changes, keeping the user's.", revert),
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
    let awaited: Vec<_> = jobs.iter().filter(|job| !job.is_background).map(|job| job.job_id.as_str()).collect();
    if call.wait_for(&awaited, Duration::MAX).await {
        join_all(jobs.iter_mut().map(Started::let_go)).await;
    } else if !call.relay.runs.is_closing() {
        join_all(jobs.iter().map(|job| call.relay.delegated.cancel(&job.job_id, Kind::Job))).await;
    }
    let mut replies = Vec::new();
    for job in &jobs {
        replies.push(replies::result(&call.relay, &job.job_id, Paging::default()).await?);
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
    let mut reply = replies::result(&call.relay, id, Paging::default()).await?;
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
    /// Return its patch instead
    diff: Option<bool>,
}

async fn result(call: Call, query: ResultQuery) -> Result<Reply> {
    let offset = query.offset.unwrap_or(0);
    if query.diff == Some(true) {
        return replies::diff(&call.relay, &query.job_id, offset).await;
    }
    let paging = Paging { summary: Some((offset, PAGE_BYTES)), files_offset: query.files_offset.unwrap_or(0) };
    replies::result(&call.relay, &query.job_id, paging).await
}

#[derive(Deserialize, JsonSchema)]
pub struct JobId {
    pub job_id: String,
}

pub async fn cancel(call: Call, JobId { job_id }: JobId) -> Result<Reply> {
    call.relay.delegated.cancel(&job_id, Kind::Job).await?;
    replies::result(&call.relay, &job_id, Paging::default()).await
}

#[derive(Deserialize, JsonSchema)]
struct ListQuery {
    /// Only this project's
    cwd: Option<PathBuf>,
}

async fn list(call: Call, ListQuery { cwd }: ListQuery) -> Result<Reply> {
    if cwd.as_ref().is_some_and(|cwd| !cwd.is_absolute()) {
        return Err(Code::ScopeRejected.because("`cwd` must be an absolute path.").at("cwd"));
    }
    Ok(replies::listing(&call.relay.jobs.list(cwd.as_deref(), LISTED_JOBS).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Apply {
    job_id: String,
    /// The job's project
    cwd: PathBuf,
    /// Drop the patch instead
    discard: Option<bool>,
}

async fn apply(call: Call, Apply { job_id, cwd, discard }: Apply) -> Result<Reply> {
    let jobs = &call.relay.jobs;
    jobs.check_project(&job_id, &cwd).await?;
    if discard == Some(true) {
        jobs.discard(&job_id).await?;
        return Ok(Reply::default().with(json!({"job_id": job_id, "patch": "discarded"})));
    }
    Ok(replies::applied(&job_id, &jobs.apply(&job_id).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Undo {
    job_id: String,
    /// The job's project
    cwd: PathBuf,
    /// Only these
    paths: Option<Vec<PathBuf>>,
    /// Also unattributed changes. Ask the user first
    all: Option<bool>,
}

async fn revert(call: Call, Undo { job_id, cwd, paths, all }: Undo) -> Result<Reply> {
    let relay = &call.relay;
    relay.delegated.recover().await?;
    relay.jobs.check_project(&job_id, &cwd).await?;
    if paths.as_ref().is_some_and(Vec::is_empty) {
        return Err(Code::InvalidArgs.because("`paths` is empty. Leave it out to undo every file.").at("paths"));
    }
    let selection =
        Selection { paths: paths.unwrap_or_default(), here: None, includes_unattributed: all == Some(true) };
    Ok(replies::undone(&job_id, &undo::undo(&relay.store, &relay.settings.home, &job_id, selection).await?))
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
