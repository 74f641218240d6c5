//! Reading the body of `POST /v1/responses`. Unknown fields are tolerated; null means absent.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use strum::VariantNames;

use super::input::{self, WireItem};
use super::tools::{self, WireTool};
use crate::config::Compat;
use crate::conversation::{FieldNames, Format, Request};
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::ignored::Ignored;
use crate::model::{Effort, ModelRequest};
use crate::types::failure::{Failure, Result};
use crate::util::text;

pub const FIELDS: FieldNames = FieldNames {
    items: "input",
    image_url: "image_url",
    tools: "tools",
    format: "text.format",
    effort: "reasoning.effort",
    previous_run: "previous_response_id",
    store: "store",
};
/// A response's own field for the `text.format` that was asked for.
pub const FORMAT_AS_SENT: &str = "relay_format";

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Body {
    model: Option<String>,
    input: Option<TextOr<WireItem>>,
    instructions: Option<String>,
    previous_response_id: Option<String>,
    tools: Option<Vec<WireTool>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    reasoning: Option<Reasoning>,
    text: Option<Text>,
    max_output_tokens: Option<std::num::NonZeroU32>,
    pub stream: Option<bool>,
    store: Option<bool>,
    metadata: Option<Map<String, Value>>,
    prompt_cache_key: Option<String>,
    safety_identifier: Option<String>,
    // Refused.
    background: Option<bool>,
    conversation: Option<IgnoredAny>,
    prompt: Option<IgnoredAny>,
    // Ignored, and listed as such.
    temperature: Option<f64>,
    top_p: Option<f64>,
    presence_penalty: Option<f64>,
    frequency_penalty: Option<f64>,
    top_logprobs: Option<u32>,
    max_tool_calls: Option<u32>,
    service_tier: Option<String>,
    truncation: Option<String>,
}

#[derive(Deserialize, Default)]
struct Reasoning {
    effort: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize, Default)]
struct Text {
    format: Option<WireFormat>,
    verbosity: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct WireFormat {
    #[serde(rename = "type")]
    kind: String,
    schema: Option<Value>,
}

pub fn parse(mut body: Body, compat: Compat, headers: &HeaderMap) -> Result<Request> {
    body.refuse_the_unservable()?;
    let mut ignored = body.ignored();

    let mut wire_tools = body.tools.take().unwrap_or_default();
    let echoed_tools = tools::echo(&wire_tools);
    let items = input::items(body.input.take(), &mut wire_tools, &mut ignored)?;
    let tools = tools::declared(wire_tools, &mut ignored)?;
    let may_call_tools = tools::may_call(body.tool_choice.as_ref(), compat, &tools)?;
    let format = format(body.text.take().unwrap_or_default().format)?;
    let effort = body.reasoning.as_ref().and_then(|reasoning| reasoning.effort.as_deref()).map(effort).transpose()?;

    // Two documents, since the first is large and usually the same for a whole conversation.
    let mut bulk = json!({"instructions": body.instructions, "tools": echoed_tools});
    match &format {
        Format::Text => {}
        Format::JsonObject => bulk[FORMAT_AS_SENT] = json!({"type": "json_object"}),
        Format::JsonSchema { schema, .. } => bulk[FORMAT_AS_SENT] = json!({"type": "json_schema", "schema": schema}),
    }
    let description = vec![Arc::new(bulk), Arc::new(body.echo(&format, may_call_tools))];
    let thread = headers.get("thread-id").and_then(|thread| thread.to_str().ok()).filter(|thread| !thread.is_empty());
    Ok(Request {
        fields: &FIELDS,
        model: ModelRequest { effort, ..ModelRequest::named(body.model.as_deref())? },
        instructions: body.instructions,
        previous_run: body.previous_response_id,
        items,
        tools,
        may_call_tools,
        parallel_calls: body.parallel_tool_calls.unwrap_or(true),
        compat,
        format,
        max_output_tokens: body.max_output_tokens.map(Into::into),
        store: body.store.unwrap_or(true),
        thread: thread.map(|thread| text::head(thread, 200).to_owned()),
        ignored: ignored.into_names(),
        description,
    })
}

impl Body {
    fn refuse_the_unservable(&self) -> Result<()> {
        let refusals = [
            ("background", self.background == Some(true), "Use `stream: true` for a long answer."),
            (
                "conversation",
                self.conversation.is_some(),
                "Use `previous_response_id`, or send the history as `input`.",
            ),
            ("prompt", self.prompt.is_some(), "Send the prompt's text as `instructions` or `input`."),
        ];
        match refusals.into_iter().find(|(_, is_given, _)| *is_given) {
            Some((field, _, way_out)) => Err(Failure::unsupported(field, way_out)),
            None => Ok(()),
        }
    }

