//! What every process does for the shared history: obey cancels, tidy up after the dead, prune.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Runs, cancelled_by_user};
use crate::cursor::cloud::AgentState;
use crate::store::{Level, RunEvent, Status, Transaction, UnfinishedRun};
use crate::types::failure::{Code, Failure, Result};
use crate::util::clock::{self, Millis};

const CANCEL_POLL: Duration = Duration::from_millis(100);
pub const SWEEP_EVERY: Duration = Duration::from_secs(5);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);

impl Runs {
    /// Returns once dead owners' runs are marked, and keeps at it in the background.
    pub async fn start_upkeep(self: &Arc<Self>) {
        report(self.sweep().await);
        let runs = self.clone();
        self.spawn_until_closed(async move {
            let sweeps = async {
                loop {
                    sleep(SWEEP_EVERY).await;
                    report(runs.sweep().await);
                }
            };
            let prunes = async {
                loop {
                    report(runs.prune().await);
                    sleep(PRUNE_EVERY).await;
                }
            };
            tokio::join!(sweeps, prunes);
        });
    }

    /// Stops our runs from now on, when another process asks for that.
    pub fn start_obeying_cancels(self: &Arc<Self>) {
        let runs = self.clone();
        self.spawn_until_closed(async move {
            loop {
                sleep(CANCEL_POLL).await;
                report(runs.obey_cancels().await);
            }
        });
    }

    /// Returns the delegated runs whose process has died. The sweep leaves those, as they need their evidence first.
    pub async fn orphans(&self) -> Result<Vec<UnfinishedRun>> {
        let mut unfinished = self.store.unfinished_runs().await?;
        unfinished.retain(|run| run.kind.is_delegated() && self.owner.has_outlived(&run.owner));
        Ok(unfinished)
    }

    pub fn prune_soon(self: &Arc<Self>) {
        let runs = self.clone();
        self.spawn_until_closed(async move { report(runs.prune().await) });
    }

    async fn prune(&self) -> Result<()> {
        if let Some(days) = self.store.preferences().await?.retention_days {
            let cutoff = retention_cutoff(days);
            self.store.write(|transaction| transaction.forget_refusals(cutoff)).await?;
            let pruned = self.store.prune(cutoff).await?;
            if pruned > 0 {
                tracing::info!("removed {pruned} runs older than {days} days");
            }
        }
        self.store.prune_bills().await
    }

    async fn obey_cancels(&self) -> Result<()> {
        if self.live.lock().is_empty() {
            return Ok(());
        }
        for run in self.store.unfinished_runs().await?.iter().filter(|run| run.cancel_requested) {
            if let Some(stop) = self.live.lock().get(&run.id) {
                stop.request(cancelled_by_user());
            }
        }
        Ok(())
    }

    /// Ends the responses of dead owners, and takes over their cloud agents.
    async fn sweep(self: &Arc<Self>) -> Result<()> {
        let unfinished = self.store.unfinished_runs().await?;
        let agent_owners = self.store.cloud_agent_owners().await?;
        let mut dead: BTreeSet<String> = unfinished.iter().map(|run| run.owner.clone()).collect();
        dead.extend(agent_owners.iter().cloned().chain(self.owner.known()));
        dead.retain(|owner| self.owner.has_outlived(owner));

        let mut transaction = Transaction::default();
        for run in &unfinished {
            if dead.contains(&run.owner) && !run.kind.is_delegated() {
                abandon(&mut transaction, run);
            } else if run.owner == self.owner.id() && !self.live.lock().contains_key(&run.id) {
                let why = Code::StorageFailed.because("The end of this run could not be recorded.");
                transaction.abandon_run(&run.id, &run.owner, Status::Failed, &why);
            }
        }
        if !transaction.is_empty() {
            self.store.commit(transaction).await?;
        }
        for owner in dead {
            if agent_owners.contains(&owner) {
                self.adopt_agents_of(&owner).await?;
            }
            let us = self.owner.clone();
            tokio::task::spawn_blocking(move || us.remove_files_of(&owner)).await.ok();
        }
        Ok(())
    }

    async fn adopt_agents_of(self: &Arc<Self>, dead_owner: &str) -> Result<()> {
        // They wait for a process that can reach Cursor.
        if self.cursor.cloud().is_err() {
            return Ok(());
        }
        for agent in self.store.adopt_cloud_agents(dead_owner, self.owner.id()).await? {
            let runs = self.clone();
            self.spawn(async move { runs.dispose_of_cloud_agent(agent, AgentState::Unknown, None).await });
        }
        Ok(())
    }
}

/// Runs from before this moment are deleted.
pub fn retention_cutoff(days: NonZeroU16) -> Millis {
    clock::now() - i64::from(days.get()) * clock::DAY
}

pub fn interrupted() -> Failure {
    Code::Interrupted.because("The process that owned this run ended before the run did.")
}

fn abandon(transaction: &mut Transaction, run: &UnfinishedRun) {
    let (status, why) = (Status::Interrupted, interrupted());
    transaction.abandon_run(&run.id, &run.owner, status, &why);
    let (run_id, kind) = (run.id.clone(), status.to_string());
    transaction.add_events(vec![RunEvent {
        run_id,
        at: clock::now(),
        level: Level::Error,
        kind,
        message: why.message,
    }]);
}

pub fn report(result: Result<()>) {
    if let Err(failure) = result {
        tracing::warn!("upkeep: {failure}");
    }
}
