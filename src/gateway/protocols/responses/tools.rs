//! The `tools` and `tool_choice` of a request.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::conversation::{Tool, ToolChoice, ToolInput};
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::options;
use crate::types::failure::Result;

/// Without these the answer would be made up, so they are not among the harmless ones to ignore.
const HOSTED_TOOLS_TO_REFUSE: [&str; 8] = [
    "file_search",
    "code_interpreter",
    "mcp",
    "computer_use_preview",
    "computer",
    "shell",
    "local_shell",
    "apply_patch",
];

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
pub struct WireTool {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
    strict: Option<bool>,
    format: Option<Grammar>,
    tools: Option<Vec<WireTool>>,
}

#[derive(Deserialize)]
struct Grammar {
    definition: Option<String>,
}

/// The tools that the client carries out itself.
pub fn declared(wire_tools: Vec<WireTool>, ignored: &mut Ignored) -> Result<Vec<Tool>> {
    let mut tools = Vec::new();
    for (index, wire) in wire_tools.into_iter().enumerate() {
        let place = format!("tools[{index}]");
        if wire.kind != "namespace" {
            tools.extend(client_tool(wire, &place, ignored)?);
            continue;
        }
        let namespace = options::tool_name(wire.name, &place)?;
        let description: Option<Arc<str>> = wire.description.filter(|text| !text.is_empty()).map(Into::into);
        for (index, member) in wire.tools.unwrap_or_default().into_iter().enumerate() {
            let tool = client_tool(member, &format!("{place}.tools[{index}]"), ignored)?;
            tools.extend(tool.map(|tool| Tool {
                namespace: Some(namespace.clone()),
                namespace_description: description.clone(),
                ..tool
            }));
        }
    }
    Ok(tools)
}

fn client_tool(wire: WireTool, place: &str, ignored: &mut Ignored) -> Result<Option<Tool>> {
    let input = match wire.kind.as_str() {
        "function" => options::json_input(wire.parameters),
        "custom" => ToolInput::Freeform { grammar: wire.format.and_then(|format| format.definition) },
        hosted if HOSTED_TOOLS_TO_REFUSE.contains(&hosted) => return Err(options::no_built_in_tool(hosted, place)),
        other => {
            ignored.add(other);
            return Ok(None);
        }
    };
    options::tool(wire.name, wire.description, input, place).map(Some)
}

pub fn choice(wire: &Value) -> Result<ToolChoice> {
    options::openai_tool_choice(wire, wire["name"].as_str())
}

pub fn echo_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => json!("auto"),
        ToolChoice::None => json!("none"),
        ToolChoice::Required => json!("required"),
        ToolChoice::Named(name) => json!({"type": "function", "name": name}),
    }
}

/// Open Responses allows only function tools in a response.
pub fn echo(wire_tools: &[WireTool]) -> Value {
    let functions = wire_tools.iter().filter(|tool| tool.kind == "function");
    let echo = |tool: &WireTool| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": tool.strict,
        })
    };
    functions.map(echo).collect()
}
