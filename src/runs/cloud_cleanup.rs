//! What follows a cloud run: stop it, read its usage, archive its agent, delete it.
//!
//! The agent's row goes last, so that whatever is cut short here is done again after a restart.

use std::time::Duration;

use tokio::time::sleep;

use super::{Runs, Slot};
use crate::cursor::cloud::{AgentState, ApiError, Cloud};
use crate::store::Agent;
use crate::types::event::Usage;
use crate::util::clock;

/// A create whose reply never came can still bear fruit for this long.
const CREATE_WINDOW: Duration = Duration::from_secs(8 * 60);
/// Seconds between looks at usage that lags.
const USAGE_PAUSES: [u64; 10] = [1, 1, 2, 3, 5, 8, 10, 10, 10, 10];
/// This many looks come before archiving. A run that did not complete gets no more: it may have no usage.
const EARLY_LOOKS: usize = 3;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5 * 60);

enum Interruption {
    /// Cursor has no such agent.
    Gone,
    /// This process is stopping, or cannot record.
    Postponed,
    Refused(ApiError),
}

struct Cleanup<'a> {
    runs: &'a Runs,
    cloud: &'a Cloud,
    agent: &'a Agent,
}

impl Runs {
    /// `slot` is held until the run has certainly been told to stop.
    pub async fn dispose_of_cloud_agent(&self, agent: Agent, state: AgentState, slot: Option<Slot>) {
        let Ok(cloud) = self.cursor.cloud() else { return };
        let cleanup = Cleanup { runs: self, cloud, agent: &agent };
        let problem = match cleanup.run(state, slot).await {
            Ok(()) | Err(Interruption::Gone) => {
                match self.store.write(|transaction| transaction.forget_agent(&agent.id)).await {
                    Ok(()) => return,
                    Err(failure) => failure.to_string(),
                }
            }
            Err(Interruption::Postponed) => return,
            Err(Interruption::Refused(error)) => error.to_string(),
        };
        tracing::warn!("cannot clean up the cloud agent {}; the next start tries again: {problem}", agent.id);
    }
}

impl Cleanup<'_> {
    async fn run(&self, state: AgentState, slot: Option<Slot>) -> Result<(), Interruption> {
        let (completed, mut usage) = match state {
            AgentState::Nothing => return Ok(()),
            AgentState::Unknown => {
                drop(slot);
                (!self.cancel(&self.find_run().await?).await?, None)
            }
            AgentState::Running { run_id } => {
                let _slot = slot;
                (!self.cancel(&run_id).await?, None)
            }
            AgentState::Ended { completed, usage } => {
                drop(slot);
                (completed, usage)
            }
        };

        let (early, late) = USAGE_PAUSES.split_at(EARLY_LOOKS);
        let is_settled = self.settle_usage(&mut usage, early).await?;
        // An agent counts against the account's cap until it is archived.
        match self.persist(|| self.cloud.archive(&self.agent.id)).await {
            Ok(()) | Err(Interruption::Refused(_)) => {}
            Err(halt) => return Err(halt),
        }
        if completed && !is_settled && usage.is_none() {
            self.settle_usage(&mut usage, late).await?;
            if usage.is_none() && self.runs.closing.is_cancelled() {
                return Err(Interruption::Postponed);
            }
        }
        self.persist(|| self.cloud.delete(&self.agent.id)).await
    }

    async fn find_run(&self) -> Result<String, Interruption> {
        loop {
            let age = clock::since(self.agent.created_at);
            match self.persist(|| self.cloud.latest_run(&self.agent.id)).await {
                Err(Interruption::Gone) if age < CREATE_WINDOW => {
                    self.pause((age / 4).max(Duration::from_secs(1))).await?
                }
                found => return found,
            }
        }
    }

    /// Whether the run was still going. If Cursor refuses, deleting the agent is the other way to stop it.
    async fn cancel(&self, run_id: &str) -> Result<bool, Interruption> {
        match self.persist(|| self.cloud.cancel(&self.agent.id, run_id)).await {
            Err(Interruption::Refused(_) | Interruption::Gone) => Ok(false),
            cancelled => cancelled,
        }
    }

    /// Records what Cursor reports. `false` if more may yet come.
    async fn settle_usage(&self, usage: &mut Option<Usage>, pauses: &[u64]) -> Result<bool, Interruption> {
        let has_cost = |usage: &Option<Usage>| usage.is_some_and(|usage| usage.cost_cents.is_some());
        for pause in pauses {
            if has_cost(usage) {
                return Ok(true);
            }
            // The cost can lag behind the tokens, but may also never come: it gets one more look.
            let is_last_look = self.pause(Duration::from_secs(*pause)).await.is_err() || usage.is_some();
            match self.persist(|| self.cloud.usage(&self.agent.id)).await {
                Ok(Some(billed)) if *usage != Some(billed) => {
                    let recorded = self
                        .runs
                        .store
                        .write(|transaction| transaction.bill(&self.agent.upstream_run_id, &billed))
                        .await;
                    recorded.map_err(|_| Interruption::Postponed)?;
                    *usage = Some(billed);
                }
                Ok(_) => {}
                Err(Interruption::Refused(_) | Interruption::Gone) => return Ok(true),
                Err(halt) => return Err(halt),
            }
            if is_last_look {
                break;
            }
        }
        Ok(has_cost(usage))
    }

    /// Repeats a call for as long as its errors are of the passing kind.
    async fn persist<T, Call>(&self, call: impl Fn() -> Call) -> Result<T, Interruption>
    where
        Call: Future<Output = Result<T, ApiError>>,
    {
        let mut backoff = Duration::from_millis(500);
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(error) if error.is_not_found() => return Err(Interruption::Gone),
                Err(error) => self.pause(error.retry_delay(backoff).ok_or(Interruption::Refused(error))?).await?,
            }
            backoff = (backoff * 2).min(MAX_RETRY_DELAY);
        }
    }

    async fn pause(&self, length: Duration) -> Result<(), Interruption> {
        self.runs.closing.run_until_cancelled(sleep(length)).await.ok_or(Interruption::Postponed)
    }
}
