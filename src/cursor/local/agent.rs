//! An agent in the bridge: what it may do, and its creation and removal.

use std::path::Path;
use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use tokio::sync::{OnceCell, mpsc};
use uuid::Uuid;

use super::ToolOutput;
use super::bridge::Bridge;
use super::connect::CallError;
use crate::cursor::Prompt;
use crate::event::{Event, Outcome};
use crate::model::Model;

/// The tool events that touch this machine, or start an agent that could.
const MACHINE_TOOLS: [&str; 15] = [
    "shell",
    "await",
    "edit",
    "write",
    "delete",
    "applyAgentDiff",
    "read",
    "grep",
    "glob",
    "ls",
    "semSearch",
    "readLints",
    "task",
    "computerUse",
    "recordScreen",
];

pub struct AgentOptions {
    pub model: Model,
    pub rights: Rights,
}

pub enum Rights {
    /// No built-in tool and an empty folder: only these tools, which the client carries out.
    ClientTools(Vec<CustomTool>),
}

pub struct CustomTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl Rights {
    fn tool_names(&self) -> &'static [&'static str] {
        match self {
            Self::ClientTools(tools) if tools.is_empty() => &[],
            // Custom tools belong to the MCP family.
            Self::ClientTools(_) => &["mcp"],
        }
    }

    /// Only Cursor's server enforces the tool list, so each tool event is checked against it.
    pub(super) fn forbid(&self, tool: &str) -> bool {
        MACHINE_TOOLS.contains(&tool) && !self.tool_names().contains(&tool)
    }
}

/// Dropping it removes it from the bridge.
pub struct Agent {
    pub(super) id: String,
    pub(super) bridge: Arc<Bridge>,
    pub(super) options: AgentOptions,
    opened: OnceCell<()>,
}

impl Agent {
    pub(super) fn new(bridge: Arc<Bridge>, options: AgentOptions) -> Self {
        Self { id: format!("agent-{}", Uuid::new_v4()), bridge, options, opened: OnceCell::new() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its bridge has died, and its memory with it.
    pub fn is_lost(&self) -> bool {
        self.bridge.lost.is_cancelled()
    }

    /// Sends one prompt and reports the run, until that ends or `events` is closed.
    /// After [`Event::ToolCalls`] the run waits for `outputs`.
    pub async fn run(&self, prompt: Prompt, events: mpsc::Sender<Event>, outputs: mpsc::Receiver<Vec<ToolOutput>>) {
        let outcome = match self.opened.get_or_try_init(|| self.open()).await {
            Ok(()) if events.is_closed() => return,
            Ok(()) => super::run::run(self, prompt, &events, outputs).await,
            Err(error) => Outcome::Failed(self.failure(&error).await),
        };
        events.send(Event::Ended(outcome)).await.ok();
    }

    /// A connection that breaks is often the first sign of a crash. Finding out now keeps the
    /// next attempt from using the same bridge.
    pub(super) async fn failure(&self, error: &CallError) -> crate::failure::Failure {
        if matches!(error, CallError::Broken(_)) && self.bridge.connect.ping().await.is_err() {
            self.bridge.lost.cancel();
        }
        error.failure(&self.bridge.redactor)
    }

    async fn open(&self) -> Result<(), CallError> {
        self.bridge.connect.call("SdkAgentService/CreateAgent", &json!({"options": self.wire_options()})).await
    }

    /// The bridge stores none of the restrictions, so every opening has to carry them all.
    fn wire_options(&self) -> Value {
        let Rights::ClientTools(tools) = &self.options.rights;
        let declare = |tool: &CustomTool| {
            (tool.name.clone(), json!({"description": tool.description, "inputSchema": tool.schema}))
        };
        json!({
            "agentId": self.id,
            "apiKey": self.bridge.key.expose_secret(),
            "model": self.options.model,
            "tools": {"names": self.options.rights.tool_names()},
            "local": {
                "cwd": [self.bridge.empty_folder.to_string_lossy()],
                "customTools": tools.iter().map(declare).collect::<Map<_, _>>(),
            },
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let (bridge, id) = (self.bridge.clone(), std::mem::take(&mut self.id));
        // The task ends with the bridge at the latest, whose folder is then wiped whole.
        if let (true, Ok(runtime)) = (self.opened.initialized(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(bridge.lost.clone().run_until_cancelled_owned(remove(bridge, id)));
        }
    }
}

async fn remove(bridge: Arc<Bridge>, id: String) {
    bridge.connect.call("SdkAgentService/CloseAgent", &json!({"agentId": id})).await.ok();
    let request = json!({"agentId": id, "options": {"cwd": bridge.empty_folder.to_string_lossy()}});
    bridge.connect.call("SdkAgentService/DeleteAgent", &request).await.ok();
    if let Some(home) = bridge.private_home.clone() {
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
