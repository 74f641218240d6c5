//! Wire types that Cursor's interfaces share.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::types::event::{Action, Usage};
use crate::util::text;

const SHELL_OUTPUT_KEPT: usize = 4096;

pub fn shell_action(arguments: &Value, result: &Value) -> Action {
    let printed = ["stdout", "stderr"].map(|stream| result[stream].as_str().unwrap_or_default());
    Action::Shell {
        command: arguments["command"].as_str().unwrap_or_default().to_owned(),
        exit_code: result["exitCode"].as_f64().map(|code| code as i64),
        output: text::tail(&printed.concat(), SHELL_OUTPUT_KEPT).to_owned(),
    }
}

/// Token counts as a run's stream gives them: input includes cache reads and writes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    #[serde(deserialize_with = "count")]
    pub input_tokens: i64,
    #[serde(deserialize_with = "count")]
    pub output_tokens: i64,
    #[serde(deserialize_with = "count")]
    pub cache_read_tokens: i64,
    #[serde(deserialize_with = "count")]
    pub cache_write_tokens: i64,
    #[serde(deserialize_with = "count")]
    pub reasoning_tokens: i64,
    #[serde(deserialize_with = "count")]
    pub total_tokens: i64,
}

impl Tokens {
    /// `None` for all zeros, which is how Cursor says that it has no figures yet.
    pub fn usage(&self) -> Option<Usage> {
        (self.input_tokens + self.output_tokens > 0).then(|| Usage {
            input_tokens: self.input_tokens,
            cached_tokens: self.cache_read_tokens,
            cache_write_tokens: self.cache_write_tokens,
            output_tokens: self.output_tokens,
            reasoning_tokens: self.reasoning_tokens,
            ..Usage::default()
        })
    }
}

/// Protobuf's JSON writes a count as an integer, a float or a string. The bound keeps sums from overflowing.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    Ok(number.unwrap_or(0.0).clamp(0.0, 1e12) as i64)
}
