//! What a host asks of a job, and the checked plan that comes of it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Jobs;
use super::plan::{Access, Contract, EarlierJob, Plan, Risk};
use crate::cursor::FRESH_FOR;
use crate::delegated::project;
use crate::model::{ModelRequest, Param};
use crate::store::{Part, PatchState};
use crate::subagents;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::types::item::Item;
use crate::types::placement::Placement;
use crate::util::text;
use crate::workspace::git::{self, Remote};
use crate::workspace::scope::Scope;
use crate::workspace::{off_thread, undo};

const MAX_BRIEF_BYTES: usize = 256 * 1024;
const MAX_CHECKS: usize = 20;
const MAX_TIMEOUT_MINUTES: f64 = 7.0 * 24.0 * 60.0;
/// A follow-up is told of the first job and the latest ones, up to this many in all.
const MAX_EARLIER_JOBS: usize = 6;
const MAX_EARLIER_REPORT_BYTES: usize = 4000;

// The doc comments are what a host's model reads.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// What to achieve, with all context: the worker sees nothing else
    pub objective: String,
    /// Absolute path of the project
    pub cwd: PathBuf,
    /// Paths, folders or globs it may change. Default: all of cwd
    pub allowed_files: Option<Vec<String>>,
    pub constraints: Option<Vec<String>>,
    /// Shell commands that must exit 0. No network
    pub checks: Option<Vec<String>>,
    /// How strictly it reviews itself
    pub risk: Option<Risk>,
    pub model: Option<String>,
    /// Like {"effort":"high"}
    pub params: Option<BTreeMap<String, Value>>,
    /// Default true: reuse this folder's last agent
    pub reuse_session: Option<bool>,
    /// A subagent from cursor_models
    pub agent: Option<String>,
    /// No edits, no shell
    pub readonly: Option<bool>,
    /// Default 120
    pub timeout_minutes: Option<f64>,
    /// Default in_place. copy: private, until cursor_apply. cloud: on the pushed branch
    pub placement: Option<Placement>,
    /// A git ref, such as HEAD: attaches the change since then
    pub diff_against: Option<String>,
    /// For cloud: open one
    pub pull_request: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct FollowUp {
    pub job_id: String,
    pub prompt: String,
    /// Further paths it may change
    pub allowed_files: Option<Vec<String>>,
    pub timeout_minutes: Option<f64>,
}

/// A job that is ready to be admitted.
pub struct Planned {
    pub plan: Plan,
    pub backend: Backend,
    pub agent: AgentChoice,
    /// Nobody is to wait for it.
    pub is_background: bool,
}

pub enum AgentChoice {
    New,
    LastInWorkspace,
    OfJob(String),
}

impl Jobs {
    pub(super) async fn plan(&self, task: Task) -> Result<Planned> {
        let root = project::resolve(&self.settings, &task.cwd)?;
        let (subagent, objective) = subagents::pick(&root, task.agent.as_deref(), &task.objective)?;
        let readonly = task.readonly == Some(true) || subagent.as_ref().is_some_and(|subagent| subagent.readonly);
        let checks = task.checks.unwrap_or_default();
        if readonly && !checks.is_empty() {
            return Err(Code::InvalidArgs
                .because("A read-only job has no shell, so it cannot run `checks`. Leave them out.")
                .at("checks"));
        }
        if checks.len() > MAX_CHECKS || checks.iter().any(|check| check.trim().is_empty() || check.contains('\0')) {
            return Err(Code::InvalidArgs
                .because(format!("`checks` takes up to {MAX_CHECKS} commands, none of them empty."))
                .at("checks"));
        }

        let placement = task.placement.unwrap_or_default();
        let pull_request = task.pull_request == Some(true);
        check_placement(placement, readonly, pull_request)?;

        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let params = task.params.iter().flatten().map(|(id, value)| Param::new(id, &text(value))).collect();
        let requested = ModelRequest { params, ..ModelRequest::named(task.model.as_deref())? };
        let default = self.store.preferences().await?.delegate_model;
        let catalogue = self.cursor.recent_catalogue(FRESH_FOR).await?;
        let (requested, note) = subagents::model_request(subagent.as_ref(), requested, &catalogue)?;
        let model = self.cursor.resolve(&requested, &default).await?.model;

        let contract = Contract {
            cwd: root.to_string_lossy().into_owned(),
            allowed_files: task.allowed_files,
            constraints: task.constraints.unwrap_or_default(),
            checks,
            risk: task.risk.unwrap_or_default(),
            readonly,
            subagent: subagent.as_ref().map(|subagent| subagent.name.clone()),
            model,
            timeout_minutes: task.timeout_minutes,
            placement,
            pull_request,
        };
        // A subagent starts with a clean context, and an agent would remember edits that another copy lacks.
        let may_reuse = task.reuse_session != Some(false) && subagent.is_none() && placement.is_in_place();
        let agent = if may_reuse { AgentChoice::LastInWorkspace } else { AgentChoice::New };
        let mut planned = self.plan_under(contract, objective.to_owned(), agent)?;
        planned.plan.notes.extend(note);
        planned.is_background = subagent.as_ref().is_some_and(|subagent| subagent.is_background);
        planned.plan.role = subagent.map(|subagent| subagent.prompt);
        if let Some(reference) = task.diff_against {
            let root = root.clone();
            planned.plan.attached_change = Some(off_thread(move || git::change_since(&root, &reference)).await?);
        }
        if placement == Placement::Cloud {
            let (remote, mut notes) = off_thread(move || Remote::of(&root)).await?;
            planned.plan.remote = Some(remote);
            planned.plan.notes.append(&mut notes);
        }
        Ok(planned)
    }

