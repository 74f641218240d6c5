//! The `messages` of a request, read into conversation items.

use serde::Deserialize;

use crate::conversation::Request;
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::history::History;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::image;
use crate::types::content::Content;
use crate::types::event::ToolCall;
use crate::types::failure::{Failure, Result};
use crate::types::item::{Item, Role};

/// An assistant's `reasoning_content` is skipped, as Cursor cannot take it back.
#[derive(Deserialize)]
#[serde(expecting = "a message")]
pub struct WireMessage {
    role: WireRole,
    content: Option<TextOr<WirePart>>,
    tool_calls: Option<Vec<WireCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum WireRole {
    System,
    Developer,
    User,
    Assistant,
    #[serde(alias = "function")]
    Tool,
}

#[derive(Deserialize)]
#[serde(expecting = "a content part")]
struct WirePart {
    #[serde(rename = "type")]
    kind: Option<String>,
    text: Option<String>,
    refusal: Option<String>,
    image_url: Option<TextOr<ImageUrl>>,
}

#[derive(Deserialize)]
struct ImageUrl {
    url: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool call")]
struct WireCall {
    id: String,
    function: Option<Invocation>,
    custom: Option<Invocation>,
}

#[derive(Deserialize, Default)]
struct Invocation {
    name: String,
    arguments: Option<String>,
    input: Option<String>,
}

pub fn read(messages: Option<Vec<WireMessage>>, ignored: &mut Ignored) -> Result<Request> {
    let messages = messages.ok_or_else(|| Failure::invalid("messages", "it is required: a list of messages."))?;
    let mut history = History::new("messages", ignored);
    for (index, message) in messages.into_iter().enumerate() {
        let content = content(message.content, &mut history, index);
        match (message.role, message.tool_call_id) {
            (WireRole::System, _) => history.push_message(Role::System, content),
            (WireRole::Developer, _) => history.push_message(Role::Developer, content),
            (WireRole::User, _) => history.push_message(Role::User, content),
            (WireRole::Assistant, _) => history.push_message(Role::Assistant, content),
            (WireRole::Tool, Some(call_id)) => history.push(Item::tool_output(call_id, content)),
            (WireRole::Tool, None) => history.push_foreign_item("tool", content),
        }
        for WireCall { id, function, custom } in message.tool_calls.unwrap_or_default() {
            let Invocation { name, arguments, input } = function.or(custom).unwrap_or_default();
            let arguments = arguments.or(input).unwrap_or_default();
            history.push(Item::ToolCall(ToolCall { call_id: id, name, arguments, ..ToolCall::default() }));
        }
    }
    history.finish()
}

fn content(wire: Option<TextOr<WirePart>>, history: &mut History, message_index: usize) -> Vec<Content> {
    let parts = match wire {
        Some(TextOr::Text(text)) if !text.is_empty() => return vec![Content::Text(text)],
        Some(TextOr::Text(_)) | None => return Vec::new(),
        Some(TextOr::List(parts)) => parts,
    };
    let read = |(index, part): (usize, WirePart)| {
        let field = |name: &str| format!("messages[{message_index}].content[{index}].{name}");
        let url = part.image_url.and_then(|image| match image {
            TextOr::Text(url) => Some(url),
            TextOr::List(objects) => objects.into_iter().next().map(|object| object.url),
        });
        match (part.kind.as_deref(), part.text.or(part.refusal), url) {
            (Some("thinking" | "reasoning"), ..) => None,
            (_, Some(text), _) => Some(Content::Text(text)),
            (_, _, Some(url)) => Some(history.image(image::from_url(&url), || field("image_url"))),
            (kind, ..) => Some(history.unreadable_part(kind.unwrap_or("part"), field("type"))),
        }
    };
    parts.into_iter().enumerate().filter_map(read).collect()
}
