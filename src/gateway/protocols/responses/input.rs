//! The `input` of a request, read into conversation items.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::object;
use super::tools::WireTool;
use crate::conversation::{Reference, Request};
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::history::{self, History};
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::image;
use crate::types::content::Content;
use crate::types::event::ToolCall;
use crate::types::failure::{Failure, Result};
use crate::types::item::{Item, Role};

/// OpenAI's own encrypted content is a Fernet token, which begins like this.
const CIPHERTEXT_START: &str = "gAAAAA";

#[derive(Deserialize)]
#[serde(expecting = "an input item")]
pub struct WireItem {
    #[serde(rename = "type")]
    kind: Option<String>,
    id: Option<String>,
    role: Option<Role>,
    content: Option<TextOr<WirePart>>,
    call_id: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    arguments: Option<Value>,
    input: Option<Value>,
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
    text: Option<String>,
    refusal: Option<String>,
    encrypted_content: Option<String>,
    image_url: Option<String>,
    file_id: Option<String>,
}

/// Tools that arrive as an item are added to `tools`.
pub fn read(wire: Option<TextOr<WireItem>>, tools: &mut Vec<WireTool>, ignored: &mut Ignored) -> Result<Request> {
    let wire_items = match wire {
        None => return Err(Failure::invalid("input", "it is required: a string, or a list of items.")),
        Some(TextOr::Text(text)) => return Ok(Request::plain(vec![Item::said(Role::User, text)])),
        Some(TextOr::List(items)) => items,
    };
    let mut references = Vec::new();
    let mut history = History::new("input", ignored);
    for (index, mut wire) in wire_items.into_iter().enumerate() {
        let field = |name: &str| format!("input[{index}].{name}");
        let missing = |name: &str| Failure::invalid(field(name), "it is required for this kind of item.");
        let is_reference = wire.role.is_none() && wire.content.is_none() && wire.id.is_some();
        wire.arguments = wire.arguments.or(wire.input.take());
        let kind = wire.kind.take();
        let kind = kind.as_deref().unwrap_or(if is_reference { "item_reference" } else { "message" });
        match (kind, wire.call_id.take()) {
            ("message", _) => {
                let role = wire.role.ok_or_else(|| missing("role"))?;
                let parts = wire.content.ok_or_else(|| missing("content"))?;
                let content = content(parts, &mut history, || field("content"));
                history.push(Item::Message { role, content });
            }
            ("function_call" | "custom_tool_call", Some(call_id)) => history.push(Item::ToolCall(ToolCall {
                freeform: kind == "custom_tool_call",
                call_id,
                name: wire.name.ok_or_else(|| missing("name"))?,
                namespace: wire.namespace,
                arguments: wire.arguments.map(into_text).unwrap_or_default(),
            })),
            ("function_call_output" | "custom_tool_call_output", Some(call_id)) => {
                let parts = wire.output.ok_or_else(|| missing("output"))?;
                let content = content(parts, &mut history, || field("output"));
                history.push(Item::tool_output(call_id, content));
            }
            ("item_reference", _) => match wire.id.as_deref().and_then(object::place_of_item) {
                Some((run_id, output_index)) => {
                    references.push(Reference { position: history.next_index(), run_id, output_index });
                    history.push_message(Role::Assistant, vec![history::note(kind)]);
                }
                None => history.push_foreign_item(kind, Vec::new()),
            },
            ("agent_message", _) => {
                let author = wire.others.get("author").and_then(Value::as_str).unwrap_or_default();
                let mut parts = vec![Content::Text(format!("[A message from the agent {author:?} follows.]"))];
                parts.extend(wire.readable_content(&mut history));
                history.excuse_next_item();
                history.push_message(Role::User, parts);
            }
            ("additional_tools", _) => tools.extend(wire.tools.unwrap_or_default()),
            ("reasoning", _) => {}
            // What a search found is in the message after it.
            _ if kind == "web_search_call" || !wire.carries_content() => history.ignore(kind),
            _ => {
                let content = wire.readable_content(&mut history);
                history.push_foreign_item(kind, content);
            }
        }
    }
    Ok(Request { references, ..history.finish()? })
}

impl WireItem {
    fn carries_content(&self) -> bool {
        let is_filled = |value: &Value| match value {
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => false,
        };
        let mut others = self.others.iter().filter(|(name, _)| *name != "status" && !name.ends_with("_id"));
        self.content.is_some()
            || self.output.is_some()
            || self.arguments.is_some()
            || others.any(|(_, value)| is_filled(value))
    }

    fn readable_content(self, history: &mut History) -> Vec<Content> {
        let mut parts: Vec<_> = self.name.into_iter().chain(self.arguments.map(into_text)).map(Content::Text).collect();
        for wire in [self.content, self.output].into_iter().flatten() {
            parts.extend(content(wire, history, String::new));
        }
        parts
    }
}

fn into_text(arguments: Value) -> String {
    match arguments {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn content(wire: TextOr<WirePart>, history: &mut History, place: impl Fn() -> String) -> Vec<Content> {
    let parts = match wire {
        TextOr::Text(text) => return vec![Content::Text(text)],
        TextOr::List(parts) => parts,
    };
    let read = |(index, part): (usize, WirePart)| {
        let field = |name: &str| format!("{}[{index}].{name}", place());
        // Codex puts a sub-agent's task there, in plain text for any provider but OpenAI.
        let plain_text = part.encrypted_content.filter(|text| !text.starts_with(CIPHERTEXT_START));
        match (part.kind.as_deref(), part.text.or(part.refusal).or(plain_text)) {
            (_, Some(text)) => Content::Text(text),
            _ if part.file_id.is_some() => history.unreadable_part("file_id", field("file_id")),
            (Some("input_image"), _) => {
                history.image(image::from_url(&part.image_url.unwrap_or_default()), || field("image_url"))
            }
            (kind, _) => history.unreadable_part(kind.unwrap_or("part"), field("type")),
        }
    };
    parts.into_iter().enumerate().map(read).collect()
}
