//! A working day in the terminal interface of the real Codex or Claude Code, to see what it costs at Cursor.

use std::time::Duration;

use serde_json::{Value, json};

use super::eventually;
use super::gateway::Gateway;
use super::sandbox::{BINARY, Sandbox};
use super::terminal::Terminal;

const ESCAPE: &str = "\x1b";

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Codex,
    ClaudeCode,
}

pub struct Bill {
    pub requests: usize,
    pub upstream_runs: usize,
    /// Each message that starts a turn needs one, as do the sub-agent and each request that the client makes by itself.
    pub fewest_runs: usize,
    /// This lists the purposes of the requests that gave a new agent a history.
    pub rebuilds: Vec<String>,
    pub sent_bytes: u64,
    /// A gateway that kept no agent would send this much.
    pub bytes_without_agents: u64,
}

struct Day<'a> {
    client: Client,
    sandbox: &'a Sandbox,
    gateway: &'a Gateway,
    terminal: Terminal<'a>,
    turns: usize,
}

pub async fn play(client: Client) -> Bill {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with_real_clients();
    let project = sandbox.path("project");
    sandbox.write("project/note.txt", "old words\n");
    let quiet = sandbox.read("home/.codex/config.toml").replace("approval_policy = \"never\"", "");
    sandbox.write("home/.codex/config.toml", format!("{quiet}\n[projects.{project:?}]\ntrust_level = 'trusted'\n"));
    let trusted = json!({project.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    sandbox.write("home/.claude.json", json!({"hasCompletedOnboarding": true, "projects": trusted}).to_string());
    let allowed = ["Edit", "Bash(sh wait.sh:*)", "Bash(cat:*)"];
    sandbox.write("home/.claude/settings.json", json!({"permissions": {"allow": allowed}}).to_string());
    sandbox.write("project/wait.sh", "touch $1.began; until [ -e $1.over ]; do sleep 0.1; done");
    // Codex's request for a title quotes the first message, and must not get the steps that are meant for that.
    sandbox.agent_told_does("must be one JSON value", json!([{"say": r#"{"title": "Tasks"}"#}]));
    let gateway = sandbox.serve().await;

    let terminal = launch(client, &sandbox, &gateway, &[]).await;
    let mut day = Day { client, sandbox: &sandbox, gateway: &gateway, terminal, turns: 0 };
    day.loop_over_tools().await;
    day.type_during_a_tool().await;
    day.approve_a_command_for_good().await;
    day.interrupt_a_tool().await;
    day.use_a_subagent().await;
    day.change_the_model().await;
    day.resume().await;
    day.compact().await;
    day.loop_over_tools().await;
    day.bill().await
}

async fn launch<'a>(client: Client, sandbox: &'a Sandbox, gateway: &Gateway, args: &[&str]) -> Terminal<'a> {
    let name = if client == Client::Codex { "codex" } else { "claude" };
    let mut terminal =
        Terminal::open(sandbox, &[&[BINARY, "--port", &gateway.port().to_string(), name], args].concat());
    terminal.wait_for("for shortcuts").await;
    terminal
}

/// A client ignores keys for a moment after its screen has changed.
async fn settle() {
    tokio::time::sleep(Duration::from_secs(2)).await;
}

fn call(name: &str, args: Value) -> Value {
    json!({"calls": [{"name": name, "args": args}]})
}

impl Day<'_> {
    async fn loop_over_tools(&mut self) {
        let note = self.sandbox.path("project/note.txt");
        let (old, new) = (self.sandbox.read("project/note.txt"), format!("words of turn {}\n", self.turns));
        let patch = format!("*** Begin Patch\n*** Update File: note.txt\n@@\n-{old}+{new}*** End Patch\n");
        let (read, edit) = match self.client {
            Client::Codex => (self.shell("cat note.txt"), call("apply_patch", json!({"input": patch}))),
            Client::ClaudeCode => (
                call("Read", json!({"file_path": note})),
                call("Edit", json!({"file_path": note, "old_string": old, "new_string": new})),
            ),
        };
        let mut steps = vec![json!({"think": "First look."}), json!({"say": "Reading. "}), read, edit];
        steps.extend(vec![self.shell("cat note.txt"); 8]);
        self.begin_turn(steps).await;
        self.end_turn().await;
        assert_eq!(self.sandbox.read("project/note.txt"), new);
    }

    async fn type_during_a_tool(&mut self) {
        self.begin_turn(vec![self.shell("sh wait.sh typing")]).await;
        self.sandbox.until_exists("project/typing.began").await;
        self.enter("Mind the tests too").await;
        self.sandbox.write("project/typing.over", "");
        self.end_turn().await;
    }

    async fn approve_a_command_for_good(&mut self) {
        let (step, question, key) = match self.client {
            Client::Codex => {
                let rights = "require_escalated";
                let args = json!({"cmd": "touch approved", "sandbox_permissions": rights, "justification": "May I?", "prefix_rule": ["touch"]});
                (call("exec_command", args), "May I?", "p")
            }
            Client::ClaudeCode => (self.shell("touch approved"), "to proceed", "2"),
        };
        self.begin_turn(vec![step]).await;
        self.terminal.wait_for(question).await;
        settle().await;
        self.terminal.press(key).await;
        self.end_turn().await;
    }

    /// The next message goes to the run that is waiting for the tool, so it needs none of its own.
    async fn interrupt_a_tool(&mut self) {
        self.begin_turn(vec![self.shell("sh wait.sh interrupt")]).await;
        self.sandbox.until_exists("project/interrupt.began").await;
        self.terminal.press(ESCAPE).await;
        settle().await;
        self.sandbox.write("project/interrupt.over", "");
        self.enter("Leave that").await;
        self.end_turn().await;
    }

    /// The sub-agent finishes while the main agent's tool runs.
    async fn use_a_subagent(&mut self) {
        let task = "Count the notes";
        let spawn = match self.client {
            Client::Codex => call("spawn_agent", json!({"message": task})),
            Client::ClaudeCode => call("Agent", json!({"description": "Count", "prompt": task})),
        };
        self.sandbox.agent_told_does(task, json!([self.shell("cat note.txt"), {"say": "There is one."}]));
        self.begin_turn(vec![spawn, self.shell("sh wait.sh subagent")]).await;
        self.until_runs_for("subagent", 2).await;
        settle().await;
        self.sandbox.write("project/subagent.over", "");
        self.end_turn().await;
    }

    async fn change_the_model(&mut self) {
        if self.client == Client::Codex {
            self.enter("/model").await;
            settle().await;
            self.terminal.press("\x1b[B").await;
        } else {
            self.enter("/model composer-2.5").await;
            settle().await;
        }
        self.enter("").await;
        self.begin_turn(Vec::new()).await;
        self.end_turn().await;
        assert_ne!(self.gateway.runs().await[0]["model"], "grok-4.6");
    }

    async fn resume(&mut self) {
        self.enter("/exit").await;
        settle().await;
        let args: &[&str] = if self.client == Client::Codex { &["resume", "--last"] } else { &["--continue"] };
        self.terminal = launch(self.client, self.sandbox, self.gateway, args).await;
        self.begin_turn(Vec::new()).await;
        self.end_turn().await;
    }

    async fn compact(&mut self) {
        self.sandbox.agent_does(json!([{"say": "<summary>We edited the note, and counted it.</summary>"}]));
        self.enter("/compact").await;
        self.until_runs_for("compaction", 1).await;
        settle().await;
    }

    async fn bill(self) -> Bill {
        let runs = self.gateway.runs().await;
        let count = |purpose: &str| runs.iter().filter(|run| run["purpose"] == purpose).count();
        let rebuilt = runs.iter().rev().filter(|run| run["continuation"].as_str().unwrap().starts_with("rebuilt"));
        let context_bytes = |run: &Value| 4 * run["context"]["input_tokens"].as_u64().unwrap();
        Bill {
            requests: runs.len(),
            upstream_runs: self.sandbox.prompts_sent().len(),
            fewest_runs: self.turns + count("side") + count("compaction") + 1,
            rebuilds: rebuilt.map(|run| run["purpose"].as_str().unwrap().to_owned()).collect(),
            sent_bytes: runs.iter().map(|run| run["sent_bytes"].as_u64().unwrap()).sum(),
            bytes_without_agents: runs.iter().map(context_bytes).sum(),
        }
    }

    fn shell(&self, command: &str) -> Value {
        match self.client {
            Client::Codex => call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            Client::ClaudeCode => call("Bash", json!({"command": command})),
        }
    }

    async fn begin_turn(&mut self, mut steps: Vec<Value>) {
        self.turns += 1;
        steps.push(json!({"say": "That is done."}));
        let message = format!("Do task {}", self.turns);
        self.sandbox.agent_told_does(&message, steps.into());
        self.enter(&message).await;
    }

    /// The screen is no guide, as the clients redraw only the characters that change.
    async fn end_turn(&mut self) {
        let ends_turn =
            |run: &&Value| run["purpose"] == "turn" && run["status"] == "completed" && run["tool_calls"] == json!([]);
        let has_ended = async || self.gateway.runs().await.iter().filter(ends_turn).count() >= self.turns;
        eventually(&format!("the end of turn {}", self.turns), has_ended).await;
        settle().await;
    }

    /// Both clients take a line break that comes right after text for part of a paste.
    async fn enter(&mut self, line: &str) {
        for keys in [line, "\r"] {
            self.terminal.press(keys).await;
            tokio::time::sleep(Duration::from_millis(800)).await;
        }
    }

    async fn until_runs_for(&self, purpose: &str, count: usize) {
        let is_done = |run: &&Value| run["purpose"] == purpose && run["status"] == "completed";
        eventually(purpose, async || self.gateway.runs().await.iter().filter(is_done).count() >= count).await;
    }
}
