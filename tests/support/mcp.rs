//! A running `cursor-relay mcp`, and a host that talks to it.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::sandbox::{BINARY, Sandbox};

pub struct Mcp {
    pub process: Child,
    pub project: String,
    pub notifications: Vec<Value>,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    early_replies: Vec<Value>,
}

impl Sandbox {
    pub async fn mcp(&self, args: &[&str]) -> Mcp {
        self.mcp_from(BINARY, args).await
    }

    /// The server gets a process group of its own, as it does from Codex.
    pub async fn mcp_from(&self, program: &str, args: &[&str]) -> Mcp {
        let mut command = self.command(program);
        command.arg("mcp").args(args).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
        let project = self.path("project").display().to_string();
        let mut mcp =
            Mcp { process, project, notifications: Vec::new(), input, output, last_id: 0, early_replies: Vec::new() };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        assert_eq!(mcp.request("initialize", hello).await["result"]["protocolVersion"], "2025-06-18");
        mcp.write(json!({"method": "notifications/initialized"})).await;
        mcp
    }
}

impl Mcp {
    pub async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write_line(&message.to_string()).await;
    }

    pub async fn write_line(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.reply_to(id).await
    }

    /// Starts a call without waiting for it.
    pub async fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}})).await
    }

    /// Checks that the text and the structured content say the same.
    pub async fn finish(&mut self, id: u64) -> Value {
        let reply = self.reply_to(id).await;
        let (result, fields) = (&reply["result"], &reply["result"]["structuredContent"]);
        assert_eq!(
            result["content"][0]["text"].as_str().map(|text| text.parse::<Value>().unwrap()).as_ref(),
            Some(fields),
            "{reply}"
        );
        assert!(
            result["isError"] == false
                || ["error_code", "message", "recovery"].iter().all(|field| fields[field].is_string()),
            "{reply}"
        );
        fields.clone()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments).await;
        self.finish(id).await
    }

    /// Returns the message of the error, which must have this code.
    pub async fn refused(&mut self, tool: &str, arguments: Value, code: &str) -> String {
        let reply = self.call(tool, arguments.clone()).await;
        assert_eq!(reply["error_code"], code, "{arguments}: {reply}");
        format!("{} {}", reply["message"].as_str().unwrap(), reply["recovery"].as_str().unwrap())
    }

    /// A task in the project folder, with `fields` on top.
    pub fn task(&self, fields: Value) -> Value {
        merged(json!({"objective": "Do it", "cwd": self.project}), fields)
    }

    pub async fn execute(&mut self, fields: Value) -> Value {
        self.call("cursor_execute", self.task(fields)).await
    }

    /// Returns the arguments that name the job.
    pub async fn start(&mut self, fields: Value) -> Value {
        let started = self.call("cursor_start", self.task(fields)).await;
        assert!(started["job_id"].is_string(), "{started}");
        json!({"job_id": started["job_id"]})
    }

    /// Calls a tool that takes a job and its project, with `fields` on top.
    pub async fn on_job(&mut self, tool: &str, job: &Value, fields: Value) -> Value {
        self.call(tool, merged(json!({"job_id": job["job_id"], "cwd": self.project}), fields)).await
    }

    pub async fn end_of(&mut self, job: &Value) -> Value {
        self.call("cursor_status", merged(job.clone(), json!({"wait_seconds": 40}))).await
    }

    /// Starts a session in the project folder. Returns the arguments that name its first turn.
    pub async fn delegate(&mut self, mode: &str, steps: Value) -> Value {
        turn_of(
            &self
                .call("cursor_delegate", json!({"cwd": self.project, "mode": mode, "prompt": steps.to_string()}))
                .await,
        )
    }

    pub async fn prompt(&mut self, turn: &Value, steps: Value) -> Value {
        turn_of(
            &self
                .call("cursor_send_prompt", json!({"session_id": turn["session_id"], "prompt": steps.to_string()}))
                .await,
        )
    }

    pub async fn wait(&mut self, turn: &Value) -> Value {
        self.call("cursor_wait", turn.clone()).await
    }

    /// Closes its input, as a host does that exits.
    pub async fn hang_up(mut self) {
        drop(self.input);
        assert!(self.process.wait().await.unwrap().success());
    }

    async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params})).await;
        self.last_id
    }

    async fn reply_to(&mut self, id: u64) -> Value {
        loop {
            if let Some(place) = self.early_replies.iter().position(|reply| reply["id"] == id) {
                return self.early_replies.remove(place);
            }
            let line = tokio::time::timeout(Duration::from_secs(120), self.output.next_line()).await.expect("no reply");
            let message: Value = line.unwrap().expect("the server has exited").parse().unwrap();
            if message.get("id").is_some() { &mut self.early_replies } else { &mut self.notifications }.push(message);
        }
    }
}

#[track_caller]
pub fn turn_of(reply: &Value) -> Value {
    assert!(reply["turn_id"].is_string(), "{reply}");
    json!({"session_id": reply["session_id"], "turn_id": reply["turn_id"]})
}

pub fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Describes each changed file in a few words.
pub fn changes(result: &Value) -> Vec<String> {
    let describe = |file: &Value| {
        let words =
            ["path", "kind", "from", "added", "removed", "attribution"].into_iter().filter_map(|field| file.get(field));
        words.map(|word| word.as_str().map_or(word.to_string(), Into::into)).collect::<Vec<_>>().join(" ")
    };
    result["changed_files"].as_array().unwrap_or_else(|| panic!("{result}")).iter().map(describe).collect()
}
