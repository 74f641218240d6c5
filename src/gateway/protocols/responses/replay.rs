//! A recorded request as a client could send it again.

use std::sync::Arc;

use serde_json::{Value, json};

use super::object::Call;
use crate::gateway::protocols::image;
use crate::gateway::protocols::replay::echoed_field;
use crate::types::content::Content;
use crate::types::item::Item;

pub fn add_echoed_fields(body: &mut Value, description: &[Arc<Value>]) {
    for name in ["tool_choice", "max_output_tokens"] {
        if let Some(value) = echoed_field(description, name) {
            body[name] = value.clone();
        }
    }
    if let Some(format) = echoed_field(description, "relay_format") {
        body["text"] = json!({"format": format});
    }
}

pub fn item(item: &Item) -> Value {
    let content = match item.content() {
        [Content::Text(text)] => json!(text),
        parts => parts.iter().map(part).collect(),
    };
    match item {
        Item::Message { role, .. } => json!({"role": role, "content": content}),
        Item::ToolOutput { call_id, .. } => {
            json!({"type": "function_call_output", "call_id": call_id, "output": content})
        }
        Item::ToolCall(call) => json!(Call::new(call, &call.arguments)),
        Item::Reasoning(_) => json!({"type": "reasoning", "summary": []}),
    }
}

fn part(part: &Content) -> Value {
    match part {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image(image) => json!({"type": "input_image", "image_url": image::to_url(image)}),
    }
}
