//! Cursor's Cloud Agents API: REST, and server-sent events for a run's output.

mod catalogue;
mod create;
mod error;
mod follow;
mod job;
mod position;
mod sse;
mod tool_calls;
mod wire;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;
use uuid::Uuid;

pub use error::ApiError;
pub use job::{JobRun, Start};
pub use wire::{Identity, Repository};

use super::Prompt;
use crate::model::{Catalogue, Model};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Result, describe};
use crate::util::redact::Redactor;
use crate::util::{json, trace};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// Creating and deleting have each been seen to take most of a minute.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a finished answer waits for its token counts. An estimate stands in after that.
const USAGE_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;

pub struct Cloud {
    base_url: Url,
    key: SecretString,
    redactor: Redactor,
    /// The client is built on first use, since reading the system's certificates would delay start-up.
    http: OnceCell<reqwest::Client>,
}

/// How a run has left its agent, which the caller has to clean up.
#[derive(Debug, Clone, PartialEq)]
pub enum AgentState {
    /// The agent was certainly never created.
    Nothing,
    /// The agent may exist, or may yet appear.
    Unknown,
    Running {
        run_id: String,
    },
    Ended {
        completed: bool,
        usage: Option<Usage>,
    },
}

impl Cloud {
    pub fn new(base_url: Url, key: SecretString, redactor: Redactor) -> Self {
        Self { base_url, key, redactor, http: OnceCell::new() }
    }

    /// We name the agent ourselves, which makes a repeated create harmless.
    pub fn new_agent_id() -> String {
        format!("bc-{}", Uuid::new_v4())
    }

    pub async fn identity(&self) -> Result<Identity> {
        self.read_with_retry(&["me"]).await
    }

    pub async fn catalogue(&self) -> Result<Catalogue> {
        self.read_with_retry::<catalogue::Catalogue>(&["models"]).await.map(Into::into)
    }

    /// Creates an agent and reports its one run, until that ends or `events` is closed.
    pub async fn run(&self, agent_id: &str, model: &Model, prompt: Prompt, events: Sender<Event>) -> AgentState {
        if events.is_closed() {
            return AgentState::Nothing;
        }
        let prompt_bytes = prompt.text.len();
        let run_id = match self.create(agent_id, model, prompt, None, &events).await {
            Ok(run_id) => run_id,
            Err((failure, state)) => {
                events.send(Event::Ended(Outcome::Failed(failure))).await.ok();
                return state;
            }
        };
        events.send(Event::Started { cursor_run_id: run_id.clone() }).await.ok();
        let followed = tokio::select! {
            biased;
            () = events.closed() => return AgentState::Running { run_id },
            followed = self.follow(agent_id, &run_id, prompt_bytes, &events) => followed,
        };
        let (outcome, state) = match followed {
            Ok(Outcome::Completed) => {
                let usage = tokio::time::timeout(USAGE_TIMEOUT, self.usage(agent_id)).await;
                let usage = usage.ok().and_then(Result::ok).flatten();
                if let Some(usage) = usage {
                    events.send(Event::Usage(usage)).await.ok();
                }
                (Outcome::Completed, AgentState::Ended { completed: true, usage })
            }
            Ok(outcome) => (outcome, AgentState::Ended { completed: false, usage: None }),
            Err(failure) => (Outcome::Failed(failure), AgentState::Running { run_id }),
        };
        events.send(Event::Ended(outcome)).await.ok();
        state
    }

    pub async fn latest_run(&self, agent_id: &str) -> Result<String, ApiError> {
        let agent: wire::Agent = self.read(&["agents", agent_id]).await?;
        agent.latest_run_id.ok_or_else(|| ApiError::unclear("the agent has no run yet".to_owned()))
    }

    /// Whether the run was still going.
    pub async fn cancel(&self, agent_id: &str, run_id: &str) -> Result<bool, ApiError> {
        match self.write(Method::POST, &["agents", agent_id, "runs", run_id, "cancel"]).await {
            Ok(()) => Ok(true),
            Err(error) if error.is("run_not_cancellable") || error.is("agent_archived") => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// `None` while Cursor has recorded nothing.
    pub async fn usage(&self, agent_id: &str) -> Result<Option<Usage>, ApiError> {
        Ok(self.read::<wire::AgentUsage>(&["agents", agent_id, "usage"]).await?.billed())
    }

    pub async fn archive(&self, agent_id: &str) -> Result<(), ApiError> {
        self.write(Method::POST, &["agents", agent_id, "archive"]).await
    }

    pub async fn delete(&self, agent_id: &str) -> Result<(), ApiError> {
        self.write(Method::DELETE, &["agents", agent_id]).await
    }

    /// A read that someone is waiting for: tried again once, if that is quick.
    async fn read_with_retry<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let mut result = self.read(path).await;
        if let Err(error) = &result
            && let Some(wait) = error.retry_delay(Duration::from_millis(300)).filter(|wait| wait.as_secs() <= 3)
        {
            tokio::time::sleep(wait).await;
            result = self.read(path).await;
        }
        result.map_err(|error| error.failure())
    }

    async fn read<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, ApiError> {
        let response = self.send(self.request(Method::GET, path).await?.timeout(READ_TIMEOUT)).await?;
        self.decode(response).await
    }

    async fn write(&self, method: Method, path: &[&str]) -> Result<(), ApiError> {
        // Some front ends refuse a POST that does not state its length.
        let request = self.request(method, path).await?.header("content-length", 0);
        let response = self.send(request.timeout(WRITE_TIMEOUT)).await?;
        // An unread body would cost the connection.
        body(response).await.map(drop)
    }

    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, ApiError> {
        let mut url = self.base_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        let http = self.http.get_or_try_init(|| http_client(self.base_url.scheme() == "https")).await?;
        Ok(http.request(method, url).bearer_auth(self.key.expose_secret()))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        let (http, request) = request.build_split();
        let request = request?;
        let sent = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        trace::record("cloud", &format!("{} {}", request.method(), request.url().path()), sent);
        let response = http.execute(request).await.map_err(ApiError::from);
        let response = response.inspect_err(|error| trace::record_json("cloud", "no reply", &error.failure()))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status(), response.headers().clone());
        let body = body(response).await.unwrap_or_default();
        Err(ApiError::from_reply(status, &headers, &self.redactor.clean(String::from_utf8_lossy(&body))))
    }

    async fn decode<T: DeserializeOwned>(&self, response: Response) -> Result<T, ApiError> {
        json::parse(body(response).await?)
            .map_err(|error| ApiError::unclear(self.redactor.clean(format!("unreadable reply: {error}"))))
    }
}

async fn http_client(needs_tls: bool) -> Result<reqwest::Client, ApiError> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("cursor-relay/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    // Plain HTTP is a server on this machine: no proxy must see the key, and no certificates are needed.
    let builder = if needs_tls { builder } else { builder.no_proxy().tls_certs_only([]) };
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    Ok(built.map_err(|error| ApiError::unclear(describe(error)))??)
}

async fn body(mut response: Response) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_REPLY_BYTES {
            return Err(ApiError::unclear("the reply is larger than 32 MB".to_owned()));
        }
    }
    trace::record("cloud", &format!("HTTP {} from {}", response.status().as_u16(), response.url().path()), &bytes);
    Ok(bytes)
}
