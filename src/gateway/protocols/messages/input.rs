//! The `system` and `messages` of a request, read into instructions and conversation items.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::conversation::Request;
use crate::gateway::protocols::body::TextOr;
use crate::gateway::protocols::history::History;
use crate::gateway::protocols::ignored::Ignored;
use crate::gateway::protocols::image;
use crate::types::content::Content;
use crate::types::event::ToolCall;
use crate::types::failure::{Failure, Result};
use crate::types::item::{Item, Role};

/// Claude Code's first system block is meant for Anthropic's billing, and can change within a conversation.
const BILLING_BLOCK: &str = "x-anthropic-billing-header:";

#[derive(Deserialize)]
#[serde(expecting = "a message")]
pub struct WireMessage {
    role: Role,
    content: TextOr<WireBlock>,
}

#[derive(Deserialize, Default)]
#[serde(expecting = "a content block")]
pub struct WireBlock {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    source: Option<TextOr<Source>>,
    content: Option<TextOr<WireBlock>>,
    id: Option<String>,
    name: Option<String>,
    tool_name: Option<String>,
    input: Option<Box<RawValue>>,
    tool_use_id: Option<String>,
    is_error: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Source {
    #[serde(rename = "type")]
    kind: String,
    media_type: Option<String>,
    data: Option<String>,
    url: Option<String>,
    content: Option<TextOr<WireBlock>>,
}

pub fn instructions(system: TextOr<WireBlock>) -> Option<String> {
    let texts = blocks(system).into_iter().filter_map(|block| block.text);
    let texts: Vec<_> = texts.filter(|text| !text.starts_with(BILLING_BLOCK) || text.contains('\n')).collect();
    Some(texts.join("\n\n")).filter(|text| !text.is_empty())
}

/// A system message stays in its place: among the instructions, each new one would need a new agent.
pub fn read(messages: Option<Vec<WireMessage>>, ignored: &mut Ignored) -> Result<Request> {
    let messages = messages.ok_or_else(|| Failure::invalid("messages", "it is required: a list of messages."))?;
    let mut history = History::new("messages", ignored);
    for (message_index, WireMessage { role, content }) in messages.into_iter().enumerate() {
        let mut said = Vec::new();
        for (index, block) in blocks(content).into_iter().enumerate() {
            let place = || format!("messages[{message_index}].content[{index}]");
            if !matches!(block.kind.as_str(), "tool_use" | "tool_result") {
                add_content(block, &mut said, &mut history, &place);
                continue;
            }
            history.push_message(role, std::mem::take(&mut said));
            let item = tool_item(block, &mut history, &place)?;
            history.push(item);
        }
        history.push_message(role, said);
    }
    history.finish()
}

fn blocks(content: TextOr<WireBlock>) -> Vec<WireBlock> {
    match content {
        TextOr::Text(text) => vec![WireBlock { kind: "text".to_owned(), text: Some(text), ..WireBlock::default() }],
        TextOr::List(blocks) => blocks,
    }
}

fn tool_item(block: WireBlock, history: &mut History, place: &dyn Fn() -> String) -> Result<Item> {
    let missing = |name| Failure::invalid(format!("{}.{name}", place()), "it is required for this kind of block.");
    if block.kind == "tool_use" {
        return Ok(Item::ToolCall(ToolCall {
            call_id: block.id.ok_or_else(|| missing("id"))?,
            name: block.name.ok_or_else(|| missing("name"))?,
            arguments: block.input.map_or("{}".to_owned(), |input| input.get().to_owned()),
            ..ToolCall::default()
        }));
    }
    let mut content = Vec::new();
    add_all(block.content, &mut content, history, place);
    let call_id = block.tool_use_id.ok_or_else(|| missing("tool_use_id"))?;
    Ok(Item::ToolOutput { call_id, content, is_error: block.is_error == Some(true) })
}

fn add_all(
    wire: Option<TextOr<WireBlock>>,
    content: &mut Vec<Content>,
    history: &mut History,
    place: &dyn Fn() -> String,
) {
    for block in wire.map(blocks).unwrap_or_default() {
        add_content(block, content, history, place);
    }
}

fn add_content(block: WireBlock, content: &mut Vec<Content>, history: &mut History, place: &dyn Fn() -> String) {
    let source = match block.source {
        Some(TextOr::List(mut objects)) => objects.pop().unwrap_or_default(),
        Some(TextOr::Text(_)) | None => Source::default(),
    };
    let [media_type, data, url] = [source.media_type, source.data, source.url].map(Option::unwrap_or_default);
    let source_field = || format!("{}.source", place());
    match (block.kind.as_str(), source.kind.as_str()) {
        ("text", _) => content.extend(block.text.filter(|text| !text.trim().is_empty()).map(Content::Text)),
        ("thinking" | "redacted_thinking", _) => {}
        ("image", "base64") => {
            content.push(history.image(image::from_base64(&media_type, &data), source_field));
        }
        ("image", "url") => content.push(history.image(image::from_url(&url), source_field)),
        ("image", _) => content.push(history.unreadable_part("file_id", source_field())),
        ("document", "text") => content.push(Content::Text(data)),
        ("document", "content") => add_all(source.content, content, history, place),
        ("search_result", _) => add_all(block.content, content, history, place),
        ("tool_reference", _) => {
            content.push(Content::Text(format!("The tool {} is available.", block.tool_name.unwrap_or_default())));
        }
        (kind, _) => content.push(history.unreadable_part(kind, format!("{}.type", place()))),
    }
}
