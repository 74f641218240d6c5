//! An agent in the bridge: what it may do, and its creation and removal.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::model::Model;
use crate::supervisor::Tag;
use crate::types::event::Usage;
use crate::types::failure::Failure;
use crate::util::awake::{self, Timer};

use super::bridge::Bridge;
use super::connect::CallError;
use super::wire::UsageReply;

const USAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// With these, an outage is known within 26 s.
const REACH_EVERY: Duration = Duration::from_secs(8);
const REACH_AGAIN_AFTER: Duration = Duration::from_secs(4);
const REACH_TIMEOUT: Duration = Duration::from_secs(7);

const READING_TOOLS: &[&str] = &["read", "grep", "glob", "ls", "semSearch", "readLints"];
/// Besides the reading tools, these touch this machine, or start an agent that could.
const ACTING_TOOLS: &[&str] = &[
    "shell",
    "await",
    "writeShellStdin",
    "edit",
    "write",
    "delete",
    "applyAgentDiff",
    "generateImage",
    "generateVideo",
    "writeCanvas",
    "computerUse",
    "recordScreen",
    "task",
    "createAgent",
    "sendToAgent",
];

pub struct AgentOptions {
    pub model: Model,
    pub rights: Rights,
}

pub enum Rights {
    /// No built-in tool and an empty folder: only these tools, which the client carries out.
    ClientTools(Vec<CustomTool>),
    /// Reads and searches. It has no shell.
    Read { cwd: PathBuf },
    /// It also edits, and runs commands. It gets no sub-agents, as those choose their own tools.
    Write { cwd: PathBuf, sandbox: bool },
}

pub struct CustomTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl Rights {
    fn tool_names(&self) -> Vec<&'static str> {
        match self {
            Self::ClientTools(tools) if tools.is_empty() => Vec::new(),
            // Custom tools belong to the MCP family.
            Self::ClientTools(_) => vec!["mcp"],
            Self::Read { .. } => READING_TOOLS.to_vec(),
            Self::Write { .. } => [READING_TOOLS, &["updateTodos", "edit", "delete", "shell", "await"]].concat(),
        }
    }

    /// Only Cursor's server enforces the tool list, so each tool event is checked against it.
    pub(super) fn forbid(&self, tool: &str) -> bool {
        let touches_machine = READING_TOOLS.contains(&tool) || ACTING_TOOLS.contains(&tool);
        let granted_as = match tool {
            "write" => "edit",
            "writeShellStdin" => "shell",
            _ => tool,
        };
        touches_machine && !self.tool_names().contains(&granted_as)
    }
}

/// Dropping an agent for client tools removes it from the bridge. The others are closed, and stay in its store.
pub struct Agent {
    pub(super) id: String,
    pub(super) bridge: Arc<Bridge>,
    pub(super) options: AgentOptions,
    pub(super) is_resumed: bool,
    is_open: AtomicBool,
}

impl Agent {
    pub(super) fn new(bridge: Arc<Bridge>, id: String, is_resumed: bool, options: AgentOptions) -> Self {
        Self { id, bridge, options, is_resumed, is_open: AtomicBool::new(false) }
    }

    pub fn new_id() -> String {
        format!("agent-{}", Uuid::new_v4())
    }

    /// Frees its memory, so that any process can resume it from the store.
    pub async fn close(&self) {
        if self.is_open.swap(false, Ordering::Relaxed) {
            close(&self.bridge, &self.id).await;
        }
    }

