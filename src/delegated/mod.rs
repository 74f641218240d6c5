//! What a job and a session's turn have in common: both are runs that work on the user's files.

mod conclusion;
mod pace;
pub mod project;
mod record;
mod recorder;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use conclusion::settle;
pub use record::Record;
pub use watcher::{LiveState, Watcher};

use crate::config::Home;
use crate::runs::{self, Runs, SWEEP_EVERY};
use crate::store::{Kind, Progress, Store};
use crate::types::failure::Result;
use crate::types::question::Question;
use crate::util::redact::Redactor;

/// An agent gets this long to stop. Then its process is ended.
const STOP_TIMEOUT: Duration = Duration::from_secs(8);
/// A run of another process is looked at this often.
const POLL: Duration = Duration::from_millis(25);

/// Reads, waits for and cancels the delegated runs of any process.
pub struct DelegatedRuns {
    home: Home,
    store: Store,
    runs: Arc<Runs>,
    redactor: Redactor,
    /// These runs of this process have not ended.
    active: Mutex<HashMap<String, watch::Receiver<LiveState>>>,
}

impl DelegatedRuns {
    /// From now on it also finishes the runs of processes that die.
    pub fn start(home: Home, store: Store, runs: Arc<Runs>, redactor: Redactor) -> Arc<Self> {
        let this = Arc::new(Self { home, store, runs, redactor, active: Mutex::default() });
        let recovering = this.clone();
        this.runs.spawn_until_closed(async move {
            loop {
                sleep(SWEEP_EVERY).await;
                runs::report(recovering.recover().await);
            }
        });
        this
    }

    /// `kind` is what the caller expects the id to be.
    pub async fn record(&self, id: &str, kind: Kind) -> Result<Arc<Record>> {
        Record::read(&self.store, id, kind).await.map(Arc::new)
    }

    /// Says how far a turn of this process, or a job of any process, has come.
    pub async fn progress(&self, id: &str) -> Progress {
        let ours = self.active.lock().get(id).map(|state| state.borrow().progress(&self.redactor));
        match ours {
            Some(progress) => progress,
            None => {
                let found = self.store.run(id).await.ok().flatten();
                found.and_then(|found| found.run.details.job()?.progress.clone()).unwrap_or_default()
            }
        }
    }

    /// Returns `None` for a run that has ended, or is another process's.
    pub fn pending(&self, id: &str) -> Option<Vec<Question>> {
        Some(self.active.lock().get(id)?.borrow().pending.clone())
    }

    /// Returns when the run has ended or needs an answer, or else after `max_wait`.
    pub async fn wait(&self, id: &str, max_wait: Duration) {
        let ours = self.active.lock().get(id).cloned();
        let settled = async {
            match ours {
                Some(mut state) => {
                    // An error means that the run has ended.
                    state.wait_for(|state| !state.pending.is_empty()).await.ok();
                }
                None => self.runs.until_ended(id, POLL).await,
            }
        };
        timeout(max_wait, settled).await.ok();
    }

    /// Returns once the run has stopped and its changes are known.
    pub async fn cancel(&self, id: &str, kind: Kind) -> Result<Arc<Record>> {
        self.record(id, kind).await?;
        self.runs.cancel(id, STOP_TIMEOUT * 2).await?;
        self.record(id, kind).await
    }
}
