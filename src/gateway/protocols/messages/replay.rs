//! A recorded history as the messages that a client could send again.

use serde_json::{Value, json};

use super::message::Block;
use crate::types::content::{Content, Image};
use crate::types::item::{Item, Role};

pub fn messages(history: &[Item]) -> Value {
    let mut messages: Vec<(Role, Vec<Value>)> = Vec::new();
    for item in history {
        let (role, tool_block) = match item {
            Item::Message { role, content } => {
                messages.push((*role, content.iter().map(block).collect()));
                continue;
            }
            Item::ToolOutput { call_id, content, is_error } => {
                let content: Value = content.iter().map(block).collect();
                let result =
                    json!({"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error});
                (Role::User, result)
            }
            Item::ToolCall(_) | Item::Reasoning(_) => (Role::Assistant, json!(Block::from(item))),
        };
        match messages.last_mut() {
            Some((last_role, earlier)) if *last_role == role => earlier.push(tool_block),
            _ => messages.push((role, vec![tool_block])),
        }
    }
    messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn block(part: &Content) -> Value {
    match part {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image(Image::Url(url)) => json!({"type": "image", "source": {"type": "url", "url": url}}),
        Content::Image(Image::Inline { mime_type, base64 }) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": base64}})
        }
    }
}
