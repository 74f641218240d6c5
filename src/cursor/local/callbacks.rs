//! The listener that the bridge calls when a model uses a custom tool. The request stays open
//! until the client has run the tool.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use bytes::Bytes;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::types::content::{Content, Image};
use crate::util::{json, secrets, trace};

const PATH: &str = "/sdk.v1.SdkCustomToolCallbackService/CallCustomTool";
const MAX_CALL_BYTES: usize = 64 * 1024 * 1024;

/// The client's answer to a call.
pub struct ToolOutput {
    pub call_id: String,
    pub content: Vec<Content>,
    pub is_error: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    pub agent_id: String,
    pub tool_call_id: Option<String>,
    pub tool_name: String,
    pub args: serde_json::Map<String, Value>,
}

/// Dropping the sender fails the call.
pub type Callback = (Call, oneshot::Sender<Value>);

pub struct Callbacks {
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

struct Shared {
    token: SecretString,
    runs_by_agent: Mutex<HashMap<String, mpsc::Sender<Callback>>>,
}

impl Callbacks {
    pub async fn listen() -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared { token: secrets::random_token().into(), runs_by_agent: Mutex::default() });
        let router = Router::new()
            .route(PATH, post(hold))
            .layer(DefaultBodyLimit::max(MAX_CALL_BYTES))
            .with_state(shared.clone());
        let server = axum::serve(
            listener.tap_io(|socket| {
                socket.set_nodelay(true).ok();
            }),
            router,
        );
        Ok(Self { url, shared, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) })
    }

    pub fn token(&self) -> &SecretString {
        &self.shared.token
    }

    /// The agent's calls, for as long as the receiver lives.
    pub fn subscribe(&self, agent_id: &str) -> mpsc::Receiver<Callback> {
        let (sender, receiver) = mpsc::channel(64);
        let mut runs = self.shared.runs_by_agent.lock();
        runs.retain(|_, run| !run.is_closed());
        runs.insert(agent_id.to_owned(), sender);
        receiver
    }
}

async fn hold(State(shared): State<Arc<Shared>>, request: Request) -> Result<Json<Value>, StatusCode> {
    if !secrets::is_bearer_of(request.headers(), &shared.token) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let body = Bytes::from_request(request, &()).await.map_err(|rejection| rejection.status())?;
    trace::record("local", "callback", &body);
    let call: Call = json::parse(body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let run = shared.runs_by_agent.lock().get(&call.agent_id).cloned();
    let (reply, result) = oneshot::channel();
    if let Some(run) = run {
        run.send((call, reply)).await.ok();
    } else {
        drop(reply);
    }
    let ended = |_| json!({"content": [{"type": "text", "text": "The run was cancelled."}], "isError": true});
    let reply = json!({"result": result.await.unwrap_or_else(ended)});
    trace::record_json("local", "callback's reply", &reply);
    Ok(Json(reply))
}

impl ToolOutput {
    pub(super) fn result(&self) -> Value {
        let part = |part: &Content| match part {
            Content::Text(text) => json!({"type": "text", "text": text}),
            Content::Image(Image::Inline { mime_type, base64 }) => {
                json!({"type": "image", "data": base64, "mimeType": mime_type})
            }
            Content::Image(Image::Url(url)) => json!({"type": "text", "text": url}),
        };
        let mut result = json!({"content": self.content.iter().map(part).collect::<Vec<_>>()});
        if self.is_error {
            result["isError"] = true.into();
        }
        result
    }
}
