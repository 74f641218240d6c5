//! What a job's process is to do. It reads this from the store, and may be a newer release than the one that wrote it.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cursor::local::Rights;
use crate::model::Model;
use crate::types::placement::Placement;
use crate::workspace::git::Remote;
use crate::workspace::scope::Scope;

pub const DEFAULT_TIMEOUT_MINUTES: f64 = 120.0;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Risk {
    Low,
    #[default]
    Medium,
    High,
}

/// What holds for a job and its follow-ups.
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
    pub timeout_minutes: Option<f64>,
    #[serde(default)]
    pub placement: Placement,
    #[serde(default)]
    pub pull_request: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub contract: Contract,
    pub objective: String,
    /// These are the subagent's instructions.
    pub role: Option<String>,
    /// A follow-up has the jobs that led to it, the first one first.
    pub earlier_jobs: Vec<EarlierJob>,
    /// This is `None` for a job that does not write.
    pub scope: Option<Scope>,
    pub access: Access,
    /// The job gets a new agent unless this is set.
    pub reused_agent: Option<String>,
    pub notes: Vec<String>,
    /// This is the change that `diff_against` asked for.
    pub attached_change: Option<String>,
    /// A follow-up in a copy starts from this job's changes, which have not been applied or discarded.
    pub continues: Option<String>,
    /// A cloud job works on this.
    pub remote: Option<Remote>,
}

#[derive(Serialize, Deserialize)]
pub struct EarlierJob {
    pub id: String,
    pub objective: String,
    pub report: String,
    /// The user has reverted its changes to these paths.
    pub undone: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Sandboxed,
    Unconfined,
}

impl Plan {
    pub fn root(&self) -> &Path {
        Path::new(&self.contract.cwd)
    }

    pub fn rights(&self, cwd: &Path) -> Rights {
        let cwd = cwd.to_owned();
        match self.access {
            Access::ReadOnly => Rights::Read { cwd },
            access => Rights::Write { cwd, sandbox: access == Access::Sandboxed },
        }
    }

    /// Only a job with the same profile may reuse this one's agent.
    pub fn profile(&self) -> String {
        let in_copy = if self.contract.placement == Placement::Copy { "copy " } else { "" };
        format!("{in_copy}{} {}", self.access, self.contract.subagent.as_deref().unwrap_or_default())
    }
}