    pub fn process_tag(&self) -> &Tag {
        &self.bridge.tag
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether its bridge has died, and its memory with it.
    pub fn is_lost(&self) -> bool {
        self.bridge.lost.is_cancelled()
    }

    /// Returns what Cursor has billed for all of the agent's runs, if it says. The figure can lag behind a run's end.
    pub async fn usage(&self) -> Option<Usage> {
        let request = json!({"agentId": self.id});
        let reply = self.bridge.connect.call_within(USAGE_TIMEOUT, "SdkAgentService/GetUsage", &request).await;
        reply.ok().and_then(|UsageReply { usage }| usage.billed())
    }

    /// Returns once Cursor cannot be reached. The SDK would go on trying in silence for seven minutes, which looks
    /// just like a model that is thinking, so the bridge is asked to fetch something else.
    pub(super) async fn until_cursor_is_unreachable(&self) {
        let request = json!({"options": {"apiKey": self.bridge.key.expose_secret()}});
        let mut failures = 0;
        while failures < 2 {
            Timer::new(if failures == 0 { REACH_EVERY } else { REACH_AGAIN_AFTER }).elapsed().await;
            let reply = awake::timeout(REACH_TIMEOUT, self.bridge.connect.call("SdkCursorService/Me", &request)).await;
            let has_failed = reply.is_none_or(|reply| reply.is_err_and(|error| error.is_network_failure()));
            failures = if has_failed { failures + 1 } else { 0 };
        }
    }

    /// A connection that breaks is often the first sign of a crash. Finding out now keeps the
    /// next attempt from using the same bridge.
    pub(super) async fn failure(&self, error: &CallError) -> Failure {
        if matches!(error, CallError::Broken(_)) && self.bridge.connect.ping().await.is_err() {
            self.bridge.lost.cancel();
        }
        error.failure(&self.bridge.redactor)
    }

    /// The bridge stores none of the restrictions, so a resume has to carry them all again.
    pub(super) async fn open(&self) -> Result<(), CallError> {
        if self.is_open.load(Ordering::Relaxed) {
            return Ok(());
        }
        let declare = |tool: &CustomTool| {
            (tool.name.clone(), json!({"description": tool.description, "inputSchema": tool.schema}))
        };
        // No `settingSources`: they would load the repository's hooks and MCP servers, unapproved.
        let local = match &self.options.rights {
            Rights::ClientTools(tools) => {
                json!({
                    "cwd": [self.bridge.empty_folder.to_string_lossy()],
                    "customTools": tools.iter().map(declare).collect::<Map<_, _>>(),
                })
            }
            Rights::Read { cwd } => json!({"cwd": [cwd.to_string_lossy()]}),
            Rights::Write { cwd, sandbox } => {
                json!({"cwd": [cwd.to_string_lossy()], "sandboxOptions": {"enabled": sandbox}})
            }
        };
        let options = json!({
            "agentId": self.id,
            "apiKey": self.bridge.key.expose_secret(),
            "model": self.options.model,
            "tools": {"names": self.options.rights.tool_names()},
            "local": local,
        });
        let method = if self.is_resumed { "SdkAgentService/ResumeAgent" } else { "SdkAgentService/CreateAgent" };
        self.bridge.connect.call(method, &json!({"agentId": self.id, "options": options})).await?;
        self.is_open.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| *self.is_open.get_mut()) else {
            return;
        };
        let (bridge, id) = (self.bridge.clone(), std::mem::take(&mut self.id));
        let is_throwaway = matches!(self.options.rights, Rights::ClientTools(_));
        // The task ends with the bridge at the latest, whose folder is then wiped whole.
        runtime.spawn(bridge.lost.clone().run_until_cancelled_owned(async move {
            close(&bridge, &id).await;
            if is_throwaway {
                delete(&bridge, &id, &bridge.empty_folder).await;
            }
        }));
    }
}

async fn close(bridge: &Bridge, id: &str) {
    bridge.connect.call("SdkAgentService/CloseAgent", &json!({"agentId": id})).await.ok();
}

pub(super) async fn delete(bridge: &Bridge, id: &str, cwd: &Path) {
    let request = json!({"agentId": id, "options": {"cwd": cwd.to_string_lossy()}});
    bridge.connect.call("SdkAgentService/DeleteAgent", &request).await.ok();
    if let (Some(home), id) = (bridge.private_home.clone().or_else(std::env::home_dir), id.to_owned()) {
        tokio::task::spawn_blocking(move || remove_transcripts(&home, &id)).await.ok();
    }
}

/// Transcripts and notes lie beside the store, named after the agent.
fn remove_transcripts(home: &Path, agent_id: &str) {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for project in entries(&home.join(".cursor").join("projects")) {
        let files = ["agent-transcripts", "agent-notes"].into_iter().flat_map(|folder| entries(&project.join(folder)));
        for path in files.filter(|path| path.file_stem().is_some_and(|stem| stem == agent_id)) {
            std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path)).ok();
        }
    }
}
