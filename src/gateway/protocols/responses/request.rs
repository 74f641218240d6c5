//! Reading the body of `POST /v1/responses`. Unknown fields are tolerated; null means absent.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::input::{self, WireItem};
use super::tools::{self, WireTool};
use crate::conversation::{FieldNames, Format, OutputLimit, Request, Storage, ToolChoice};
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::options::{self, WireFormat};
use crate::types::failure::Result;

pub const FIELDS: FieldNames = FieldNames {
    items: "input",
    image_url: "image_url",
    item_reference: "input.item_reference",
    format: "text.format",
    effort: "reasoning.effort",
    previous_run: "previous_response_id",
    ..FieldNames::PLAIN
};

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

pub fn parse(mut body: Body) -> Result<Request> {
    options::refuse_any(&[
        ("background", body.background == Some(true), "Use `stream: true` for a long answer."),
        ("conversation", body.conversation.is_some(), "Use `previous_response_id`, or send the history as `input`."),
        ("prompt", body.prompt.is_some(), "Send the prompt's text as `instructions` or `input`."),
    ])?;
    let mut ignored = body.ignored();
    let mut wire_tools = body.tools.take().unwrap_or_default();
    let wire_format = body.text.take().unwrap_or_default().format;
    let tool_choice = body.tool_choice.as_ref().map_or(Ok(ToolChoice::Auto), tools::choice)?;

    // Two documents, since the first is large and usually the same for a whole conversation.
    let bulk = json!({
        "instructions": body.instructions,
        "tools": tools::echo(&wire_tools),
        "text": {"format": echo_format(wire_format.as_ref())},
    });
    let description = vec![Arc::new(bulk), Arc::new(body.echo(&tool_choice))];

    let history = input::read(body.input, &mut wire_tools, &mut ignored)?;
    let effort = body.reasoning.unwrap_or_default().effort;
    Ok(Request {
        fields: &FIELDS,
        model: options::model(body.model.as_deref(), effort.as_deref(), FIELDS.effort)?,
        instructions: body.instructions,
        previous_run: body.previous_response_id,
        tools: tools::declared(wire_tools, &mut ignored)?,
        tool_choice,
        parallel_calls: body.parallel_tool_calls.unwrap_or(true),
        format: wire_format.map_or(Ok(Format::Text), format)?,
        output_limit: body.max_output_tokens.map(|tokens| OutputLimit { tokens: tokens.get(), counts_reasoning: true }),
        storage: if body.store == Some(false) { Storage::NoText } else { Storage::Retrievable },
        ignored: ignored.into_names(),
        description,
        ..history
    })
}

impl Body {
    fn ignored(&self) -> Ignored {
        Ignored::those_given(&[
            ("temperature", self.temperature.is_some()),
            ("top_p", self.top_p.is_some()),
            ("presence_penalty", self.presence_penalty.is_some()),
            ("frequency_penalty", self.frequency_penalty.is_some()),
            ("top_logprobs", self.top_logprobs.is_some()),
            ("max_tool_calls", self.max_tool_calls.is_some()),
            ("service_tier", options::is_special_tier(self.service_tier.as_deref())),
            ("truncation", self.truncation.as_deref().is_some_and(|mode| mode != "disabled")),
            ("text.verbosity", self.text.as_ref().is_some_and(|text| text.verbosity.is_some())),
        ])
    }

    /// The fields that a response repeats, in forms that both OpenAI's SDK and Open Responses accept.
    fn echo(&self, tool_choice: &ToolChoice) -> Value {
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
            "tool_choice": tools::echo_choice(tool_choice),
            "parallel_tool_calls": self.parallel_tool_calls.unwrap_or(true),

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

fn format(wire: WireFormat) -> Result<Format> {
    options::format(&wire.kind, wire.schema, FIELDS.format, "text.format.schema")
}

/// Open Responses forbids the schema here, but OpenAI repeats it, and LangChain parses the answer by it.
fn echo_format(wire: Option<&WireFormat>) -> Value {
    match wire {
        Some(WireFormat { kind, schema, name, description, strict }) if kind == "json_schema" => json!({
            "type": kind,
            "name": name.as_deref().unwrap_or("response"),
            "description": description,
            "schema": schema,
            "strict": strict.unwrap_or(false),
        }),
        _ => json!({"type": wire.map_or("text", |format| &format.kind)}),
    }
}
