//! A recorded request as a body that a client could send again.

use std::sync::Arc;

use serde_json::{Value, json};

use super::object;
use crate::content::{Content, Image};
use crate::conversation::Item;
use crate::model::Model;

/// It has the whole history in `input`, so it needs no `previous_response_id`.
pub fn replay(model: &Model, description: &[Arc<Value>], input: &[Item]) -> Value {
    let mut body = json!({"model": model.to_string(), "input": input.iter().map(item).collect::<Value>()});
    for field in ["instructions", "tools", "max_output_tokens"] {
        let is_given = |value: &&Value| !value.is_null() && **value != json!([]);
        if let Some(value) = description.iter().find_map(|document| document.get(field)).filter(is_given) {
            body[field] = value.clone();
        }
    }
    if let Some(format) = description.iter().find_map(|document| document.get(super::request::FORMAT_AS_SENT)) {
        body["text"] = json!({"format": format});
    }
    body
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
        Item::ToolCall(call) => object::tool_call(call, &call.arguments),
        Item::Reasoning(_) => json!({"type": "reasoning", "summary": []}),
    }
}

fn part(part: &Content) -> Value {
    match part {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image(Image::Url(url)) => json!({"type": "input_image", "image_url": url}),
        Content::Image(Image::Inline { mime_type, base64 }) => {
            json!({"type": "input_image", "image_url": format!("data:{mime_type};base64,{base64}")})
        }
    }
}
