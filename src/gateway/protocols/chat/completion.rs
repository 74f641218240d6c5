//! The completion object, and the parts that its chunks share with it.

use serde::Serialize;

use crate::gateway::protocols::draft::Draft;
use crate::types::event::{self, Outcome, ToolCall};
use crate::types::item::Item;

/// A completion has one message, so what the model said between its thoughts is joined with this.
pub const BETWEEN_MESSAGES: &str = "\n\n";

#[derive(Serialize)]
pub struct Completion<'a> {
    id: String,
    object: &'static str,
    created: i64,
    model: &'a str,
    choices: [Choice<'a>; 1],
    usage: Usage,
}

#[derive(Serialize)]
struct Choice<'a> {
    index: u8,
    message: Message<'a>,
    logprobs: (),
    finish_reason: FinishReason,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Option<String>,
    refusal: (),
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
pub struct Call<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Stop,
    Length,
    ToolCalls,
}

#[derive(Serialize)]
pub struct Usage {
    prompt_tokens: i64,
    completion_tokens: i64,
    total_tokens: i64,
    prompt_tokens_details: PromptDetails,
    completion_tokens_details: CompletionDetails,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

#[derive(Serialize)]
struct PromptDetails {
    cached_tokens: i64,
}

#[derive(Serialize)]
struct CompletionDetails {
    reasoning_tokens: i64,
}

impl<'a> Completion<'a> {
    pub fn of(draft: &'a Draft) -> Self {
        let thoughts = draft.output.items.iter().filter(|item| matches!(item, Item::Reasoning(_))).map(Item::text);
        let tool_calls: Vec<_> = draft.output.calls().map(Call::from).collect();
        let text = draft.output.messages().collect::<Vec<_>>().join(BETWEEN_MESSAGES);
        let message = Message {
            role: "assistant",
            content: Some(text).filter(|text| !text.is_empty() || tool_calls.is_empty()),
            refusal: (),
            reasoning_content: thoughts.collect::<Vec<_>>().join(BETWEEN_MESSAGES),
            tool_calls,
        };
        Self {
            id: id(draft),
            object: "chat.completion",
            created: draft.created_at / 1000,
            model: &draft.model,
            choices: [Choice { index: 0, message, logprobs: (), finish_reason: FinishReason::of(draft) }],
            usage: draft.usage.unwrap_or_default().into(),
        }
    }
}

pub fn id(draft: &Draft) -> String {
    format!("chatcmpl-{}", draft.bare_id())
}

impl FinishReason {
    pub fn of(draft: &Draft) -> Self {
        match draft.outcome {
            Some(Outcome::Incomplete) => Self::Length,
            _ if draft.output.calls().next().is_some() => Self::ToolCalls,
            _ => Self::Stop,
        }
    }
}

impl<'a> From<&'a ToolCall> for Call<'a> {
    fn from(call: &'a ToolCall) -> Self {
        Self {
            id: &call.call_id,
            kind: "function",
            function: Function { name: &call.name, arguments: &call.arguments },
        }
    }
}

impl From<event::Usage> for Usage {
    fn from(usage: event::Usage) -> Self {
        Self {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.input_tokens + usage.output_tokens,
            prompt_tokens_details: PromptDetails { cached_tokens: usage.cached_tokens },
            completion_tokens_details: CompletionDetails { reasoning_tokens: usage.reasoning_tokens },
            estimated: usage.estimated,
        }
    }
}
