//! Creating an agent exactly once, however the replies get lost.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::{AgentState, ApiError, Cloud, WRITE_TIMEOUT, wire};
use crate::cursor::Prompt;
use crate::model::Model;
use crate::types::event::Event;
use crate::types::failure::{Code, Failure};

const MAX_ATTEMPTS: u32 = 3;
/// The longest that we sit out Cursor's `Retry-After`. A longer one is passed on to the client.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(20);
/// How long a request waits for one of the account's agents to end.
const AGENT_CAP_TIMEOUT: Duration = Duration::from_secs(60);

impl Cloud {
    /// Returns the id of the agent's first run.
    pub(super) async fn create(
        &self,
        agent_id: &str,
        model: &Model,
        prompt: Prompt,
        repository: Option<&wire::Repository>,
        events: &Sender<Event>,
    ) -> Result<String, (Failure, AgentState)> {
        let body = request_body(agent_id, model, prompt, repository).map_err(|error| {
            (Code::InvalidRequest.because(format!("The prompt cannot be sent: {error}")), AgentState::Nothing)
        })?;
        let began = Instant::now();
        let mut unclear: Option<ApiError> = None;
        let (mut attempts, mut waits_at_cap) = (0, 0);
        let refusal = loop {
            // A pending create is never just dropped: it could start a run that nobody stops.
            let error = match tokio::select! {
                created = self.create_or_adopt(agent_id, body.clone()) => created,
                run_id = self.find_once_abandoned(agent_id, events) => Ok(run_id),
            } {
                Ok(run_id) => return Ok(run_id),
                Err(error) => error,
            };
            // The refusal of a repeat may be due to the very agent that the lost attempt made.
            if unclear.is_some()
                && let Ok(run_id) = self.latest_run(agent_id).await
            {
                return Ok(run_id);
            }
            if error.may_have_taken_effect() {
                unclear = Some(error.clone());
            }
            let (backoff, may_retry) = if error.is_agent_cap() {
                waits_at_cap += 1;
                (Duration::from_secs(waits_at_cap.min(5)), began.elapsed() < AGENT_CAP_TIMEOUT)
            } else {
                attempts += 1;
                (Duration::from_millis(250) * attempts, attempts < MAX_ATTEMPTS)
            };
            let Some(pause) = error.retry_delay(backoff).filter(|pause| may_retry && *pause <= MAX_RETRY_DELAY) else {
                break error;
            };
            events.send(Event::Retry(format!("creating the agent: {error}"))).await.ok();
            tokio::select! {
                () = events.closed() => break error,
                () = sleep(pause) => {}
            }
        };
        Err(match unclear {
            // Once a run may have started, the client must not be told that a retry is free.
            Some(unclear) if refusal.failure().code.is_overload() => (unclear.failure(), AgentState::Unknown),
            Some(_) => (refusal.failure(), AgentState::Unknown),
            None => (refusal.failure(), AgentState::Nothing),
        })
    }

    async fn create_or_adopt(&self, agent_id: &str, body: Bytes) -> Result<String, ApiError> {
        let request = self.request(Method::POST, &["agents"]).await?.header("content-type", "application/json");
        match self.send(request.body(body).timeout(WRITE_TIMEOUT)).await {
            Ok(response) => Ok(self.decode::<wire::Created>(response).await?.run.id),
            Err(error) if error.is("agent_id_conflict") => {
                self.latest_run(agent_id).await.map_err(|error| ApiError::unclear(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    /// Cursor can take a minute to answer a create whose agent is already at work. When nobody
    /// wants the answer any more, look for the run, so that it can be cancelled sooner.
    async fn find_once_abandoned(&self, agent_id: &str, events: &Sender<Event>) -> String {
        events.closed().await;
        loop {
            sleep(Duration::from_secs(1)).await;
            if let Ok(run_id) = self.latest_run(agent_id).await {
                return run_id;
            }
        }
    }
}

fn request_body(
    agent_id: &str,
    model: &Model,
    prompt: Prompt,
    repository: Option<&wire::Repository>,
) -> serde_json::Result<Bytes> {
    let prompt = wire::Prompt { text: &prompt.text, images: prompt.images.iter().map(Into::into).collect() };
    let repos = repository.map(|repository| [repository]);
    let opens_pull_request = repository.map(|repository| repository.opens_pull_request);
    serde_json::to_vec(&wire::CreateAgent { agent_id, name: "cursor-relay", prompt, model, repos, opens_pull_request })
        .map(Bytes::from)
}
