//! The one error type of everything a client can ask for.
//!
//! Edges translate their own errors into a [`Failure`]; each entry point maps its [`Code`] once.
//! Start-up and the command line, which only print, use `anyhow`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// The request field at fault.
    pub param: Option<String>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// Cursor may have done work for the request, so a client must not repeat it by itself.
    #[serde(skip)]
    pub may_be_billed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    // The request is at fault.
    InvalidRequest,
    UnsupportedParameter,
    RequestTooLarge,
    UnsupportedEncoding,
    InvalidApiKey,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    ModelNotFound,
    InvalidModelParameter,
    PreviousResponseNotFound,
    ContextLengthExceeded,
    // The set-up or the account is.
    MissingCursorApiKey,
    InvalidCursorApiKey,
    /// The request declares tools, and the compat mode or the backend cannot serve them.
    ToolBridgeUnavailable,
    /// The `local` backend is needed and cannot start.
    BridgeUnavailable,
    Starting,
    /// The MCP server cannot work with its settings, or cannot open its database.
    BrokenSetup,
    CursorForbidden,
    UsageLimitExceeded,
    /// The user's own daily budget is used up.
    BudgetExceeded,
    // Too much at once.
    RateLimitExceeded,
    AgentLimitReached,
    QueueFull,
    // Cursor is.
    CursorRejected,
    CursorUnreachable,
    CursorError,
    RunFailed,
    /// The agent is at fault rather than the request, so a new agent may succeed.
    AgentFailed,
    InvalidJsonOutput,
    /// The client demanded a tool call, and the model made none.
    ToolNotCalled,
    ToolRestrictionIgnored,
    // Delegated work.
    InvalidArgs,
    ScopeRejected,
    ScopeConflict,
    ScopeViolation,
    ReadOnlyViolation,
    SandboxUnavailable,
    /// The folder's own configuration would widen the sandbox, or run programs.
    UntrustedFolder,
    SnapshotFailed,
    CopyFailed,
    ApplyConflict,
    GitFailed,
    /// A cloud agent would not see what the checkout has.
    NotPushed,
    InvalidSubagent,
    DelegationTooDeep,
    ResourceLimit,
    UnknownJob,
    UnknownSession,
    UnknownTurn,
    UnknownRequest,
    ProtocolError,
    CliUnavailable,
    CliSignedOut,
    CliFailed,
    TimedOut,
    ModeTimeout,
    TerminalResultLimit,
    // The run was stopped on our side.
    Cancelled,
    ShuttingDown,
    Interrupted,
    StorageFailed,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), param: None, retry_after: None, may_be_billed: false }
    }

    /// Adds the usual [advice](Self::advice) to the cause, for a message that is shown alone.
    pub fn with_advice(self, cause: impl std::fmt::Display) -> Failure {
        self.because(format!("{cause} {}", self.advice()))
    }

    /// There was too much at once, so asking again later may well work.
    pub fn is_overload(self) -> bool {
        matches!(self, Self::RateLimitExceeded | Self::AgentLimitReached | Self::QueueFull)
    }

    /// Cursor has said no to a model call, rather than failed in the middle of one.
    pub fn is_refusal(self) -> bool {
        self.is_overload()
            || matches!(
                self,
                Self::InvalidCursorApiKey
                    | Self::CursorForbidden
                    | Self::UsageLimitExceeded
                    | Self::ModelNotFound
                    | Self::CursorRejected
                    | Self::ContextLengthExceeded
            )
    }

    /// What to do about it, for someone who is looking at a failed run.
    pub fn advice(self) -> &'static str {
        match self {
            Self::InvalidRequest
            | Self::UnsupportedParameter
            | Self::RequestTooLarge
            | Self::UnsupportedEncoding
            | Self::NotFound
            | Self::MethodNotAllowed
            | Self::CursorRejected => "Correct what the message names, then send the request again.",
            Self::Conflict => "Do what the message says, then try again.",
            Self::InvalidApiKey => "Send the key that `cursor-relay key` prints as the bearer token.",
            Self::Forbidden => "Open the gateway as 127.0.0.1 or localhost, from its own pages.",
            Self::ModelNotFound | Self::InvalidModelParameter => {
                "Pick a model and parameters that the Models page, or cursor_models, lists."
            }
            Self::PreviousResponseNotFound => "Send the whole history, or continue a response that was stored.",
            Self::MissingCursorApiKey | Self::InvalidCursorApiKey => {
                "Create a user key at https://cursor.com/dashboard/integrations, and run `cursor-relay login`."
            }
            Self::ToolBridgeUnavailable => "Run `uv tool install cursor-sdk`, and leave the compat mode unset.",
            Self::BridgeUnavailable => {
                "Install the current one with `uv tool install cursor-sdk` (or pipx), or name it in \
                 CURSOR_SDK_BRIDGE_BIN."
            }
            Self::ToolRestrictionIgnored => {
                "Check your files, then use CURSOR_BACKEND=cloud until `cursor-relay doctor --live --backend local` \
                 passes."
            }
            Self::CursorForbidden => {
                "The account needs a paid plan, storage allowed and Cloud Agents enabled. Check Cursor's dashboard."
            }
            Self::UsageLimitExceeded => "Raise the spend limit in Cursor's dashboard, or wait for it to reset.",
            Self::BudgetExceeded => "Raise the daily budget on the dashboard's Settings page, or wait for tomorrow.",
            Self::RateLimitExceeded => "Wait a moment and try again.",
            Self::Starting => "Nothing ran. Wait a moment and try again.",
            Self::AgentLimitReached => {
                "Nothing ran. Archive idle agents at https://cursor.com/agents, or lower CURSOR_RELAY_MAX_RUNS."
            }
            Self::QueueFull => "Nothing ran. Send fewer requests at once, or raise CURSOR_RELAY_MAX_RUNS.",
            Self::CursorUnreachable => "Check the network and any proxy, then try again.",
            Self::CursorError | Self::RunFailed | Self::AgentFailed => {
                "Try again, or try another model. `cursor-relay doctor --live` shows what is broken."
            }
            Self::ContextLengthExceeded => "Compact the conversation, or start a new one.",
            Self::ToolNotCalled => "Say in the prompt what the tool is for, or use a stronger model.",
            Self::InvalidJsonOutput => "Simplify the schema, or use a stronger model.",
            Self::Cancelled | Self::ShuttingDown | Self::Interrupted => {
                "Send the request again if you still need the answer."
            }
            Self::InvalidArgs => "Correct the argument that the message names, and call again.",
            Self::ScopeRejected => "Give the absolute path of a project folder, and paths that lie inside it.",
            Self::ScopeConflict => "Wait for the other job or cancel it, or give `allowed_files` that do not overlap.",
            Self::ScopeViolation | Self::ReadOnlyViolation => {
                "Nothing was reverted. Review the changed files, and ask the user before cursor_undo or \
                 `cursor-relay undo`."
            }
            Self::SandboxUnavailable => {
                "To let its commands run unconfined, the user can set CURSOR_RELAY_SANDBOX=off in the home .env file."
            }
            Self::UntrustedFolder => {
                "Ask the user to read that file. They can remove it, or add the folder to \
                 CURSOR_RELAY_TRUSTED_FOLDERS in the home .env file and restart the host."
            }
            Self::SnapshotFailed => "Give a smaller `cwd`, or list its generated folders in a .gitignore.",
            Self::CopyFailed => "Mend that and try again, or run the job in place.",
            Self::ApplyConflict => {
                "The patch is still waiting. Put those files back as they were, take what you need from its diff, or \
                 run the task again."
            }
            Self::GitFailed => "Check that `git status` works in that folder.",
            Self::NotPushed => "A job in a copy needs no remote.",
            Self::InvalidSubagent => "`cursor-relay agents` lists each definition with its problems.",
            Self::DelegationTooDeep => "Do this work yourself.",
            Self::ResourceLimit => "Wait for, answer or close what is open, then call again.",
            Self::UnknownJob => "Use a `job_id` that an earlier call returned, or start a new job.",
            Self::UnknownSession => {
                "Start a session, or reopen one with cursor_resume_session and its `cursor_session_id`."
            }
            Self::UnknownTurn => "cursor_session_status names the session's current and last turn.",
            Self::UnknownRequest => "cursor_wait lists the requests that are pending.",
            Self::ProtocolError => "Call cursor_wait until the turn has ended, or cursor_cancel.",
            Self::CliUnavailable => {
                "Install or update Cursor's CLI (https://cursor.com/cli), or name it in CURSOR_AGENT_COMMAND."
            }
            Self::CliSignedOut => "Run `cursor-agent login`, or put CURSOR_API_KEY in the home .env file.",
            Self::CliFailed | Self::ModeTimeout => {
                "Check the changed files, then go on with cursor_resume_session or a new session."
            }
            Self::TimedOut => {
                "Check the changed files. Go on with less work at a time, or a job's `timeout_minutes` raised."
            }
            Self::TerminalResultLimit => {
                "cursor_result, or cursor_read_result in a session, has what came before. Ask for a shorter answer."
            }
            Self::BrokenSetup => "Mend that, check with `cursor-relay doctor`, and restart the host.",
            Self::StorageFailed => "Free some disk space, and check that the home folder is writable.",
        }
    }
}

impl Failure {
    pub fn invalid(param: impl Into<String>, problem: impl std::fmt::Display) -> Self {
        let param = param.into();
        Code::InvalidRequest.because(format!("`{param}`: {problem}")).at(param)
    }

    pub fn unsupported(param: impl Into<String>, way_out: &str) -> Self {
        let param = param.into();
        Code::UnsupportedParameter.because(format!("`{param}` cannot be served. {way_out}")).at(param)
    }

    /// Nothing ran, so asking again later is free and may well work.
    pub fn invites_retry(&self) -> bool {
        self.code.is_overload() && !self.may_be_billed
    }

    /// The message without the advice, for where that is shown apart.
    pub fn cause(&self) -> &str {
        self.message.trim_end_matches(self.code.advice()).trim_end()
    }

    pub fn at(self, param: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..self }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

/// An error with all its causes on one line.
pub fn describe(error: impl std::error::Error + Send + Sync + 'static) -> String {
    format!("{:#}", anyhow::Error::new(error))
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_explains_every_code() {
        let page = include_str!("../../docs/troubleshooting.md");
        assert_eq!(Vec::from_iter(Code::iter().filter(|code| !page.contains(&format!("`{code}`")))), []);
    }
}
