//! The `tools` and `tool_choice` of a request.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::Compat;
use crate::conversation::{Tool, ToolInput};
use crate::gateway::protocols::ignored::Ignored;
use crate::types::failure::{Failure, Result};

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
const MAX_TOOLS: usize = 2000;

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
        let namespace = name(wire.name, &place)?;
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
    if tools.len() > MAX_TOOLS {
        return Err(Failure::invalid("tools", format!("declare {MAX_TOOLS} tools at most.")));
    }
    Ok(tools)
}

fn client_tool(wire: WireTool, place: &str, ignored: &mut Ignored) -> Result<Option<Tool>> {
    let input = match wire.kind.as_str() {
        "function" => {
            let mut schema = wire.parameters.unwrap_or_default();
            schema.entry("type").or_insert(json!("object"));
            ToolInput::Json(schema.into())
        }
        "custom" => ToolInput::Freeform { grammar: wire.format.and_then(|format| format.definition) },
        hosted if HOSTED_TOOLS_TO_REFUSE.contains(&hosted) => {
            let way_out =
                format!("There is no built-in `{hosted}` tool here. Declare a `function` and run it yourself.");
            return Err(Failure::unsupported(format!("{place}.type"), &way_out));
        }
        other => {
            ignored.add(other);
            return Ok(None);
        }
    };
    let (name, description) = (name(wire.name, place)?, wire.description.unwrap_or_default());
    Ok(Some(Tool { namespace: None, namespace_description: None, name, description, input }))
}

fn name(name: Option<String>, place: &str) -> Result<String> {
    let name = name.filter(|name| (1..=256).contains(&name.len()));
    name.ok_or_else(|| Failure::invalid(format!("{place}.name"), "a name of 1 to 256 bytes is required."))
}

/// Cursor cannot be made to call a tool, so only `auto` and `none` can be honoured.
pub fn may_call(choice: Option<&Value>, compat: Compat, tools: &[Tool]) -> Result<bool> {
    match choice.map_or(Some("auto"), Value::as_str) {
        Some("auto") => Ok(true),
        Some("none") => Ok(false),
        // The tools themselves are about to be refused, which is the more useful error.
        _ if compat == Compat::Strict && !tools.is_empty() => Ok(true),
        _ => Err(Failure::unsupported(
            "tool_choice",
            "Cursor cannot be forced to call a tool. Use \"auto\" or \"none\".",
        )),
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
