//! The MCP server: tools over standard input and output, for handing work to Cursor.

pub mod input;
pub mod job_replies;
mod jobs;
mod reply;
mod session_replies;
mod sessions;
mod tool;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, DiscoverRequestMethod, DiscoverResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

pub use reply::Reply;

use crate::config::ToolSet;
use crate::relay::Relay;
use crate::types::failure::{Code, Result};
use crate::types::origin::Origin;
use tool::{Call, Effect, Tool};

const MAX_WAITERS: usize = 8;
/// Under the newer protocol Claude Code rejects what rmcp sends, so hosts are steered to these.
const PROTOCOLS: [ProtocolVersion; 4] = [
    ProtocolVersion::V_2024_11_05,
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_11_25,
];

pub struct Server {
    /// A server whose set-up is broken still lists its tools, so that a call can name the fix.
    relay: Result<Arc<Relay>>,
    tools: Vec<Tool>,
    instructions: String,
    max_wait: Duration,
    waiters: Arc<Semaphore>,
}

impl Server {
    pub fn new(relay: Result<Arc<Relay>>, set: ToolSet, max_wait: Duration) -> Self {
        let (mut tools, mut instructions) = (Vec::new(), Vec::new());
        if set != ToolSet::Session {
            tools.extend(jobs::tools());
            instructions.push(include_str!("worker.md"));
        }
        if set != ToolSet::Worker {
            tools.extend(sessions::tools());
            instructions.push(include_str!("session.md"));
        }
        if set == ToolSet::All {
            tools.retain(|tool| tool.name() != "cursor_cancel");
            tools.push(Tool::new(
                "cursor_cancel",
                Effect::Harmless,
                "Stop a job (job_id), or a session's turn (session_id and turn_id). Reports what had changed.",
                cancel_either,
            ));
        }
        Self {
            relay,
            tools,
            instructions: instructions.join("\n"),
            max_wait,
            waiters: Arc::new(Semaphore::new(MAX_WAITERS)),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
            .with_instructions(&self.instructions)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        PROTOCOLS.to_vec().into()
    }

    /// This answer makes Codex and Claude Code go straight on to `initialize`.
    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        Err(ErrorData::method_not_found::<DiscoverRequestMethod>())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(Tool::definition).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        host: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params("There is no such tool. Is the server started with the right --tools?", None);
        let tool = self.tools.iter().find(|tool| tool.name() == request.name).ok_or_else(unknown)?;
        let (result, redactor) = match self.relay.clone() {
            Ok(relay) => {
                let redactor = relay.redactor.clone();
                if let Some(hello) = host.peer.peer_info() {
                    // Codex is one client, whether it sends requests or calls tools.
                    relay.runs.set_host(hello.client_info.name.trim_end_matches("-mcp-client"));
                }
                let arguments = request.arguments.unwrap_or_default();
                let [project, model] = ["cwd", "model"].map(|name| Some(arguments.get(name)?.as_str()?.to_owned()));
                let call = Call {
                    relay: relay.clone(),
                    host,
                    deadline: tokio::time::Instant::now() + self.max_wait,
                    waiters: self.waiters.clone(),
                };
                let result = tool.call(call, arguments).await;
                if let (Effect::Acts, Err(failure)) = (tool.effect, &result) {
                    let origin = Origin { protocol: None, client: Some(relay.runs.delegating_client()), project };
                    relay.runs.record_refusal(origin, model.as_deref(), failure).await;
                }
                (result, redactor)
            }
            Err(failure) => (Err(failure), Default::default()),
        };
        Ok(CallToolResponse::Complete(reply::to_result(result, &redactor)))
    }
}

#[derive(Deserialize, JsonSchema)]
struct EitherId {
    job_id: Option<String>,
    session_id: Option<String>,
    turn_id: Option<String>,
}

async fn cancel_either(call: Call, ids: EitherId) -> Result<reply::Reply> {
    match ids {
        EitherId { job_id: Some(job_id), session_id: None, turn_id: None } => {
            jobs::cancel(call, jobs::JobId { job_id }).await
        }
        EitherId { job_id: None, session_id: Some(session_id), turn_id: Some(turn_id) } => {
            sessions::cancel(call, sessions::TurnId { session_id, turn_id }).await
        }
        _ => Err(Code::InvalidArgs.because("Give either `job_id`, or `session_id` with `turn_id`.")),
    }
}
