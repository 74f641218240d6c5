//! What a job and a session's turn have in common: both are runs that work on the user's files.

pub mod project;
mod record;
mod watcher;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

pub use record::Record;
pub use watcher::{Deed, Progress, STOP_TIMEOUT, Watcher};

use crate::config::Home;
use crate::runs::Runs;
use crate::store::{Kind, Run, Store};
use crate::types::failure::Result;
use crate::util::clock::Millis;
use crate::util::redact::Redactor;
use crate::util::text;
use crate::workspace::scope::Scope;

const EXCERPT_BYTES: usize = 512;
/// How often a run of another process is looked at.
const POLL: Duration = Duration::from_millis(100);

/// Reads, waits for and cancels the delegated runs of any process.
pub struct DelegatedRuns {
    home: Home,
    store: Store,
    runs: Arc<Runs>,
    redactor: Redactor,
    /// The runs of this process that have not ended.
    active: Mutex<HashMap<String, watch::Receiver<Progress>>>,
    /// This spares each page of a long result the loading of all of it.
    last_read: Mutex<Option<Arc<Record>>>,
}

impl DelegatedRuns {
    pub fn new(home: Home, store: Store, runs: Arc<Runs>, redactor: Redactor) -> Self {
        Self { home, store, runs, redactor, active: Mutex::default(), last_read: Mutex::default() }
    }

    /// `kind` is what the caller expects the id to be.
    pub async fn record(&self, id: &str, kind: Kind) -> Result<Arc<Record>> {
        let cached = self.last_read.lock().clone();
        if let Some(cached) = cached.filter(|cached| cached.run.id == id && cached.run.kind == kind) {
            return Ok(cached);
        }
        let record = Arc::new(Record::read(&self.store, id, kind).await?);
        if !record.run.status.is_live() {
            *self.last_read.lock() = Some(record.clone());
        }
        Ok(record)
    }

    /// Returns `None` for a run that has ended, or is another process's.
    pub fn progress(&self, id: &str) -> Option<Progress> {
        let mut progress = self.active.lock().get(id)?.borrow().clone();
        // It is cut only now, as a secret that is cut in two is no longer recognised.
        progress.excerpt = text::tail(&self.redactor.clean(progress.excerpt), EXCERPT_BYTES).to_owned();
        Some(progress)
    }

    /// Returns when the run has ended or needs an answer, or else after `max_wait`.
    pub async fn wait(&self, id: &str, max_wait: Duration) {
        let ours = self.active.lock().get(id).cloned();
        let settled = async {
            match ours {
                Some(mut progress) => {
                    // An error means that the run has ended.
                    progress.wait_for(|progress| !progress.pending.is_empty()).await.ok();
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

    /// Returns the writing jobs of any process that have not ended, or ended after `moment`.
    pub async fn writers(&self, moment: Millis) -> Result<Vec<(String, Scope)>> {
        let writer = |run: Run| {
            let job = run.details.job()?;
            let scope = Scope::new(Path::new(&job.cwd), Some(job.scope.as_ref()?)).ok()?;
            Some((run.id, scope))
        };
        Ok(self.store.jobs_going_after(moment).await?.into_iter().filter_map(writer).collect())
    }

    pub fn active_count(&self) -> usize {
        self.active.lock().len()
    }
}
