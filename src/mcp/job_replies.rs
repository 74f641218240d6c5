//! The replies about jobs. The command line prints the same ones as JSON.

use serde_json::{Value, json};

use super::reply::{self, PAGE_BYTES, Reply};
use crate::jobs::{Applied, Contract, JobStatus};
use crate::relay::Relay;
use crate::store::{Kind, Part, Run};
use crate::types::failure::{Failure, Result};
use crate::util::text;
use crate::workspace::undo::{self, Fate, Undone};

/// A first result shows this much of a writing job's summary. A read-only job's answer is its product, and gets a page.
const SUMMARY_BYTES: usize = 1200;

#[derive(Clone, Copy, Default)]
pub struct Paging {
    /// Without this, a summary is cut to its usual length.
    pub summary: Option<(usize, usize)>,
    pub files_offset: usize,
}

impl Paging {
    pub const WHOLE_SUMMARY: Self = Self { summary: Some((0, usize::MAX)), files_offset: 0 };
}

pub async fn result(relay: &Relay, job_id: &str, paging: Paging) -> Result<Reply> {
    let record = relay.delegated.record(job_id, Kind::Job).await?;
    let (run, status) = (&record.run, JobStatus::of(&record.run));
    let reply = Reply::default().with(json!({"job_id": run.id, "status": status}));
    if status == JobStatus::Running {
        let progress = relay.delegated.progress(job_id).await;
        return Ok(reply.with_any(json!({
            "duration_ms": run.elapsed(),
            "actions": progress.actions,
            "last_action": progress.last_action,
            "next": "It goes on. Wait for it with cursor_status and wait_seconds.",
        })));
    }

    let contract: Option<Contract> = relay.store.part(job_id, Part::Request).await?.pop();
    let usual_bytes = if contract.is_some_and(|contract| contract.readonly) { PAGE_BYTES } else { SUMMARY_BYTES };
    let (offset, size) = paging.summary.unwrap_or((0, usual_bytes));
    let (summary, next_offset) = reply::page(&record.answer, offset, size)?;
    let summary = next_offset
        .and_then(|_| summary.rfind(char::is_whitespace))
        .filter(|end| *end > size / 2)
        .map_or(summary, |end| &summary[..end]);
    let next_offset = next_offset.map(|_| offset + summary.len());

    let evidence = record.evidence.as_ref();
    let undone = undo::undone_paths(&relay.store, job_id).await?;
    let cloud = run.details.job().and_then(|job| job.cloud.clone()).unwrap_or_default();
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
        .with_changes(evidence, paging.files_offset)
        .with_any(json!({
            "undone": reply::page_of(&undone, paging.files_offset),
            "patch": run.details.patch(),
            "branch": cloud.branch,
            "fetch_command": cloud.fetch_command,
            "pull_request_url": cloud.pull_request_url,
        }))
        .with(json!({
            "out_of_scope":
                reply::page_of(evidence.map_or(&[], |evidence| &evidence.out_of_scope), paging.files_offset),
            "checks": evidence.map_or(&[][..], |evidence| &evidence.checks),
            "model": run.variant().to_string(),
            "usage": usage,
            "duration_ms": run.elapsed(),
        })))
}

pub fn refusal(failure: &Failure) -> Reply {
    Reply::default().with_failure(Some(failure))
}

pub fn listing(jobs: &[Run]) -> Reply {
    let entry = |run: &Run| {
        let started = jiff::Timestamp::from_second(run.created_at / 1000).ok().map(|time| time.to_string());
        let fields = json!({
            "job_id": run.id,
            "status": JobStatus::of(run),
            "objective": run.title,
            "cwd": run.details.cwd(),
            "placement": run.details.job().map(|job| job.placement),
            "patch": run.details.patch(),
            "started_at": started,
        });
        Reply::default().with_any(fields).into_value()
    };
    Reply::default().with(json!({"jobs": jobs.iter().map(entry).collect::<Value>()}))
}

pub fn applied(job_id: &str, applied: &Applied) -> Reply {
    let refusal = applied.refusal();
    let conflicts: Vec<_> = applied.conflicts.iter().map(|(path, _)| path.clone()).collect();
    let mut reply = Reply::default()
        .with(json!({"job_id": job_id, "patch": if refusal.is_some() { "waiting" } else { "applied" }}))
        .with_failure(refusal.as_ref())
        .with_any(json!({
            "conflicts": reply::page_of(&conflicts, 0),
            "applied_files": reply::page_of(&applied.files, 0),
            "notes": applied.notes,
        }));
    reply.is_error = refusal.is_some();
    reply
}

pub fn undone(job_id: &str, undone: &Undone) -> Reply {
    let (reverted, left): (Vec<_>, Vec<_>) = undone.files.iter().partition(|(_, fate)| fate.is_as_before());
    let with_more = reverted.iter().filter(|(_, fate)| matches!(fate, Fate::RevertedWithMore(_)));
    let notes: Vec<_> = with_more.map(|(path, fate)| format!("{path}: {fate}")).collect();
    let reverted: Vec<_> = reverted.into_iter().map(|(path, _)| path.clone()).collect();
    let left: Vec<_> = left
        .into_iter()
        .map(|(path, fate)| format!("{path}: {}", fate.to_string().replace("--all", "`all`")))
        .collect();
    Reply::default().with(json!({"job_id": job_id, "complete": undone.is_complete()})).with_any(json!({
        "undone": reply::page_of(&reverted, 0),
        "left": reply::page_of(&left, 0),
        "notes": reply::page_of(&notes, 0),
        "saved_in": undone.saved_in.exists().then(|| undone.saved_in.to_string_lossy()),
    }))
}

pub async fn diff(relay: &Relay, job_id: &str, offset: usize) -> Result<Reply> {
    let patch = relay.jobs.patch(job_id).await?;
    let whole = relay.redactor.clean(patch.text);
    let (page, next_offset) = reply::page(&whole, offset, PAGE_BYTES)?;
    let left_out = (!patch.left_out.is_empty())
        .then(|| [format!("Left out, as their content was not kept: {}.", text::some_of(patch.left_out))]);
    Ok(Reply::default()
        .with(json!({"job_id": job_id, "diff": page}))
        .with_any(json!({"next_offset": next_offset, "notes": left_out})))
}
