//! The real Codex and Claude Code as MCP hosts, on a scripted model of their own.

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::process::Command;

use super::sandbox::{Sandbox, run, tool};

/// Stands in for the host's own model: from the results so far it picks the next call, and then reports them all.
pub type Policy = fn(project: &str, results: &[Value]) -> Option<(&'static str, Value)>;

impl Sandbox {
    pub fn host(&self, name: &str, args: &[&str]) -> Command {
        let mut command = self.command(tool(&format!("tests/node_modules/.bin/{name}")));
        command.args(args);
        command
    }

    /// Runs plain `codex exec`, on a provider that is not ours, and returns the results of its calls.
    pub async fn codex_following(&self, policy: Policy) -> Vec<Value> {
        let url = self.serve_model("/responses", policy, answer_codex).await;
        let provider = format!("[model_providers.own]\nname = 'own'\nwire_api = 'responses'\nbase_url = '{url}'");
        // Codex passes none of the sandbox's variables on, so the server learns of the stand-ins from its home folder.
        let stand_ins = ["CURSOR_BACKEND_URL", "CURSOR_SDK_BRIDGE_BIN", "CURSOR_AGENT_COMMAND", "CURSOR_API_KEY"];
        self.write("home/.cursor-relay/.env", stand_ins.map(|name| format!("{name}={}\n", self.env[name])).concat());
        // By default Codex waits only a second for a server, which a busy machine can miss.
        let choices = "model = 'own'\nmodel_provider = 'own'\nmcp_optional_startup_grace_ms = 30000";
        let config = self.read("home/.codex/config.toml");
        self.write("home/.codex/config.toml", format!("{choices}\n{config}\n{provider}\n"));
        run(&mut self.codex(&["-o", "../last", "Delegate"])).await.success();
        serde_json::from_str(&self.read("last")).unwrap()
    }

    /// Runs `claude --print`, and returns the results of its calls.
    pub async fn claude_following(&self, policy: Policy, args: &[&str]) -> Vec<Value> {
        let url = self.serve_model("/v1/messages", policy, answer_claude).await;
        let mut claude = self.host("claude", &[&["--print", "Delegate"], args].concat());
        claude.envs([("ANTHROPIC_BASE_URL", url.as_str()), ("ANTHROPIC_API_KEY", "none")]);
        // Else the model would have to search for our tools first.
        claude.env("ENABLE_TOOL_SEARCH", "false");
        let report = run(claude.current_dir(self.path("project"))).await.success();
        serde_json::from_str(&report).unwrap_or_else(|_| panic!("{report}"))
    }

    async fn serve_model(&self, route: &str, policy: Policy, answer: fn(&Value, &str, Policy) -> Vec<Value>) -> String {
        let project = self.path("project").display().to_string();
        let stream = async move |Json(request): Json<Value>| {
            let frame = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
            let frames: String = answer(&request, &project, policy).into_iter().map(frame).collect();
            ([("content-type", "text/event-stream")], frames)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route(route, post(stream))).into_future());
        url
    }
}

fn answer_codex(request: &Value, project: &str, policy: Policy) -> Vec<Value> {
    let outputs = list(&request["input"]).filter(|item| item["type"] == "function_call_output");
    let results: Vec<Value> = outputs.map(|item| json_in(&item["output"])).collect();
    let item = match policy(project, &results) {
        Some((name, arguments)) => json!({
            "type": "function_call",
            "namespace": tool_names(request).find(|name| name.starts_with("mcp__cursor")),
            "name": name,
            "call_id": format!("c{}", results.len()),
            "arguments": arguments.to_string(),
        }),
        None => {
            let text = json!({"type": "output_text", "text": json!(results).to_string()});
            json!({"type": "message", "role": "assistant", "content": [text]})
        }
    };
    vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "r"}}),
    ]
}

fn answer_claude(request: &Value, project: &str, policy: Policy) -> Vec<Value> {
    let parts = list(&request["messages"]).flat_map(|message| list(&message["content"]));
    let results: Vec<Value> =
        parts.filter(|part| part["type"] == "tool_result").map(|part| json_in(&part["content"])).collect();
    let id = format!("c{}", results.len());
    let (block, delta, stop_reason) = match policy(project, &results) {
        Some((name, arguments)) => {
            let name = tool_names(request).find(|offered| offered.ends_with(name)).unwrap_or(name);
            let delta = json!({"type": "input_json_delta", "partial_json": arguments.to_string()});
            (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), delta, "tool_use")
        }
        None => {
            let delta = json!({"type": "text_delta", "text": json!(results).to_string()});
            (json!({"type": "text", "text": ""}), delta, "end_turn")
        }
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": id, "role": "assistant", "model": request["model"], "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn tool_names(request: &Value) -> impl Iterator<Item = &str> {
    list(&request["tools"]).filter_map(|tool| tool["name"].as_str())
}

/// Both hosts put lines of their own around a result.
fn json_in(output: &Value) -> Value {
    let lines = output.as_str().unwrap_or_default().lines();
    lines.filter_map(|line| line.parse().ok()).find(Value::is_object).unwrap_or_else(|| output.clone())
}
