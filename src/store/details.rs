//! What is shown about a run but never searched for. Each kind of run has its own details, stored as JSON.

use serde::{Deserialize, Serialize};

use crate::types::event::Usage;
use crate::types::origin::Purpose;
use crate::types::placement::Placement;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Response,
    /// Users know a job by the name of its tool set.
    #[serde(rename = "worker")]
    #[sqlx(rename = "worker")]
    #[strum(serialize = "worker")]
    Job,
    Session,
}

impl Kind {
    /// Whether it works on the user's files.
    pub fn is_delegated(self) -> bool {
        self != Self::Response
    }

    pub fn id_prefix(self) -> &'static str {
        match self {
            Self::Response => "resp",
            Self::Job => "job",
            Self::Session => "turn",
        }
    }
}

/// The details of a run that was read back, which can be of any kind.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Details {
    Response(ResponseDetails),
    Job(JobDetails),
    Session(SessionDetails),
}

/// These hold none of the user's text.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResponseDetails {
    pub purpose: Purpose,
    /// The client's name for the sub-agent that asked. Its `conversation` is that of the main agent.
    pub subagent: Option<String>,
    /// The request's fields that had no effect.
    pub ignored: Vec<String>,
    /// The client may fetch and continue the run.
    pub stored: bool,
    /// The client was told this usage. It is the size of its context, not what was billed.
    pub context: Option<Usage>,
    /// The tools of Cursor's own that the agent used.
    pub cursor_tools: Vec<String>,
    /// The run ended by calling these tools of the client's.
    pub tool_calls: Vec<String>,
    pub continuation: Option<Continuation>,
    /// How long Cursor had been waiting for the tool outputs that this run brought.
    pub client_wait_ms: Option<i64>,
    /// How much Cursor was sent.
    pub sent_bytes: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobDetails {
    pub cwd: String,
    /// The job may write to these paths, which are relative to `cwd`. Only a writing job in place has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Vec<String>>,
    /// A check failed or was not run, or a file outside the scope changed during a command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_review: bool,
    /// This is there only while the job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Placement::is_in_place")]
    pub placement: Placement,
    /// This is set once a job in a copy has ended with changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<PatchState>,
    /// This is set before Cursor's cloud first hears of the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud: Option<CloudDetails>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PatchState {
    Waiting,
    Applied,
    Discarded,
}

/// A cloud job's agent is its `conversation`. It is not in the table `agents`, whose cloud agents get deleted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudDetails {
    pub run_id: Option<String>,
    /// For a follow-up, this was the agent's latest run before.
    pub earlier_run_id: Option<String>,
    pub branch: Option<String>,
    pub fetch_command: Option<String>,
    pub pull_request_url: Option<String>,
}

/// How far a delegated run has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// This is the end of what the agent has said.
    pub excerpt: String,
    pub answer_bytes: usize,
    pub last_action: String,
    pub actions: usize,
    /// These commands are running, each written out as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionDetails {
    pub cwd: String,
    /// The turn is waiting for answers to the requests with these titles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
    /// These are the same requests in full.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<PendingRequest>,
    /// This is there only while the turn runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingRequest {
    pub heading: String,
    /// This is the command, the plan or the questions, as Cursor gave them.
    pub body: String,
}

impl SessionDetails {
    /// Drops what is of use only while the turn runs.
    pub fn settle(&mut self) {
        *self = Self { cwd: std::mem::take(&mut self.cwd), ..Self::default() };
    }
}

impl Details {
    pub(super) fn parse(kind: Kind, json: &str) -> serde_json::Result<Self> {
        match kind {
            Kind::Response => serde_json::from_str(json).map(Self::Response),
            Kind::Job => serde_json::from_str(json).map(Self::Job),
            Kind::Session => serde_json::from_str(json).map(Self::Session),
        }
    }

    pub fn response(&self) -> Option<&ResponseDetails> {
        if let Self::Response(details) = self { Some(details) } else { None }
    }

    pub fn job(&self) -> Option<&JobDetails> {
        if let Self::Job(details) = self { Some(details) } else { None }
    }

    /// The folder that a delegated run worked in.
    pub fn cwd(&self) -> Option<&str> {
        match self {
            Self::Response(_) => None,
            Self::Job(JobDetails { cwd, .. }) | Self::Session(SessionDetails { cwd, .. }) => Some(cwd),
        }
    }

    pub fn patch(&self) -> Option<PatchState> {
        self.job()?.patch
    }

    pub fn needs_review(&self) -> bool {
        self.job().is_some_and(|job| job.needs_review)
    }

    pub fn tool_calls(&self) -> &[String] {
        self.response().map_or(&[], |response| &response.tool_calls)
    }

    pub fn purpose(&self) -> Purpose {
        self.response().map(|response| response.purpose).unwrap_or_default()
    }

    pub fn pending_requests(&self) -> &[PendingRequest] {
        if let Self::Session(session) = self { &session.requests } else { &[] }
    }

    pub fn progress(&self) -> Option<&Progress> {
        match self {
            Self::Response(_) => None,
            Self::Job(JobDetails { progress, .. }) | Self::Session(SessionDetails { progress, .. }) => {
                progress.as_ref()
            }
        }
    }
}

/// Whether an agent that knew the history took the run, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Continuation {
    New,
    Continued,
    Resumed,
    RebuiltUnknownHistory,
    RebuiltChangedSetup,
    RebuiltInterruptedTools,
    RebuiltLostAgent,
    RebuiltOnCloud,
}
