//! The response object, and the items in its output.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::gateway::protocols::draft::Draft;
use crate::gateway::protocols::{caller, replay};
use crate::store::Kind;
use crate::types::event::{self, Outcome, ToolCall};
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;

/// We never have any, but strict clients want the field.
pub type EmptyList = [(); 0];

#[derive(Serialize)]
pub struct Response<'a> {
    id: &'a str,
    object: &'static str,
    created_at: i64,
    completed_at: Option<i64>,
    pub status: Status,
    model: &'a str,
    error: Option<Error<'a>>,
    incomplete_details: Option<IncompleteDetails>,
    usage: Option<Usage>,
    output: Vec<OutputItem<'a>>,
    #[serde(flatten)]
    request: Echo<'a>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InProgress,
    Completed,
    Incomplete,
    Cancelled,
    Failed,
}

#[derive(Serialize)]
struct Error<'a> {
    code: &'static str,
    message: &'a str,
    relay_code: Code,
}

#[derive(Serialize)]
struct IncompleteDetails {
    reason: &'static str,
}

/// Codex discards a whole turn if one of these fields is missing.
#[derive(Serialize)]
struct Usage {
    input_tokens: i64,
    input_tokens_details: InputDetails,
    output_tokens: i64,
    output_tokens_details: OutputDetails,
    total_tokens: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

#[derive(Serialize)]
struct InputDetails {
    cached_tokens: i64,
    cache_write_tokens: i64,
}

#[derive(Serialize)]
struct OutputDetails {
    reasoning_tokens: i64,
}

/// The fields of these objects repeat the request.
struct Echo<'a>(&'a [Arc<Value>]);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OutputItem<'a> {
    Message {
        role: &'static str,
        id: String,
        status: Status,
        content: Vec<Part<'a>>,
    },
    Reasoning {
        id: String,
        status: Status,
        summary: Vec<Part<'a>>,
    },
    #[serde(untagged)]
    Call {
        #[serde(flatten)]
        call: Call<'a>,
        id: String,
        status: Status,
    },
}

/// Codex routes a call by its `namespace`, which is lost if it is joined to the name.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Call<'a> {
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'a str>,
    },
    CustomToolCall {
        call_id: &'a str,
        name: &'a str,
        input: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'a str>,
    },
}

