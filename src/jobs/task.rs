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
use crate::store::{Kind, Part};
use crate::subagents;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::types::item::Item;
use crate::util::text;
use crate::workspace::scope::Scope;
use crate::workspace::undo;

const MAX_BRIEF_BYTES: usize = 256 * 1024;
const MAX_CHECKS: usize = 20;
const MAX_TIMEOUT_MINUTES: f64 = 7.0 * 24.0 * 60.0;
/// A follow-up is told of the first job and the latest ones, up to this many in all.
const MAX_EARLIER_JOBS: usize = 6;
const MAX_EARLIER_REPORT_BYTES: usize = 4000;

// The doc comments are what a host's model reads, three times over.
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
    /// Shell commands that must exit 0. No network or ports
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
        };
        // A subagent starts with a clean context.
        let may_reuse = task.reuse_session != Some(false) && subagent.is_none();
        let agent = if may_reuse { AgentChoice::LastInWorkspace } else { AgentChoice::New };
        let mut planned = self.plan_under(contract, objective.to_owned(), agent)?;
        planned.plan.notes.extend(note);
        planned.is_background = subagent.as_ref().is_some_and(|subagent| subagent.is_background);
        planned.plan.role = subagent.map(|subagent| subagent.prompt);
        Ok(planned)
    }

    pub(super) async fn plan_follow_up(&self, follow_up: FollowUp) -> Result<Planned> {
        let FollowUp { job_id, prompt, allowed_files, timeout_minutes } = follow_up;
        let record = self.delegated.record(&job_id, Kind::Job).await?;
        if record.run.status.is_live() {
            let message = format!("`{job_id}` is still running. Wait for it with cursor_status, or cancel it.");
            return Err(Code::Conflict.because(message));
        }
        let contract: Option<Contract> = self.store.part(&job_id, Part::Request).await?.pop();
        let mut contract = contract
            .ok_or_else(|| Code::UnknownJob.because(format!("The contract of `{job_id}` is not on record.")))?;
        // The folder, or the allowed roots, may have changed since.
        contract.cwd = project::resolve(&self.settings, Path::new(&contract.cwd))?.to_string_lossy().into_owned();
        contract.timeout_minutes = timeout_minutes.or(contract.timeout_minutes);
        widen(&mut contract, allowed_files.unwrap_or_default())?;

        let earlier_plan: Option<Plan> = self.store.part(&job_id, Part::Plan).await?.pop();
        let (role, mut earlier_jobs) = earlier_plan.map(|plan| (plan.role, plan.earlier_jobs)).unwrap_or_default();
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
        let planned = self.plan_under(contract, prompt, AgentChoice::OfJob(job_id))?;
        Ok(Planned { plan: Plan { role, earlier_jobs, ..planned.plan }, ..planned })
    }

    fn plan_under(&self, contract: Contract, objective: String, agent: AgentChoice) -> Result<Planned> {
        let length =
            contract.constraints.iter().chain(&contract.checks).chain([&objective]).map(String::len).sum::<usize>();
        if objective.trim().is_empty() || length > MAX_BRIEF_BYTES {
            return Err(Code::InvalidArgs
                .because("Say what is to be done, in at most 256 KB. Name files rather than quoting them."));
        }
        if contract.timeout_minutes.is_some_and(|minutes| minutes <= 0.0 || minutes > MAX_TIMEOUT_MINUTES) {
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
        if access == Access::Sandboxed {
            project::refuse_own_sandbox_policy(&self.settings, root)?;
        }
        let backend = self.cursor.job_backend()?;
        let mut notes = Vec::new();
        if !backend.runs_a_model() {
            notes.push(format!("The backend is {backend}: no model ran."));
        } else if access == Access::Unconfined {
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
            notes,
        };
        Ok(Planned { plan, backend, agent, is_background: false })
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
