//! The three protocols as a client writes and reads them, so that one test can run on each.

use serde_json::{Value, json};

use super::gateway::Reply;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Responses,
    Chat,
    Messages,
}

/// A reply in no protocol's form.
#[derive(Default)]
pub struct Turn {
    pub text: String,
    pub reasoning: String,
    /// Each has a `call_id`, a `name` and its `arguments` as text.
    pub calls: Vec<Value>,
    /// This is our code for the failure, from an HTTP error or from the stream.
    pub error: Option<String>,
    /// A client adds these to its history.
    pub items: Vec<Value>,
}

/// Declares a test for each protocol, from functions that take one.
#[macro_export]
macro_rules! for_each_protocol {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use $crate::support::protocol::Protocol;

            #[tokio::test]
            async fn responses() {
                super::$test(Protocol::Responses).await;
            }

            #[tokio::test]
            async fn chat() {
                super::$test(Protocol::Chat).await;
            }

            #[tokio::test]
            async fn messages() {
                super::$test(Protocol::Messages).await;
            }
        }
    )*};
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Responses, Self::Chat, Self::Messages];

    pub fn path(self) -> &'static str {
        match self {
            Self::Responses => "/v1/responses",
            Self::Chat => "/v1/chat/completions",
            Self::Messages => "/v1/messages",
        }
    }

    pub fn history_field(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    /// Returns the header in which its usual client names the conversation.
    pub fn thread_header(self) -> &'static str {
        match self {
            Self::Responses => "thread-id",
            Self::Chat => "x-session-id",
            Self::Messages => "x-claude-code-session-id",
        }
    }

    pub fn tool(self, name: &str, description: &str) -> Value {
        match self {
            Self::Responses => json!({"type": "function", "name": name, "description": description}),
            Self::Chat => json!({"type": "function", "function": {"name": name, "description": description}}),
            Self::Messages => json!({"name": name, "description": description, "input_schema": {"type": "object"}}),
        }
    }

    /// Without a name, any tool will do.
    pub fn demand(self, name: Option<&str>) -> Value {
        match (self, name) {
            (Self::Responses | Self::Chat, None) => json!("required"),
            (Self::Messages, None) => json!({"type": "any"}),
            (Self::Responses, Some(name)) => json!({"type": "function", "name": name}),
            (Self::Chat, Some(name)) => json!({"type": "function", "function": {"name": name}}),
            (Self::Messages, Some(name)) => json!({"type": "tool", "name": name}),
        }
    }

    /// Returns the field that asks for JSON of this schema, and its value.
    pub fn format(self, schema: &Value) -> (&'static str, Value) {
        let flat = json!({"type": "json_schema", "name": "answer", "schema": schema});
        match self {
            Self::Responses => ("text", json!({"format": flat})),
            Self::Chat => ("response_format", json!({"type": "json_schema", "json_schema": flat})),
            Self::Messages => ("output_config", json!({"format": flat})),
        }
    }

    pub fn tool_output(self, call_id: &Value, output: &str) -> Value {
        match self {
            Self::Responses => json!({"type": "function_call_output", "call_id": call_id, "output": output}),
            Self::Chat => json!({"role": "tool", "tool_call_id": call_id, "content": output}),
            Self::Messages => {
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]})
            }
        }
    }

    /// Returns a user message with this one file in it.
    pub fn attachment(self, media_type: &str, base64: &str) -> Value {
        let url = format!("data:{media_type};base64,{base64}");
        let source = json!({"type": "base64", "media_type": media_type, "data": base64});
        let part = match (self, media_type.starts_with("image/")) {
            (Self::Responses, true) => json!({"type": "input_image", "image_url": url}),
            (Self::Responses, false) => json!({"type": "input_file", "file_data": url}),
            (Self::Chat, true) => json!({"type": "image_url", "image_url": {"url": url}}),
            (Self::Chat, false) => json!({"type": "file", "file": {"file_data": url}}),
            (Self::Messages, true) => json!({"type": "image", "source": source}),
            (Self::Messages, false) => json!({"type": "document", "source": source}),
        };
        json!({"role": "user", "content": [part]})
    }
}