/// A message or a reasoning summary has one of these.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part<'a> {
    OutputText { text: Cow<'a, str>, annotations: EmptyList, logprobs: EmptyList },
    SummaryText { text: Cow<'a, str> },
}

impl<'a> Response<'a> {
    /// The output is listed only once the response has ended.
    pub fn of(draft: &'a Draft) -> Self {
        let status = match draft.outcome {
            None => Status::InProgress,
            Some(Outcome::Completed) => Status::Completed,
            Some(Outcome::Incomplete) => Status::Incomplete,
            Some(Outcome::Cancelled(_)) => Status::Cancelled,
            Some(Outcome::Failed(_)) => Status::Failed,
        };
        let listed = if draft.has_ended() { draft.output.items.len() } else { 0 };
        Self {
            id: &draft.id,
            object: "response",
            created_at: draft.created_at / 1000,
            completed_at: draft.ended_at.filter(|_| status == Status::Completed).map(|at| at / 1000),
            status,
            model: &draft.model,
            error: draft.failure().map(|failure| Error::new(failure, draft)),
            incomplete_details: (status == Status::Incomplete)
                .then_some(IncompleteDetails { reason: "max_output_tokens" }),
            usage: draft.usage.map(Usage::from),
            output: (0..listed).map(|index| OutputItem::finished(draft, index)).collect(),
            request: Echo(&draft.description),
        }
    }
}

impl<'a> OutputItem<'a> {
    pub fn empty(draft: &'a Draft, index: usize) -> Self {
        Self::new(draft, index, Status::InProgress)
    }

    pub fn finished(draft: &'a Draft, index: usize) -> Self {
        let is_last = index + 1 == draft.output.items.len();
        let was_cut = is_last && !matches!(draft.outcome, None | Some(Outcome::Completed));
        Self::new(draft, index, if was_cut { Status::Incomplete } else { Status::Completed })
    }

    fn new(draft: &'a Draft, index: usize, status: Status) -> Self {
        let item = &draft.output.items[index];
        let id = item_id(draft, index);
        let has_text = status != Status::InProgress;
        let parts = || if has_text { vec![Part::new(item, item.text())] } else { Vec::new() };
        match item {
            Item::ToolCall(call) => {
                Self::Call { call: Call::new(call, if has_text { &call.arguments } else { "" }), id, status }
            }
            Item::Reasoning(_) => Self::Reasoning { id, status, summary: parts() },
            Item::Message { .. } | Item::ToolOutput { .. } => {
                Self::Message { role: "assistant", id, status, content: parts() }
            }
        }
    }
}

/// The id is derived, so that a stored response has the same ids as its stream had.
pub fn item_id(draft: &Draft, index: usize) -> String {
    let prefix = match &draft.output.items[index] {
        Item::Reasoning(_) => "rs",
        Item::ToolCall(ToolCall { freeform: true, .. }) => "ctc",
        Item::ToolCall(_) => "fc",
        Item::Message { .. } | Item::ToolOutput { .. } => "msg",
    };
    format!("{prefix}_{}{index:02}", draft.bare_id())
}

/// Returns the run and the index that [`item_id`] made an id from.
pub fn place_of_item(id: &str) -> Option<(String, usize)> {
    let (run, index) = id.split_once('_')?.1.split_at_checked(uuid::fmt::Simple::LENGTH)?;
    Some((format!("{}_{run}", Kind::Response.id_prefix()), index.parse().ok()?))
}

impl<'a> Call<'a> {
    pub fn new(call: &'a ToolCall, arguments: &'a str) -> Self {
        let ToolCall { call_id, name, .. } = call;
        let namespace = call.namespace.as_deref();
        if call.freeform {
            Self::CustomToolCall { call_id, name, input: arguments, namespace }
        } else {
            Self::FunctionCall { call_id, name, arguments, namespace }
        }
    }
}

impl<'a> Part<'a> {
    pub fn new(item: &Item, text: Cow<'a, str>) -> Self {
        match item {
            Item::Reasoning(_) => Self::SummaryText { text },
            _ => Self::OutputText { text, annotations: [], logprobs: [] },
        }
    }
}

impl<'a> Error<'a> {
    /// OpenAI's SDK accepts only a few codes. Codex repeats the request after any but `invalid_prompt`,
    /// which is also the only one whose message it shows as it is.
    fn new(failure: &'a Failure, draft: &Draft) -> Self {
        let code = match failure.code {
            // Codex compacts after this code, which the SDK does not know.
            Code::ContextLengthExceeded if draft.client.as_deref() == Some(caller::CODEX) => "context_length_exceeded",
            _ if failure.invites_retry() => "rate_limit_exceeded",
            _ => "invalid_prompt",
        };
        Self { code, message: &failure.message, relay_code: failure.code }
    }
}

impl From<event::Usage> for Usage {
    fn from(usage: event::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            input_tokens_details: InputDetails {
                cached_tokens: usage.cached_tokens,
                cache_write_tokens: usage.cache_write_tokens,
            },
            output_tokens: usage.output_tokens,
            output_tokens_details: OutputDetails { reasoning_tokens: usage.reasoning_tokens },
            total_tokens: usage.input_tokens + usage.output_tokens,
            estimated: usage.estimated,
        }
    }
}

impl Serialize for Echo<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = self.0.iter().filter_map(|document| document.as_object()).flatten();
        serializer.collect_map(fields.filter(|(name, _)| *name != replay::AS_SENT))
    }
}
