//! A run on a repository, which outlasts our processes and is never deleted.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio::time::sleep;

use super::wire::{self, Repository};
use super::{ApiError, Cloud, READ_TIMEOUT, WRITE_TIMEOUT};
use crate::cursor::Prompt;
use crate::model::Model;
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::util::awake;

const RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const MAX_TRIES: u32 = 3;

pub struct JobRun {
    pub agent_id: String,
    pub model: Model,
    pub text: String,
    pub start: Start,
}

/// `after` is the agent's latest run before ours.
pub enum Start {
    /// This can be repeated, as the agent's id is ours.
    Create(Repository),
    FollowUp {
        after: String,
    },
    /// An earlier process may have sent the follow-up. Cursor would run it again, so it is only looked for.
    AwaitFollowUp {
        after: String,
    },
    Attach {
        run_id: String,
    },
}

#[derive(Default)]
pub struct Ending {
    pub branch: Option<String>,
    pub pull_request_url: Option<String>,
    pub usage: Option<Usage>,
    /// The run could not be cancelled, or its agent not archived.
    pub problem: Option<Failure>,
}

impl Cloud {
    /// Reports the run until it ends or `events` is closed. That does not cancel it: [`Self::end_job`] does.
    pub async fn run_job(&self, run: JobRun, events: Sender<Event>) {
        let prompt_bytes = run.text.len();
        let agent_id = run.agent_id.clone();
        let outcome = async {
            let run_id = self.start_job(run, &events).await?;
            events.send(Event::Started { cursor_run_id: run_id.clone() }).await.ok();
            tokio::select! {
                () = events.closed() => Err(Code::Cancelled.because("Nobody is following it.")),
                outcome = self.follow_for_ever(&agent_id, &run_id, prompt_bytes, &events) => outcome.map_err(lost_track),
            }
        };
        events.send(Event::Ended(outcome.await.unwrap_or_else(Outcome::Failed))).await.ok();
    }

    async fn start_job(
        &self,
        JobRun { agent_id, model, text, start }: JobRun,
        events: &Sender<Event>,
    ) -> Result<String> {
        let after = match start {
            Start::Attach { run_id } => return Ok(run_id),
            Start::Create(repository) => {
                let created = self.create(&agent_id, &model, Prompt::new(text, ""), Some(&repository), events).await;
                return created.map_err(|(failure, _)| failure);
            }
            Start::FollowUp { after } => {
                let path = ["agents", &agent_id, "unarchive"];
                with_retries(|| self.write(Method::POST, &path)).await.map_err(|error| error.failure())?;
                match self.send_follow_up(&agent_id, &model, &text).await {
                    Ok(run_id) => return Ok(run_id),
                    Err(error) if error.may_have_taken_effect() => after,
                    Err(error) => return Err(error.failure()),
                }
            }
            Start::AwaitFollowUp { after } => after,
        };
        let lost = || Code::RunFailed.because("Cursor did not confirm the follow-up, and shows no run for it.");
        self.find_run_after(&agent_id, Some(&after)).await.ok_or_else(lost)
    }

    async fn send_follow_up(&self, agent_id: &str, model: &Model, text: &str) -> Result<String, ApiError> {
        let request = self.request(Method::POST, &["agents", agent_id, "runs"]).await?.timeout(WRITE_TIMEOUT);
        let reply: Value =
            self.decode(self.send(request.json(&json!({"prompt": {"text": text}, "model": model}))).await?).await?;
        let run_id = reply["run"]["id"].as_str().or(reply["id"].as_str());
        run_id.map(str::to_owned).ok_or_else(|| ApiError::unclear("its reply names no run".to_owned()))
    }

    /// Waits for a run whose start was not confirmed, for as long as that request could still take effect.
    pub async fn find_run_after(&self, agent_id: &str, earlier_run: Option<&str>) -> Option<String> {
        let found = async {
            loop {
                match self.latest_run(agent_id).await {
                    Ok(run_id) if Some(run_id.as_str()) != earlier_run => return run_id,
                    _ => sleep(RETRY_DELAY).await,
                }
            }
        };
        awake::timeout(WRITE_TIMEOUT, found).await
    }

    /// Cancels the run if it may be going, reads what it pushed and cost, and archives its agent.
    pub async fn end_job(&self, agent_id: &str, run_id: &str, may_be_running: bool) -> Ending {
        let mut problem = None;
        let mut delay = RETRY_DELAY;
        // The run is billed until Cursor has the cancel, so an outage is sat out.
        while may_be_running && let Err(error) = self.cancel(agent_id, run_id).await {
            let Some(pause) = error.retry_delay(delay) else {
                problem = Some(error.failure());
                break;
            };
            sleep(pause).await;
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
        let path = ["agents", agent_id, "runs", run_id];
        let run: Value = with_retries(|| self.read(&path)).await.unwrap_or_default();
        let pushed = |field: &str| run["git"]["branches"][0][field].as_str().map(|text| self.redactor.clean(text));
        let usage = with_retries(|| self.usage_of_run(agent_id, run_id)).await.ok().flatten();
        let archived = with_retries(|| self.archive(agent_id)).await;
        Ending {
            branch: pushed("branch"),
            pull_request_url: pushed("prUrl").filter(|url| url.starts_with("https://")),
            usage,
            problem: problem.or_else(|| archived.err().map(|error| error.failure())),
        }
    }

    async fn usage_of_run(&self, agent_id: &str, run_id: &str) -> Result<Option<Usage>, ApiError> {
        let request = self.request(Method::GET, &["agents", agent_id, "usage"]).await?.query(&[("runId", run_id)]);
        Ok(self.decode::<wire::AgentUsage>(self.send(request.timeout(READ_TIMEOUT)).await?).await?.billed())
    }
}

/// Whatever the cause, the run may still be going, and this code says so.
fn lost_track(cause: Failure) -> Failure {
    Code::CursorError.because(format!("The run could no longer be followed. {cause}"))
}

async fn with_retries<T, Call: Future<Output = Result<T, ApiError>>>(call: impl Fn() -> Call) -> Result<T, ApiError> {
    for _ in 1..MAX_TRIES {
        let result = call().await;
        match result.as_ref().err().and_then(|error| error.retry_delay(RETRY_DELAY)) {
            Some(delay) => sleep(delay.min(MAX_RETRY_DELAY)).await,
            None => return result,
        }
    }
    call().await
}
