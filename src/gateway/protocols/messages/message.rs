//! The message object and the error object, and the parts that a stream shares with them.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::gateway::error;
use crate::gateway::protocols::draft::Draft;
use crate::types::event::{self, Outcome};
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;
use crate::util::json;

/// Nothing checks it. But some clients send a thought without a signature back as text, which changes the history.
pub const SIGNATURE: &str = "cursor-relay";

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
pub struct Message<'a> {
    id: String,
    role: &'static str,
    model: &'a str,
    content: Vec<Block<'a>>,
    #[serde(flatten)]
    stop: Stop<'a>,
    usage: Usage,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block<'a> {
    Text { text: Cow<'a, str> },
    Thinking { thinking: &'a str, signature: &'static str },
    ToolUse { id: &'a str, name: &'a str, input: Map<String, Value> },
}

#[derive(Serialize)]
pub struct Stop<'a> {
    stop_reason: Option<&'static str>,
    stop_sequence: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Usage {
    input_tokens: i64,
    cache_creation_input_tokens: i64,
    cache_read_input_tokens: i64,
    output_tokens: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "error")]
pub struct Error<'a> {
    error: ErrorDetails<'a>,
}

#[derive(Serialize)]
struct ErrorDetails<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    message: &'a str,
    code: Code,
    param: Option<&'a str>,
}

impl<'a> Message<'a> {
    pub fn of(draft: &'a Draft) -> Self {
        Self {
            // Claude Code merges the messages that have one id.
            id: format!("msg_{}", draft.bare_id()),
            role: "assistant",
            model: &draft.model,
            content: draft.output.items.iter().map(Block::from).collect(),
            stop: Stop::of(draft),
            usage: draft.usage.unwrap_or_default().into(),
        }
    }
}

impl<'a> From<&'a Item> for Block<'a> {
    fn from(item: &'a Item) -> Self {
        match item {
            Item::Reasoning(thinking) => Self::Thinking { thinking, signature: SIGNATURE },
            Item::ToolCall(call) => Self::ToolUse {
                id: &call.call_id,
                name: &call.name,
                input: json::parse(&call.arguments).unwrap_or_default(),
            },
            Item::Message { .. } | Item::ToolOutput { .. } => Self::Text { text: item.text() },
        }
    }
}

impl<'a> Stop<'a> {
    pub fn of(draft: &'a Draft) -> Self {
        let stop_sequence = draft.stop_sequence.as_deref();
        let stop_reason = draft.outcome.as_ref().map(|outcome| match outcome {
            Outcome::Incomplete => "max_tokens",
            _ if stop_sequence.is_some() => "stop_sequence",
            _ if draft.output.calls().next().is_some() => "tool_use",
            _ => "end_turn",
        });
        Self { stop_reason, stop_sequence }
    }
}

impl From<event::Usage> for Usage {
    /// Here the input leaves out the cache. Claude Code adds the three up to know when to compact.
    fn from(usage: event::Usage) -> Self {
        Self {
            input_tokens: (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens).max(0),
            cache_creation_input_tokens: usage.cache_write_tokens,
            cache_read_input_tokens: usage.cached_tokens,
            output_tokens: usage.output_tokens,
            estimated: usage.estimated,
        }
    }
}

impl<'a> From<&'a Failure> for Error<'a> {
    fn from(failure: &'a Failure) -> Self {
        let kind = match error::status(failure).as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let (message, param) = (&failure.message, failure.param.as_deref());
        Self { error: ErrorDetails { kind, message, code: failure.code, param } }
    }
}
