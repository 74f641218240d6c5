//! The bridge's JSON. It leaves out whatever is zero or empty, and silently drops names it does not know.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cursor::Prompt;
use crate::cursor::updates::{Tokens, shell_action};
use crate::types::content::Image;
use crate::types::event::{Action, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ready {
    pub url: String,
    pub auth_token_file: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Send<'a> {
    agent_id: &'a str,
    message: Message<'a>,
    options: Value,
}

#[derive(Serialize)]
struct Message<'a> {
    text: &'a str,
    images: Vec<MessageImage<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum MessageImage<'a> {
    Data { data: &'a str, mime_type: &'a str },
    Url { url: &'a str },
}

impl<'a> Send<'a> {
    /// `force` clears a run that a killed process left marked as active.
    pub fn new(agent_id: &'a str, prompt: &'a Prompt, force: bool) -> Self {
        let image = |image: &'a Image| match image {
            Image::Inline { mime_type, base64 } => MessageImage::Data { data: base64, mime_type },
            Image::Url(url) => MessageImage::Url { url },
        };
        let message = Message { text: &prompt.text, images: prompt.images.iter().map(image).collect() };
        let options = json!({"enableDeltas": true, "model": prompt.model, "local": {"force": force}});
        Self { agent_id, message, options }
    }
}

/// One message of a run's stream. A keep-alive has none of these.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    /// Repeats the updates, out of step with them. Read only for the run's id and status.
    pub sdk_message: Option<SdkMessage>,
    pub interaction_update: Option<InteractionUpdate>,
    pub result: Option<RunEnd>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct SdkMessage {
    #[serde(rename = "type")]
    pub kind: String,
    pub message: SdkPayload,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct SdkPayload {
    pub run_id: Option<String>,
    /// In a `status`, this is the cause of an error.
    pub message: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct InteractionUpdate {
    #[serde(rename = "type")]
    pub kind: String,
    pub update: Update,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Update {
    pub text: String,
    pub call_id: String,
    pub call_count: f64,
    pub step_id: Value,
    pub tool_call: ToolCall,
    pub usage: Option<Tokens>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ToolCall {
    #[serde(rename = "type")]
    pub kind: String,
    args: Value,
    result: Value,
}

impl ToolCall {
    pub fn action(&self) -> Action {
        let argument = |name: &str| self.args[name].as_str();
        match self.kind.as_str() {
            "edit" | "write" | "delete" => Action::Write(argument("path").map(PathBuf::from).into_iter().collect()),
            "shell" => shell_action(&self.args, &self.result["value"]),
            _ => Action::Look(
                ["path", "pattern", "globPattern", "query"]
                    .into_iter()
                    .find_map(argument)
                    .unwrap_or_default()
                    .to_owned(),
            ),
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct RunEnd {
    pub status: String,
    pub result: RunResult,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct RunResult {
    /// The last assistant message only.
    pub result: String,
    pub error_message: Option<String>,
    pub usage: Option<Tokens>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct UsageReply {
    pub usage: AgentUsage,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct AgentUsage {
    usage: Tokens,
    cost: Option<Cost>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Cost {
    raw_cost_cents: f64,
    charged_cents: f64,
}

impl AgentUsage {
    pub fn billed(&self) -> Option<Usage> {
        let tokens = self.usage.usage()?;
        Some(Usage {
            // Cursor's interfaces disagree on whether the input includes the cache, but the total always does.
            input_tokens: tokens.input_tokens.max(self.usage.total_tokens - tokens.output_tokens),
            cost_cents: self.cost.as_ref().map(|cost| cost.raw_cost_cents),
            charged_cents: self.cost.as_ref().map(|cost| cost.charged_cents),
            ..tokens
        })
    }
}
