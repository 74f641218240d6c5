//! The bridge's JSON. It leaves out whatever is zero or empty, and silently drops names it does not know.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cursor::updates::Tokens;
use crate::cursor::{Image, Prompt};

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
    options: serde_json::Value,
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
    pub fn new(agent_id: &'a str, prompt: &'a Prompt) -> Self {
        let image = |image: &'a Image| match image {
            Image::Inline { mime_type, base64 } => MessageImage::Data { data: base64, mime_type },
            Image::Url(url) => MessageImage::Url { url },
        };
        let message = Message { text: &prompt.text, images: prompt.images.iter().map(image).collect() };
        Self { agent_id, message, options: serde_json::json!({"enableDeltas": true}) }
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
    /// For a `status`, the cause of an error.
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
    pub tool_call: ToolCall,
    pub usage: Option<Tokens>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ToolCall {
    #[serde(rename = "type")]
    pub kind: String,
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