    fn ignored(&self) -> Ignored {
        let fields = [
            ("temperature", self.temperature.is_some()),
            ("top_p", self.top_p.is_some()),
            ("presence_penalty", self.presence_penalty.is_some()),
            ("frequency_penalty", self.frequency_penalty.is_some()),
            ("top_logprobs", self.top_logprobs.is_some()),
            ("max_tool_calls", self.max_tool_calls.is_some()),
            ("service_tier", self.service_tier.as_deref().is_some_and(|tier| !matches!(tier, "auto" | "default"))),
            ("truncation", self.truncation.as_deref().is_some_and(|mode| mode != "disabled")),
            ("text.verbosity", self.text.as_ref().is_some_and(|text| text.verbosity.is_some())),
        ];
        let mut ignored = Ignored::default();
        for (name, _) in fields.into_iter().filter(|(_, is_given)| *is_given) {
            ignored.add(name);
        }
        ignored
    }

    /// The fields that a response repeats, in forms that both OpenAI's SDK and Open Responses accept.
    fn echo(&self, format: &Format, may_call_tools: bool) -> Value {
        let among =
            |value: &Option<String>, known: &[&str]| value.clone().filter(|value| known.contains(&value.as_str()));
        let reasoning = self.reasoning.as_ref().map(|reasoning| {
            json!({
                "effort": among(&reasoning.effort, &["none", "low", "medium", "high", "xhigh"]),
                "summary": among(&reasoning.summary, &["auto", "concise", "detailed"]),
            })
        });
        json!({
            "previous_response_id": self.previous_response_id,
            "tool_choice": if may_call_tools { "auto" } else { "none" },
            "parallel_tool_calls": self.parallel_tool_calls.unwrap_or(true),
            // One of the two demands the schema here and the other forbids it, so `json_schema` cannot be repeated.
            "text": {"format": {"type": if format.is_json() { "json_object" } else { "text" }}},
            "reasoning": reasoning,
            "max_output_tokens": self.max_output_tokens,
            "store": self.store.unwrap_or(true),
            "metadata": self.metadata.clone().unwrap_or_default(),
            "prompt_cache_key": self.prompt_cache_key,
            "safety_identifier": self.safety_identifier,
            "temperature": self.temperature.unwrap_or(1.0),
            "top_p": self.top_p.unwrap_or(1.0),
            "presence_penalty": self.presence_penalty.unwrap_or(0.0),
            "frequency_penalty": self.frequency_penalty.unwrap_or(0.0),
            "top_logprobs": 0,
            "max_tool_calls": null,
            "truncation": "disabled",
            "service_tier": "default",
            "background": false,
        })
    }
}

fn effort(written: &str) -> Result<Effort> {
    let wrong = |_| Failure::invalid("reasoning.effort", format!("expected one of {}.", Effort::VARIANTS.join(", ")));
    written.parse().map_err(wrong)
}

fn format(wire: Option<WireFormat>) -> Result<Format> {
    let Some(WireFormat { kind, schema }) = wire else { return Ok(Format::Text) };
    match (kind.as_str(), schema) {
        ("text", _) => Ok(Format::Text),
        ("json_object", _) => Ok(Format::JsonObject),
        ("json_schema", None) => {
            Err(Failure::invalid("text.format.schema", "the format `json_schema` needs a schema."))
        }
        ("json_schema", Some(schema)) => Format::json_schema(schema).map_err(|problem| {
            Failure::invalid(
                "text.format.schema",
                format!("not a usable JSON Schema: {}", text::excerpt(&problem, 300)),
            )
        }),
        _ => Err(Failure::invalid("text.format.type", "expected text, json_object or json_schema.")),
    }
}
