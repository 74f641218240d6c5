//! Reading the body of `POST /v1/chat/completions`. Unknown fields are tolerated; null means absent.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::input::{self, WireMessage};
use crate::conversation::{FieldNames, Format, OutputLimit, Request, Storage, Tool, ToolChoice};
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::options;
use crate::types::failure::Result;

pub const FIELDS: FieldNames = FieldNames {
    items: "messages",
    image_url: "image_url",
    format: "response_format",
    effort: "reasoning_effort",
    ..FieldNames::PLAIN
};

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Body {
    model: Option<String>,
    messages: Option<Vec<WireMessage>>,
    tools: Option<Vec<WireTool>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    reasoning_effort: Option<String>,
    response_format: Option<WireFormat>,
    max_completion_tokens: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU32>,
    stop: Option<TextOr<String>>,
    pub stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    store: Option<bool>,
    // Refused.
    n: Option<u32>,
    functions: Option<IgnoredAny>,
    audio: Option<IgnoredAny>,
    // Ignored, and listed as such.
    temperature: Option<f64>,
    top_p: Option<f64>,
    presence_penalty: Option<f64>,
    frequency_penalty: Option<f64>,
    seed: Option<IgnoredAny>,
    logit_bias: Option<IgnoredAny>,
    logprobs: Option<bool>,
    prediction: Option<IgnoredAny>,
    verbosity: Option<IgnoredAny>,
    web_search_options: Option<IgnoredAny>,
    service_tier: Option<String>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct WireTool {
    #[serde(rename = "type")]
    kind: Option<String>,
    function: Option<Function>,
}

#[derive(Deserialize, Default)]
struct Function {
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct WireFormat {
    #[serde(rename = "type")]
    kind: String,
    json_schema: Option<JsonSchema>,
}

#[derive(Deserialize)]
struct JsonSchema {
    schema: Option<Value>,
}

pub fn parse(body: Body) -> Result<Request> {
    options::refuse_any(&[
        ("n", body.n.is_some_and(|count| count != 1), "Each choice would be a billed run. Ask once for each."),
        ("functions", body.functions.is_some(), "Declare them in `tools`."),
        ("audio", body.audio.is_some(), "Cursor answers in text."),
    ])?;
    let mut ignored = body.ignored();
    let history = input::read(body.messages, &mut ignored)?;
    let tools = body.tools.unwrap_or_default().into_iter().enumerate();
    let stop_sequences = match body.stop {
        None => Vec::new(),
        Some(TextOr::Text(one)) => vec![one],
        Some(TextOr::List(several)) => several,
    };
    // The older field is from before models reasoned, and clients set it to the length of the answer that they want.
    let output_limit = body
        .max_completion_tokens
        .or(body.max_tokens)
        .map(|tokens| OutputLimit { tokens: tokens.get(), counts_reasoning: body.max_completion_tokens.is_some() });
    Ok(Request {
        fields: &FIELDS,
        model: options::model(body.model.as_deref(), body.reasoning_effort.as_deref(), FIELDS.effort)?,
        tools: tools.map(|(index, wire)| tool(wire, &format!("tools[{index}]"))).collect::<Result<_>>()?,
        tool_choice: body.tool_choice.as_ref().map_or(Ok(ToolChoice::Auto), tool_choice)?,
        parallel_calls: body.parallel_tool_calls.unwrap_or(true),
        format: body.response_format.map_or(Ok(Format::Text), format)?,
        output_limit,
        stop_sequences: options::stop_sequences(stop_sequences, "stop")?,
        storage: if body.store == Some(true) { Storage::Text } else { Storage::NoText },
        ignored: ignored.into_names(),
        ..history
    })
}

impl Body {
    pub fn wants_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    fn ignored(&self) -> Ignored {
        Ignored::those_given(&[
            ("temperature", self.temperature.is_some()),
            ("top_p", self.top_p.is_some()),
            ("presence_penalty", self.presence_penalty.is_some()),
            ("frequency_penalty", self.frequency_penalty.is_some()),
            ("seed", self.seed.is_some()),
            ("logit_bias", self.logit_bias.is_some()),
            ("logprobs", self.logprobs == Some(true)),
            ("prediction", self.prediction.is_some()),
            ("verbosity", self.verbosity.is_some()),
            ("web_search_options", self.web_search_options.is_some()),
            ("service_tier", options::is_special_tier(self.service_tier.as_deref())),
        ])
    }
}

fn tool(wire: WireTool, place: &str) -> Result<Tool> {
    if let Some(kind) = wire.kind.filter(|kind| kind != "function") {
        return Err(options::no_built_in_tool(&kind, place));
    }
    let Function { name, description, parameters } = wire.function.unwrap_or_default();
    options::tool(name, description, options::json_input(parameters), &format!("{place}.function"))
}

fn tool_choice(wire: &Value) -> Result<ToolChoice> {
    options::openai_tool_choice(wire, wire["function"]["name"].as_str())
}

fn format(wire: WireFormat) -> Result<Format> {
    let schema = wire.json_schema.and_then(|format| format.schema);
    options::format(&wire.kind, schema, FIELDS.format, "response_format.json_schema.schema")
}
