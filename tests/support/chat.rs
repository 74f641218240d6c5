//! A client that resends its history, as coding agents do.

use reqwest::Method;
use serde_json::{Value, json};

use super::gateway::{Gateway, Reply, send};
use super::protocol::Protocol;

#[derive(Clone)]
pub struct Chat {
    pub protocol: Protocol,
    pub body: Value,
    pub thread: &'static str,
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Chat {
    pub fn new(message: &str) -> Self {
        Self::speaking(Protocol::Responses, message)
    }

    /// It declares the tools `a`, `b` and `c`.
    pub fn speaking(protocol: Protocol, message: &str) -> Self {
        let mut chat = Self::without_tools(protocol, message);
        chat.body["tools"] = json!(["a", "b", "c"].map(|name| protocol.tool(name, "first wording")));
        chat
    }

    pub fn without_tools(protocol: Protocol, message: &str) -> Self {
        let mut body = json!({protocol.history_field(): [user(message)], "stream": true, "store": false});
        if protocol == Protocol::Messages {
            body["thinking"] = json!({"type": "adaptive"});
        }
        Self { protocol, body, thread: "", headers: Vec::new() }
    }

    pub fn history(&mut self) -> &mut Vec<Value> {
        self.body[self.protocol.history_field()].as_array_mut().unwrap()
    }

    pub fn push(&mut self, item: Value) {
        self.history().push(item);
    }

    /// Changes the request wherever its JSON has these characters.
    pub fn rewrite(&mut self, old: &str, new: &str) {
        let json = self.body.to_string();
        assert!(json.contains(old), "{old} is not in {json}");
        self.body = json.replace(old, new).parse().unwrap();
    }

    pub async fn send(&mut self, gateway: &Gateway) -> Reply {
        let mut request = gateway.request(Method::POST, self.protocol.path()).json(&self.body);
        for (name, value) in [(self.protocol.thread_header(), self.thread)].iter().chain(&self.headers) {
            request = request.header(*name, *value);
        }
        let reply = send(request).await;
        self.history().extend(reply.turn().items);
        reply
    }

    pub async fn say(&mut self, gateway: &Gateway, message: &str) -> Reply {
        self.push(user(message));
        self.send(gateway).await
    }

    pub fn add_outputs(&mut self, reply: &Reply) {
        for call in calls(reply) {
            let output = format!("ran {}", call["name"].as_str().unwrap());
            self.push(self.protocol.tool_output(&call["call_id"], &output));
        }
    }

    pub async fn answer(&mut self, gateway: &Gateway, reply: &Reply) -> Reply {
        self.add_outputs(reply);
        self.send(gateway).await
    }
}

pub fn calls(reply: &Reply) -> Vec<Value> {
    reply.turn().calls
}

/// Returns the names of the called tools, run together.
pub fn names(reply: &Reply) -> String {
    calls(reply).iter().map(|call| call["name"].as_str().unwrap()).collect()
}

/// A step of the scripted SDK that calls the tools with these one-letter names.
pub fn calling(names: &str) -> Value {
    json!({"calls": names.chars().map(|name| json!({"name": name})).collect::<Vec<_>>()})
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}
