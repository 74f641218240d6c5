//! A recorded history as the messages that a client could send again.

use serde_json::{Value, json};

use super::completion::Call;
use crate::gateway::protocols::image;
use crate::types::content::Content;
use crate::types::item::Item;

pub fn messages(history: &[Item]) -> Value {
    let mut messages: Vec<Value> = Vec::new();
    for item in history {
        match item {
            Item::Message { role, content } => messages.push(json!({"role": role, "content": parts(content)})),
            Item::ToolOutput { call_id, content, .. } => {
                messages.push(json!({"role": "tool", "tool_call_id": call_id, "content": parts(content)}));
            }
            Item::ToolCall(call) => {
                let turn = messages.pop_if(|last| last["role"] == "assistant");
                let mut turn = turn.unwrap_or_else(|| json!({"role": "assistant"}));
                let call = json!(Call::from(call));
                match turn["tool_calls"].as_array_mut() {
                    Some(calls) => calls.push(call),
                    None => turn["tool_calls"] = json!([call]),
                }
                messages.push(turn);
            }
            Item::Reasoning(_) => {}
        }
    }
    messages.into()
}

fn parts(content: &[Content]) -> Value {
    let part = |part: &Content| match part {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image(image) => json!({"type": "image_url", "image_url": {"url": image::to_url(image)}}),
    };
    match content {
        [Content::Text(text)] => json!(text),
        parts => parts.iter().map(part).collect(),
    }
}
