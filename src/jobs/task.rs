//! What a host asks of a job, and the checked plan that comes of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Jobs;
use crate::cursor::local::Rights;
use crate::delegated::project;
use crate::model::{Model, ModelRequest, Param};
use crate::subagents::{self, Definition};
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::workspace::scope::Scope;

const MAX_BRIEF_BYTES: usize = 256 * 1024;
const MAX_CHECKS: usize = 20;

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
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Risk {
    Low,
    #[default]
    Medium,
    High,
}

/// What holds for a job and all its follow-ups. The store keeps this as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contract {
    pub cwd: String,
    pub allowed_files: Option<Vec<String>>,
    pub constraints: Vec<String>,
    pub checks: Vec<String>,
    pub risk: Risk,
    pub readonly: bool,
    pub subagent: Option<String>,
    pub model: Model,
}

pub struct Plan {
    pub contract: Contract,
    pub objective: String,
    pub subagent: Option<Definition>,
    /// `None` for a job that does not write.
    pub scope: Option<Scope>,
    pub backend: Backend,
    pub access: Access,
    pub agent: AgentChoice,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Sandboxed,
    Unconfined,
}

impl Access {
    pub fn rights(self, cwd: &str) -> Rights {
        match self {
            Self::ReadOnly => Rights::Read { cwd: cwd.into() },
            Self::Sandboxed | Self::Unconfined => Rights::Write { cwd: cwd.into(), sandbox: self == Self::Sandboxed },
        }
    }
}

impl Plan {
    /// Only a job with the same profile may reuse this one's agent.
    pub fn profile(&self) -> String {
        format!("{} {}", self.access, self.contract.subagent.as_deref().unwrap_or_default())
    }
}

pub enum AgentChoice {
    New,
    LastInWorkspace,
    LeftBy(String),
}

impl Jobs {
    pub(super) async fn plan(&self, task: Task) -> Result<Plan> {
        let root = project::resolve(&self.settings, &task.cwd)?;
        let (subagent, objective) = subagents::pick(&root, task.agent.as_deref(), &task.objective)?;
        let readonly = task.readonly == Some(true) || subagent.as_ref().is_some_and(|subagent| subagent.readonly);
        let checks = task.checks.unwrap_or_default();
        if readonly && !checks.is_empty() {
            return Err(Code::InvalidArgs
                .because("A read-only job has no shell, so it cannot run `checks`. Leave them out.")
                .at("checks"));
        }
        if checks.len() > MAX_CHECKS || checks.iter().any(|check| check.trim().is_empty()) {
            return Err(Code::InvalidArgs
                .because(format!("`checks` takes up to {MAX_CHECKS} commands, none of them empty."))
                .at("checks"));
        }

        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let params = task.params.iter().flatten().map(|(id, value)| Param::new(id, &text(value))).collect();
        let requested = ModelRequest { params, ..ModelRequest::named(task.model.as_deref())? };
        let cursor = &self.cursor;
        let default = self.store.preferences().await?.delegate_model;
        // The backend starts while the catalogue is read.
        cursor.job_backend();
        let catalogue = cursor.catalogue().await?;
        let (requested, note) = subagents::model_request(subagent.as_ref(), requested, &catalogue)?;
        let model = cursor.resolve(&requested, &default).await?.model;

        let contract = Contract {
            cwd: root.to_string_lossy().into_owned(),
            allowed_files: task.allowed_files,
            constraints: task.constraints.unwrap_or_default(),
            checks,
            risk: task.risk.unwrap_or_default(),
            readonly,
            subagent: subagent.as_ref().map(|subagent| subagent.name.clone()),
            model,
        };
        // A subagent starts with a clean context.
        let may_reuse = task.reuse_session != Some(false) && subagent.is_none();
        let agent = if may_reuse { AgentChoice::LastInWorkspace } else { AgentChoice::New };
        let mut plan = self.plan_under(contract, objective.to_owned(), agent).await?;
        plan.notes.extend(note);
        Ok(Plan { subagent, ..plan })
    }

    pub(super) async fn plan_follow_up(&self, contract: Contract, prompt: String, job_id: &str) -> Result<Plan> {
        // The folder, or the allowed roots, may have changed since.
        let cwd = project::resolve(&self.settings, Path::new(&contract.cwd))?.to_string_lossy().into_owned();
        self.plan_under(Contract { cwd, ..contract }, prompt, AgentChoice::LeftBy(job_id.to_owned())).await
    }

    async fn plan_under(&self, contract: Contract, objective: String, agent: AgentChoice) -> Result<Plan> {
        let length =
            contract.constraints.iter().chain(&contract.checks).chain([&objective]).map(String::len).sum::<usize>();
        if objective.trim().is_empty() || length > MAX_BRIEF_BYTES {
            return Err(Code::InvalidArgs
                .because("Say what is to be done, in at most 256 KB. Name files rather than quoting them."));
        }
        let scope = (!contract.readonly)
            .then(|| Scope::new(Path::new(&contract.cwd), contract.allowed_files.as_deref()))
            .transpose()?;
        let access = match (contract.readonly, self.settings.sandbox) {
            (true, _) => Access::ReadOnly,
            (false, true) => Access::Sandboxed,
            (false, false) => Access::Unconfined,
        };
        let backend = self.cursor.job_backend();
        self.cursor.until_ready(backend).await?;
        let mut notes = Vec::new();
        if !backend.runs_a_model() {
            notes.push(format!("The backend is {backend}: no model ran."));
        } else if access == Access::Unconfined {
            notes.push("It ran without Cursor's sandbox, as CURSOR_RELAY_SANDBOX is off.".to_owned());
        }
        Ok(Plan { contract, objective, subagent: None, scope, backend, access, agent, notes })
    }
}