    pub(super) async fn plan_follow_up(&self, follow_up: FollowUp) -> Result<Planned> {
        let FollowUp { job_id, prompt, allowed_files, timeout_minutes } = follow_up;
        let record = self.ended(&job_id).await?;
        let contract: Option<Contract> = self.store.part(&job_id, Part::Request).await?.pop();
        let mut contract = contract
            .ok_or_else(|| Code::UnknownJob.because(format!("The contract of `{job_id}` is not on record.")))?;
        // The folder, or the allowed roots, may have changed since.
        contract.cwd = project::resolve(&self.settings, Path::new(&contract.cwd))?.to_string_lossy().into_owned();
        contract.timeout_minutes = timeout_minutes.or(contract.timeout_minutes);
        widen(&mut contract, allowed_files.unwrap_or_default())?;

        let earlier_plan: Option<Plan> = self.store.part(&job_id, Part::Plan).await?.pop();
        let (role, mut earlier_jobs, remote, continued) = match earlier_plan {
            Some(plan) => (plan.role, plan.earlier_jobs, plan.remote, plan.continues),
            None => (None, Vec::new(), None, None),
        };
        let asked: Option<Item> = self.store.part(&job_id, Part::Input).await?.pop();
        earlier_jobs.push(EarlierJob {
            id: job_id.clone(),
            objective: asked.map(|item| item.text().into_owned()).unwrap_or_default(),
            report: text::head(&record.answer, MAX_EARLIER_REPORT_BYTES).to_owned(),
            undone: Vec::new(),
        });
        if earlier_jobs.len() > MAX_EARLIER_JOBS {
            earlier_jobs.remove(1);
        }
        for job in &mut earlier_jobs {
            job.undone = undo::undone_paths(&self.store, &job.id).await?;
        }
        let has_changes = record.evidence.as_ref().is_some_and(|evidence| !evidence.changes.is_empty());
        let continues = match record.run.details.patch() {
            _ if contract.placement != Placement::Copy => None,
            Some(PatchState::Applied | PatchState::Discarded) => None,
            // It never got as far as its copy.
            _ if record.run.started_at.is_none() && !has_changes => continued,
            _ => Some(job_id.clone()),
        };
        if let Some(last) = earlier_jobs.last_mut().filter(|_| contract.placement == Placement::Copy) {
            match record.run.details.patch() {
                Some(PatchState::Discarded) => last.undone = vec!["all files".to_owned()],
                Some(PatchState::Applied) => {}
                _ => last.undone.clear(),
            }
        }
        let planned = self.plan_under(contract, prompt, AgentChoice::OfJob(job_id))?;
        Ok(Planned { plan: Plan { role, earlier_jobs, remote, continues, ..planned.plan }, ..planned })
    }

    fn plan_under(&self, contract: Contract, objective: String, agent: AgentChoice) -> Result<Planned> {
        let length =
            contract.constraints.iter().chain(&contract.checks).chain([&objective]).map(String::len).sum::<usize>();
        if objective.trim().is_empty() || length > MAX_BRIEF_BYTES {
            return Err(Code::InvalidArgs
                .because("Say what is to be done, in at most 256 KB. Name files rather than quoting them."));
        }
        if contract.timeout_minutes.is_some_and(|minutes| !(f64::MIN_POSITIVE..=MAX_TIMEOUT_MINUTES).contains(&minutes))
        {
            return Err(Code::InvalidArgs
                .because(format!("`timeout_minutes` must be above 0 and at most {MAX_TIMEOUT_MINUTES}."))
                .at("timeout_minutes"));
        }
        let root = Path::new(&contract.cwd);
        let scope = (!contract.readonly).then(|| Scope::new(root, contract.allowed_files.as_deref())).transpose()?;
        let access = match (contract.readonly, self.settings.sandbox) {
            (true, _) => Access::ReadOnly,
            (false, true) => Access::Sandboxed,
            (false, false) => Access::Unconfined,
        };
        if access == Access::Sandboxed && contract.placement.is_in_place() {
            project::refuse_own_sandbox_policy(&self.settings, root)?;
        }
        let backend = match contract.placement {
            Placement::Cloud => self.cursor.cloud().map(|_| Backend::Cloud)?,
            Placement::InPlace | Placement::Copy => self.cursor.job_backend()?,
        };
        let mut notes = Vec::new();
        if !backend.runs_a_model() {
            notes.push(format!("The backend is {backend}: no model ran."));
        } else if access == Access::Unconfined && backend == Backend::Local {
            notes.push("It ran without Cursor's sandbox, as CURSOR_RELAY_SANDBOX is off.".to_owned());
        }
        let plan = Plan {
            contract,
            objective,
            role: None,
            earlier_jobs: Vec::new(),
            scope,
            access,
            reused_agent: None,
            attached_change: None,
            continues: None,
            remote: None,
            notes,
        };
        Ok(Planned { plan, backend, agent, is_background: false })
    }
}

fn check_placement(placement: Placement, readonly: bool, pull_request: bool) -> Result<()> {
    if pull_request && placement != Placement::Cloud {
        return Err(Code::InvalidArgs.because("Only a job in the cloud can open a pull request.").at("pull_request"));
    }
    if readonly && placement == Placement::Cloud {
        let message = "A cloud agent cannot be kept from writing. Run a read-only job in place.";
        return Err(Code::InvalidArgs.because(message).at("placement"));
    }
    Ok(())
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
