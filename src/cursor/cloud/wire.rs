//! The Cloud API's JSON. It refuses unknown keys from us, and may add any of its own.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::cursor::updates::Tokens;
use crate::model::Model;
use crate::types::content::Image;
use crate::types::event::Usage;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub api_key_name: Option<String>,
    /// Service-account keys have no user.
    pub user_email: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CreateAgent<'a> {
    pub agent_id: &'a str,
    pub name: &'a str,
    pub prompt: Prompt<'a>,
    pub model: &'a Model,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repos: Option<[&'a Repository; 1]>,
    #[serde(rename = "autoCreatePR", skip_serializing_if = "Option::is_none")]
    pub opens_pull_request: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    pub url: String,
    pub starting_ref: String,
    #[serde(skip)]
    pub opens_pull_request: bool,
}

#[derive(Serialize)]
pub struct Prompt<'a> {
    pub text: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PromptImage<'a>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum PromptImage<'a> {
    Inline { data: &'a str, mime_type: &'a str },
    Url { url: &'a str },
}

impl<'a> From<&'a Image> for PromptImage<'a> {
    fn from(image: &'a Image) -> Self {
        match image {
            Image::Inline { mime_type, base64 } => Self::Inline { data: base64, mime_type },
            Image::Url(url) => Self::Url { url },
        }
    }
}

#[derive(Deserialize)]
pub struct Created {
    pub run: RunId,
}

#[derive(Deserialize)]
pub struct RunId {
    pub id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub latest_run_id: Option<String>,
}

/// A run as `GET` gives it, or the stream's `result` event.
#[derive(Deserialize)]
pub struct Run {
    pub status: RunStatus,
    /// The last assistant message only.
    #[serde(alias = "text")]
    pub result: Option<String>,
    /// An object with a `message`, a string, or most often missing.
    #[serde(default)]
    pub error: serde_json::Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RunStatus {
    Finished,
    Error,
    Cancelled,
    Expired,
    /// `CREATING`, `RUNNING`, `WAITING_FOR_BACKGROUND_WORK`, and whatever Cursor adds.
    #[serde(other)]
    Live,
}

#[derive(Deserialize)]
pub struct Delta {
    pub text: String,
}

#[derive(Deserialize)]
pub struct Update<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    pub usage: Option<Tokens>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentUsage {
    total_usage: Tokens,
    cost: Option<Cost>,
    runs: Vec<RunUsage>,
}

#[derive(Deserialize)]
struct RunUsage {
    cost: Option<Cost>,
}

#[derive(Deserialize, Clone, Copy, Default)]
#[serde(rename_all = "camelCase")]
struct Cost {
    raw_cost_cents: Option<f64>,
    charged_cents: Option<f64>,
}

impl AgentUsage {
    /// The total is that of one run: the agent's only one, or the one that was asked for.
    pub fn billed(mut self) -> Option<Usage> {
        // Unlike the stream, this endpoint leaves the cache out of `inputTokens`.
        self.total_usage.input_tokens += self.total_usage.cache_read_tokens + self.total_usage.cache_write_tokens;
        let cost = self.cost.or_else(|| self.runs.first()?.cost).unwrap_or_default();
        Some(Usage { cost_cents: cost.raw_cost_cents, charged_cents: cost.charged_cents, ..self.total_usage.usage()? })
    }
}
