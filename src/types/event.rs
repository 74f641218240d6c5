//! What a run says while it lasts. Every backend produces these events and every entry point reads them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::types::failure::{Code, Failure};
use crate::types::question::Question;
use crate::util::secrets;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// Cursor has accepted the run, so it is billed from here on.
    Started {
        cursor_run_id: String,
    },
    Text(String),
    Reasoning(String),
    /// The agent used one of Cursor's own tools. Text after it is a new message.
    Activity(Box<Activity>),
    /// The run waits for the client to carry these out.
    ToolCalls(Vec<ToolCall>),
    /// The run waits for a person.
    Question(Box<Question>),
    /// Text after this is a new message.
    MessageEnd,
    /// The text has reached this stop sequence of the client's. Only a reply to a client has it.
    StopSequence(String),
    /// Some of the run's events are lost for good.
    Gap,
    /// Something went wrong and is being tried again, for this reason.
    Retry(String),
    /// What the latest model call read and wrote: the size of the context.
    Context(Usage),
    /// What the whole run is billed for.
    Usage(Usage),
    /// This always comes, once, and last.
    Ended(Outcome),
}

impl Event {
    /// A channel that closes early still gives an end: the task behind it has died.
    pub fn or_lost(received: Option<Self>) -> Self {
        let lost = || Code::Interrupted.because("The run was lost inside cursor-relay.");
        received.unwrap_or_else(|| Self::Ended(Outcome::Failed(Failure { may_be_billed: true, ..lost() })))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Completed,
    /// Stopped at the caller's output limit.
    Incomplete,
    Cancelled(Failure),
    Failed(Failure),
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure.code {
            Code::Cancelled | Code::ShuttingDown => Self::Cancelled(failure),
            _ => Self::Failed(failure),
        }
    }
}

/// A call of one of the client's tools.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub call_id: String,
    pub namespace: Option<String>,
    pub name: String,
    /// JSON, or any text if `freeform`.
    pub arguments: String,
    pub freeform: bool,
}

impl ToolCall {
    const ID_DIGITS: usize = 24;

    /// Some clients cut an id at 40 characters.
    pub fn new_id() -> String {
        format!("call_{}", &secrets::random_token()[..Self::ID_DIGITS])
    }

    pub fn has_our_id(&self) -> bool {
        let digits = self.call_id.strip_prefix("call_").unwrap_or_default();
        digits.len() == Self::ID_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    }
}

/// One call of one of Cursor's own tools, as far as it is known. Several events may describe the same call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Activity {
    pub call_id: String,
    pub tool: String,
    pub finished: bool,
    pub action: Action,
    /// This is set for a finished edit of a file that we cannot look at ourselves.
    pub edit: Option<EditSummary>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct EditSummary {
    pub is_new: bool,
    pub is_deletion: bool,
    /// This has the numbers of added and removed lines, if Cursor gave them.
    pub lines: Option<(usize, usize)>,
    pub diff: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Action {
    /// Edits, creates or deletes these files.
    Write(Vec<PathBuf>),
    Shell {
        command: String,
        /// This is also 0 for a command that Cursor moved to the background.
        exit_code: Option<i64>,
        /// The end of what it printed.
        output: String,
    },
    /// Changes nothing that we know of. Holds what it looks at, if that is known.
    Look(String),
    #[default]
    Unknown,
}

/// Token counts in OpenAI's sense: input includes cache reads and writes, output includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub cache_write_tokens: i64,
    pub output_tokens: i64,
    pub reasoning_tokens: i64,
    /// What Cursor charged beyond the plan's allowance, if it said.
    pub charged_cents: Option<f64>,
    /// What the tokens are worth at Cursor's prices, if it said.
    pub cost_cents: Option<f64>,
    pub estimated: bool,
}

impl Usage {
    pub const BYTES_PER_TOKEN: usize = 4;

    pub fn estimate(input_tokens: i64, output_bytes: usize) -> Self {
        Self { input_tokens, output_tokens: Self::tokens_in(output_bytes), estimated: true, ..Self::default() }
    }

    pub fn tokens_in(bytes: usize) -> i64 {
        i64::try_from(bytes.div_ceil(Self::BYTES_PER_TOKEN)).unwrap_or(i64::MAX)
    }
}
