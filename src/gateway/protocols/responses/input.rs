//! The `input` of a request, read into conversation items.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::tools::WireTool;
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::image;
use crate::types::content::Content;
use crate::types::event::ToolCall;
use crate::types::failure::{Failure, Result};
use crate::types::item::{Item, Role};
use crate::util::text;

const NO_FILES: &str = "There is no file store: send text as `input_text`, and an image as a data: URL.";

#[derive(Deserialize)]
#[serde(expecting = "an input item")]
pub struct WireItem {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<Role>,
    content: Option<TextOr<WirePart>>,
    call_id: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    #[serde(alias = "input")]
    arguments: Option<Value>,
    output: Option<TextOr<WirePart>>,
    tools: Option<Vec<WireTool>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a content part")]
struct WirePart {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<String>,
    file_id: Option<String>,
}

/// Tools that arrive as an item are added to `tools`.
pub fn items(input: Option<TextOr<WireItem>>, tools: &mut Vec<WireTool>, ignored: &mut Ignored) -> Result<Vec<Item>> {
    let wire_items = match input {
        None => return Err(Failure::invalid("input", "it is required: a string, or a list of items.")),
        Some(TextOr::Text(text)) => return Ok(vec![Item::said(Role::User, text)]),
        Some(TextOr::List(items)) => items,
    };
    let mut items = Vec::with_capacity(wire_items.len());
    for (index, wire) in wire_items.into_iter().enumerate() {
        let field = |name: &str| format!("input[{index}].{name}");
        let missing = |name: &str| Failure::invalid(field(name), "it is required for this kind of item.");
        let is_reference = wire.role.is_none() && wire.content.is_none() && wire.others.contains_key("id");
        match wire.kind.as_deref().unwrap_or(if is_reference { "item_reference" } else { "message" }) {
            "message" => items.push(Item::Message {
                role: wire.role.ok_or_else(|| missing("role"))?,
                content: content(wire.content.ok_or_else(|| missing("content"))?, || field("content"))?,
            }),
            kind @ ("function_call" | "custom_tool_call") => items.push(Item::ToolCall(ToolCall {
                freeform: kind == "custom_tool_call",
                call_id: wire.call_id.ok_or_else(|| missing("call_id"))?,
                name: wire.name.ok_or_else(|| missing("name"))?,
                namespace: wire.namespace,
                arguments: match wire.arguments {
                    Some(Value::String(arguments)) => arguments,
                    other => other.map(|arguments| arguments.to_string()).unwrap_or_default(),
                },
            })),
            "function_call_output" | "custom_tool_call_output" => items.push(Item::ToolOutput {
                call_id: wire.call_id.ok_or_else(|| missing("call_id"))?,
                content: content(wire.output.ok_or_else(|| missing("output"))?, || field("output"))?,
                is_error: false,
            }),
            "additional_tools" => tools.extend(wire.tools.unwrap_or_default()),
            "reasoning" => {}
            // What a search found is in the message after it.
            kind if kind == "web_search_call" || kind != "item_reference" && !wire.carries_content() => {
                ignored.add(&format!("input.{kind}"))
            }
            kind => {
                let way_out = format!(
                    "Cursor cannot be given an item of type `{}`. Send its content as a message.",
                    text::excerpt(kind, 64)
                );
                return Err(Failure::unsupported(field("type"), &way_out));
            }
        }
    }
    Ok(items)
}

impl WireItem {
    fn carries_content(&self) -> bool {
        let is_filled = |value: &Value| match value {
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => false,
        };
        let mut others =
            self.others.iter().filter(|(name, _)| *name != "status" && *name != "id" && !name.ends_with("_id"));
        self.content.is_some()
            || self.output.is_some()
            || self.arguments.is_some()
            || others.any(|(_, value)| is_filled(value))
    }
}

fn content(wire: TextOr<WirePart>, place: impl Fn() -> String) -> Result<Vec<Content>> {
    let parts = match wire {
        TextOr::Text(text) => return Ok(vec![Content::Text(text)]),
        TextOr::List(parts) => parts,
    };
    let read = |(index, part): (usize, WirePart)| {
        let field = |name: &str| format!("{}[{index}].{name}", place());
        match (part.kind.as_deref(), part.text, part.image_url) {
            _ if part.file_id.is_some() => Err(Failure::unsupported(field("file_id"), NO_FILES)),
            (None | Some("input_text" | "output_text" | "text" | "refusal"), text, _) => {
                text.map(Content::Text).ok_or_else(|| Failure::invalid(field("text"), "it is required."))
            }
            (Some("input_image"), _, url) => image::from_url(&url.unwrap_or_default())
                .map(Content::Image)
                .map_err(|problem| Failure::invalid(field("image_url"), problem)),
            (Some(kind), ..) => {
                let way_out = format!("Cursor takes text and images, not `{}`. {NO_FILES}", text::excerpt(kind, 64));
                Err(Failure::unsupported(field("type"), &way_out))
            }
        }
    };
    parts.into_iter().enumerate().map(read).collect()
}
