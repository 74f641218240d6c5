//! A recorded request as a body that a client could send again.

use std::sync::Arc;

use serde_json::{Value, json};

use super::object::Call;
use super::request::FORMAT_AS_SENT;
use crate::gateway::protocols::image;
use crate::model::Model;
use crate::types::content::Content;
use crate::types::item::Item;

/// It has the whole history in `input`, so it needs no `previous_response_id`.
pub fn body(model: &Model, description: &[Arc<Value>], input: &[Item]) -> Value {
    let mut body = json!({"model": model.to_string(), "input": input.iter().map(item).collect::<Value>()});
    for name in ["instructions", "tools", "max_output_tokens"] {
        if let Some(value) = field(description, name) {
            body[name] = value.clone();
        }
    }
    if let Some(format) = field(description, FORMAT_AS_SENT) {
        body["text"] = json!({"format": format});
    }
    body
}

/// Returns a field of the request, unless it was left out or empty.
pub fn field<'a>(description: &'a [Arc<Value>], name: &str) -> Option<&'a Value> {
    let value = description.iter().find_map(|document| document.get(name))?;
    (!value.is_null() && *value != json!([])).then_some(value)
}

fn item(item: &Item) -> Value {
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
