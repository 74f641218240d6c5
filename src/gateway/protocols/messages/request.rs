//! Reading the body of `POST /v1/messages`. Unknown fields are tolerated; null means absent.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::input::{self, WireBlock, WireMessage};
use crate::conversation::{FieldNames, Format, OutputLimit, Request, Tool, ToolChoice};
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::options::{self, WireFormat};
use crate::types::failure::{Failure, Result};
use crate::types::item::Role;

pub const FIELDS: FieldNames = FieldNames {
    items: "messages",
    image_url: "image.source.url",
    format: "output_config.format",
    effort: "output_config.effort",
    ..FieldNames::PLAIN
};

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Body {
    model: Option<String>,
    system: Option<TextOr<WireBlock>>,
    messages: Option<Vec<WireMessage>>,
    tools: Option<Vec<WireTool>>,
    tool_choice: Option<WireChoice>,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig>,
    /// The beta of structured outputs has the format here.
    output_format: Option<WireFormat>,
    max_tokens: Option<NonZeroU32>,
    stop_sequences: Option<Vec<String>>,
    pub stream: Option<bool>,
    // Refused.
    mcp_servers: Option<Vec<IgnoredAny>>,
    container: Option<IgnoredAny>,
    // Ignored, and listed as such.
    temperature: Option<f64>,
    top_p: Option<f64>,
    top_k: Option<f64>,
    context_management: Option<IgnoredAny>,
    speed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct WireTool {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    description: Option<String>,
    input_schema: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object such as {"type": "auto"}"#)]
struct WireChoice {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize)]
struct Thinking {
    #[serde(rename = "type")]
    kind: String,
    budget_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
struct OutputConfig {
    effort: Option<String>,
    format: Option<WireFormat>,
}

pub fn parse(body: Body) -> Result<Request> {
    let has_mcp_servers = body.mcp_servers.as_ref().is_some_and(|servers| !servers.is_empty());
    options::refuse_any(&[
        ("mcp_servers", has_mcp_servers, "Declare their tools in `tools`, and call them yourself."),
        ("container", body.container.is_some(), "There is no code execution here."),
    ])?;
    let (mut ignored, shows_reasoning) = (body.ignored(), body.wants_thinking());
    let history = input::read(body.messages, &mut ignored)?;
    let tools = body.tools.unwrap_or_default().into_iter().enumerate();
    let OutputConfig { effort, format: wire_format } = body.output_config.unwrap_or_default();
    let one_at_a_time = body.tool_choice.as_ref().is_some_and(|choice| choice.disable_parallel_tool_use == Some(true));
    Ok(Request {
        fields: &FIELDS,
        model: options::model(body.model.as_deref(), effort.as_deref(), FIELDS.effort)?,
        instructions: body.system.and_then(input::instructions),
        tools: tools.map(|(index, wire)| tool(wire, &format!("tools[{index}]"))).collect::<Result<_>>()?,
        tool_choice: body.tool_choice.map_or(Ok(ToolChoice::Auto), tool_choice)?,
        parallel_calls: !one_at_a_time,
        format: wire_format.or(body.output_format).map_or(Ok(Format::Text), format)?,
        shows_reasoning,
        output_limit: body.max_tokens.map(|tokens| OutputLimit { tokens: tokens.get(), counts_reasoning: true }),
        stop_sequences: options::stop_sequences(body.stop_sequences.unwrap_or_default(), "stop_sequences")?,
        ignored: ignored.into_names(),
        ..history
    })
}

/// The client would join the answer to its own beginning, which Cursor cannot be made to go on from.
pub fn refuse_prefill(request: &Request) -> Result<()> {
    let is_prefilled = request.items.last().is_some_and(|item| item.is_from(Role::Assistant));
    let way_out = "Cursor cannot continue an assistant message. End with a user message, and say there how to begin.";
    options::refuse_any(&[("messages", is_prefilled, way_out)])
}

impl Body {
    /// A client that has not asked for thinking takes the first block for the answer.
    pub fn wants_thinking(&self) -> bool {
        self.thinking.as_ref().is_some_and(|thinking| thinking.kind != "disabled")
    }

    fn ignored(&self) -> Ignored {
        Ignored::those_given(&[
            ("temperature", self.temperature.is_some()),
            ("top_p", self.top_p.is_some()),
            ("top_k", self.top_k.is_some()),
            ("thinking.budget_tokens", self.thinking.as_ref().is_some_and(|thinking| thinking.budget_tokens.is_some())),
            ("context_management", self.context_management.is_some()),
            ("speed", self.speed.is_some()),
        ])
    }
}

/// Claude Code declares a search only when it wants one, so an answer without it would be made up.
fn tool(wire: WireTool, place: &str) -> Result<Tool> {
    if let Some(kind) = wire.kind.filter(|kind| kind != "custom") {
        return Err(options::no_built_in_tool(&kind, place));
    }
    options::tool(wire.name, wire.description, options::json_input(wire.input_schema), place)
}

fn tool_choice(wire: WireChoice) -> Result<ToolChoice> {
    match wire.kind.as_str() {
        "auto" => Ok(ToolChoice::Auto),
        "none" => Ok(ToolChoice::None),
        "any" => Ok(ToolChoice::Required),
        "tool" => options::tool_name(wire.name, "tool_choice").map(ToolChoice::Named),
        _ => Err(Failure::invalid("tool_choice.type", "expected auto, none, any or tool.")),
    }
}

fn format(wire: WireFormat) -> Result<Format> {
    options::format(&wire.kind, wire.schema, FIELDS.format, "output_config.format.schema")
}