impl Reply {
    #[track_caller]
    pub fn turn(&self) -> Turn {
        if self.status != 200 {
            return Turn { error: Some(text_of(&self.json()["error"]["code"])), ..Turn::default() };
        }
        let is_streamed = self.header("content-type") == "text/event-stream";
        match Protocol::ALL.into_iter().find(|protocol| protocol.path() == self.path).unwrap() {
            Protocol::Responses => read_response(self),
            Protocol::Chat if is_streamed => read_chunks(&self.data()),
            Protocol::Chat => read_chat_message(&self.ok()["choices"][0]["message"]),
            Protocol::Messages if is_streamed => read_message_events(&self.data()),
            Protocol::Messages => read_blocks(list(&self.ok()["content"])),
        }
    }
}

fn read_response(reply: &Reply) -> Turn {
    let items = reply.output();
    Turn {
        text: reply.text(),
        reasoning: items.iter().map(|item| text_of(&item["summary"][0]["text"])).collect(),
        calls: items.iter().filter(|item| item["call_id"].is_string()).cloned().collect(),
        error: reply.response()["error"]["relay_code"].as_str().map(Into::into),
        items,
    }
}

fn read_chunks(chunks: &[Value]) -> Turn {
    let deltas = || chunks.iter().map(|chunk| &chunk["choices"][0]["delta"]);
    let joined = |field: &str| deltas().map(|delta| text_of(&delta[field])).collect::<String>();
    let message = json!({
        "role": "assistant",
        "content": joined("content"),
        "reasoning_content": joined("reasoning_content"),
        "tool_calls": deltas().flat_map(|delta| list(&delta["tool_calls"])).collect::<Value>(),
    });
    let error = chunks.last().unwrap()["error"]["code"].as_str().map(Into::into);
    let endings = chunks.iter().filter(|chunk| chunk["choices"][0]["finish_reason"].is_string());
    assert_eq!(endings.count(), usize::from(error.is_none()));
    Turn { error, ..read_chat_message(&message) }
}

fn read_chat_message(message: &Value) -> Turn {
    let call = |call: Value| json!({"call_id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"]});
    Turn {
        text: text_of(&message["content"]),
        reasoning: text_of(&message["reasoning_content"]),
        calls: list(&message["tool_calls"]).into_iter().map(call).collect(),
        error: None,
        items: vec![message.clone()],
    }
}

fn read_message_events(events: &[Value]) -> Turn {
    let mut blocks: Vec<Value> = Vec::new();
    for event in events {
        if event["type"] == "content_block_start" {
            assert_eq!(event["index"], blocks.len());
            blocks.push(event["content_block"].clone());
        } else if event["type"] == "content_block_delta" {
            assert_eq!(event["index"], blocks.len() - 1);
            let block = blocks.last_mut().unwrap();
            match event["delta"]["type"].as_str().unwrap().trim_end_matches("_delta") {
                "input_json" => block["input"] = text_of(&event["delta"]["partial_json"]).parse().unwrap(),
                field => block[field] = (text_of(&block[field]) + &text_of(&event["delta"][field])).into(),
            }
        }
    }
    let last = events.last().unwrap();
    assert!(last["type"] == "message_stop" || last["type"] == "error", "{last}");
    Turn { error: last["error"]["code"].as_str().map(Into::into), ..read_blocks(blocks) }
}

fn read_blocks(blocks: Vec<Value>) -> Turn {
    let call =
        |block: &Value| json!({"call_id": block["id"], "name": block["name"], "arguments": block["input"].to_string()});
    Turn {
        text: blocks.iter().map(|block| text_of(&block["text"])).collect(),
        reasoning: blocks.iter().map(|block| text_of(&block["thinking"])).collect(),
        calls: blocks.iter().filter(|block| block["type"] == "tool_use").map(call).collect(),
        error: None,
        items: vec![json!({"role": "assistant", "content": blocks})],
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}
