//! A client that resends its history, as Codex does.

use serde_json::{Value, json};

use super::gateway::{Gateway, Reply, send};

#[derive(Clone)]
pub struct Chat {
    pub body: Value,
    pub thread: &'static str,
}

impl Chat {
    pub fn new(message: &str) -> Self {
        let tools =
            ["a", "b", "c"].map(|name| json!({"type": "function", "name": name, "description": "first wording"}));
        Self { body: json!({"input": [user(message)], "tools": tools, "stream": true, "store": false}), thread: "" }
    }

    pub fn push(&mut self, item: Value) {
        self.body["input"].as_array_mut().unwrap().push(item);
    }

    pub async fn send(&mut self, gateway: &Gateway) -> Reply {
        let reply = send(gateway.post(&self.body).header("thread-id", self.thread)).await;
        reply.output().into_iter().for_each(|item| self.push(item));
        reply
    }

    pub async fn say(&mut self, gateway: &Gateway, message: &str) -> Reply {
        self.push(user(message));
        self.send(gateway).await
    }

    pub fn add_outputs(&mut self, reply: &Reply) {
        for call in calls(reply) {
            self.push(json!({
                "type": "function_call_output",
                "call_id": call["call_id"],
                "output": format!("ran {}", call["name"].as_str().unwrap()),
            }));
        }
    }

    pub async fn answer(&mut self, gateway: &Gateway, reply: &Reply) -> Reply {
        self.add_outputs(reply);
        self.send(gateway).await
    }
}

pub fn calls(reply: &Reply) -> Vec<Value> {
    reply.output().into_iter().filter(|item| item["call_id"].is_string()).collect()
}

/// A step of the scripted SDK that calls the tools with these one-letter names.
pub fn calling(names: &str) -> Value {
    json!({"calls": names.chars().map(|name| json!({"name": name})).collect::<Vec<_>>()})
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}
