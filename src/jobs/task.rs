//! What a host asks of a job, and the checked plan that comes of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Jobs;
use super::plan::{Access, Contract, Plan, Risk};
use crate::cursor::FRESH_FOR;
use crate::delegated::project;
use crate::model::{ModelRequest, Param};
use crate::subagents;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::types::placement::Placement;
use crate::workspace::git::{self, Remote};
use crate::workspace::off_thread;
use crate::workspace::scope::Scope;

const MAX_BRIEF_BYTES: usize = 256 * 1024;
const MAX_CHECKS: usize = 20;
const MAX_TIMEOUT_MINUTES: f64 = 7.0 * 24.0 * 60.0;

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

    pub(super) fn plan_under(&self, contract: Contract, objective: String, agent: AgentChoice) -> Result<Planned> {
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
