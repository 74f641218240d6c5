//! Planning a job that goes on from an earlier one.

use std::collections::HashSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Jobs;
use super::plan::{Contract, EarlierJob, Plan};
use super::task::{AgentChoice, Planned};
use crate::delegated::{Record, project};
use crate::store::{Part, PatchState};
use crate::types::failure::{Code, Result};
use crate::types::item::Item;
use crate::types::placement::Placement;
use crate::util::text;
use crate::workspace::undo;

/// A follow-up is told of the first job and the latest ones, up to this many in all.
const MAX_EARLIER_JOBS: usize = 6;
const MAX_EARLIER_REPORT_BYTES: usize = 4000;

#[derive(Deserialize, JsonSchema)]
pub struct FollowUp {
    pub job_id: String,
    pub prompt: String,
    /// Further paths it may change
    pub allowed_files: Option<Vec<String>>,
    pub timeout_minutes: Option<f64>,
}

impl Jobs {
    pub(super) async fn plan_follow_up(&self, follow_up: FollowUp) -> Result<Planned> {
        let FollowUp { job_id, prompt, allowed_files, timeout_minutes } = follow_up;
        let record = self.ended(&job_id).await?;
        let missing = || Code::UnknownJob.because(format!("The contract of `{job_id}` is not on record."));
        let mut contract: Contract = self.store.part(&job_id, Part::Request).await?.pop().ok_or_else(missing)?;
        // The folder, or the allowed roots, may have changed since.
        contract.cwd = project::resolve(&self.settings, Path::new(&contract.cwd))?.to_string_lossy().into_owned();
        contract.timeout_minutes = timeout_minutes.or(contract.timeout_minutes);
        widen(&mut contract, allowed_files.unwrap_or_default())?;

        let mut planned = self.plan_under(contract, prompt, AgentChoice::OfJob(job_id.clone()))?;
        let plan = &mut planned.plan;
        if let Some(earlier) = self.store.part::<Plan>(&job_id, Part::Plan).await?.pop() {
            plan.role = earlier.role;
            plan.earlier_jobs = earlier.earlier_jobs;
            plan.remote = earlier.remote;
            plan.continues = earlier.continues;
        }
        self.add_earlier_job(plan, &record).await?;
        if plan.contract.placement == Placement::Copy {
            go_on_in_copy(plan, &record);
        }
        Ok(planned)
    }

    async fn add_earlier_job(&self, plan: &mut Plan, record: &Record) -> Result<()> {
        let asked: Option<Item> = self.store.part(&record.run.id, Part::Input).await?.pop();
        plan.earlier_jobs.push(EarlierJob {
            id: record.run.id.clone(),
            objective: asked.map(|item| item.text().into_owned()).unwrap_or_default(),
            report: text::head(&record.answer, MAX_EARLIER_REPORT_BYTES).to_owned(),
            undone: Vec::new(),
        });
        if plan.earlier_jobs.len() > MAX_EARLIER_JOBS {
            plan.earlier_jobs.remove(1);
        }
        for job in &mut plan.earlier_jobs {
            job.undone = undo::undone_paths(&self.store, &job.id).await?;
        }
        Ok(())
    }
}

/// The follow-up starts from the earlier job's changes, unless those have been applied or discarded.
fn go_on_in_copy(plan: &mut Plan, earlier: &Record) {
    let changed_paths: Vec<_> =
        earlier.evidence.iter().flat_map(|evidence| &evidence.changes).map(|change| change.path.clone()).collect();
    let Some(told) = plan.earlier_jobs.last_mut() else { return };
    match earlier.run.details.patch() {
        Some(PatchState::Applied) => plan.continues = None,
        Some(PatchState::Discarded) => {
            told.undone = changed_paths;
            plan.continues = None;
        }
        // It never got as far as its copy, so what it was to go on from still holds.
        None if earlier.run.started_at.is_none() && changed_paths.is_empty() => {}
        Some(PatchState::Waiting) | None => {
            told.undone.clear();
            plan.continues = Some(earlier.run.id.clone());
        }
    }
}

fn widen(contract: &mut Contract, further_files: Vec<String>) -> Result<()> {
    if contract.readonly && !further_files.is_empty() {
        let message = "That job is read-only, and so are its follow-ups. Start a new job to change files.";
        return Err(Code::InvalidArgs.because(message).at("allowed_files"));
    }
    if let Some(allowed) = &mut contract.allowed_files {
        let mut seen = HashSet::new();
        allowed.extend(further_files);
        allowed.retain(|entry| seen.insert(entry.clone()));
    }
    Ok(())
}
