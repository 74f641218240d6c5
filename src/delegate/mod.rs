//! Handing work on the user's files to Cursor, and finding out what it really did.
//!
//! A [`worker`] job and a [`session`]'s turn are both a [`turn::Turn`]: a run that is watched,
//! with a snapshot of the workspace before and after.

mod bounds;
pub mod evidence;
mod scope;
pub mod session;
mod snapshot;
pub mod subagents;
mod tally;
mod turn;
pub mod undo;
mod witness;
pub mod worker;
mod workspace;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::timeout;

pub use turn::Progress;

use crate::clock::Millis;
use crate::config::Settings;
use crate::conversation::Output;
use crate::event::Usage;
use crate::failure::{Code, Result};
use crate::runs::Runs;
use crate::store::{Kind, Part, Run};
use crate::text;
use evidence::Evidence;
use scope::Scope;

const EXCERPT_BYTES: usize = 512;
/// How often a turn of another process is looked at.
const POLL: Duration = Duration::from_millis(100);

pub struct Delegation {
    settings: Settings,
    runs: Arc<Runs>,
    /// This process's turns that have not ended.
    active: Mutex<HashMap<String, watch::Receiver<Progress>>>,
    /// Spares each page of a long result the loading of all of it.
    last_read: Mutex<Option<Arc<Record>>>,
    sessions: Mutex<Vec<Arc<session::Session>>>,
}

/// A delegated turn as the history has it.
pub struct Record {
    pub run: Run,
    pub usage: Option<Usage>,
    /// A job's last message, or all that a session's turn said.
    pub answer: String,
    pub answer_sha256: String,
    /// `None` until it has ended, and if its process died.
    pub evidence: Option<Evidence>,
}

impl Delegation {
    pub fn new(settings: Settings, runs: Arc<Runs>) -> Arc<Self> {
        Arc::new(Self {
            settings,
            runs,
            active: Mutex::default(),
            last_read: Mutex::default(),
            sessions: Mutex::default(),
        })
    }

    /// Of any process. `kind` is what the caller expects the id to be.
    pub async fn record(&self, id: &str, kind: Kind) -> Result<Arc<Record>> {
        if let Some(cached) =
            self.last_read.lock().clone().filter(|cached| cached.run.id == id && cached.run.kind == kind)
        {
            return Ok(cached);
        }
        let store = &self.runs.store;
        let (code, noun) = if kind == Kind::Worker { (Code::UnknownJob, "job") } else { (Code::UnknownTurn, "turn") };
        let found = store.run(id).await?.filter(|found| found.run.kind == kind);
        let found = found.ok_or_else(|| code.because(format!("There is no {noun} `{}`.", text::excerpt(id, 80))))?;

        let mut output = Output::default();
        output.items = store.part(id, Part::Output).await?;
        let answer = match kind {
            Kind::Worker => output.messages().next_back().unwrap_or_default().into_owned(),
            _ => output.answer(),
        };
        let answer_sha256 = text::join(Sha256::digest(&answer).iter().map(|byte| format!("{byte:02x}")), "");
        let evidence = store.part(id, Part::Evidence).await?.pop();
        let record = Arc::new(Record { run: found.run, usage: found.usage, answer, answer_sha256, evidence });
        if !record.run.status.is_live() {
            *self.last_read.lock() = Some(record.clone());
        }
        Ok(record)
    }

    /// `None` for a turn that has ended, or is another process's.
    pub fn progress(&self, id: &str) -> Option<Progress> {
        let mut progress = self.active.lock().get(id)?.borrow().clone();
        // Cut only now: a secret that is cut in two is no longer recognised.
        progress.excerpt = text::tail(&self.runs.redactor.clean(progress.excerpt), EXCERPT_BYTES).to_owned();
        Some(progress)
    }

    /// Returns when the turn has ended or needs an answer, or else after `patience`.
    pub async fn wait(&self, id: &str, patience: Duration) {
        let ours = self.active.lock().get(id).cloned();
        let settled = async {
            match ours {
                // An error means that the turn has ended.
                Some(mut progress) => drop(progress.wait_for(|progress| !progress.pending.is_empty()).await),
                None => self.runs.until_ended(id, POLL).await,
            }
        };
        timeout(patience, settled).await.ok();
    }

    /// The writing jobs of any process that have not ended, or ended after `moment`.
    async fn writers(&self, moment: Millis) -> Result<Vec<(String, Scope)>> {
        let writer =
            |run: Run| Some((run.id, Scope::new(Path::new(&run.details.cwd?), Some(&run.details.scope?)).ok()?));
        Ok(self.runs.store.jobs_going_after(moment).await?.into_iter().filter_map(writer).collect())
    }

    /// Returns once the turn has stopped and its changes are known.
    pub async fn cancel(&self, id: &str, kind: Kind) -> Result<Arc<Record>> {
        self.record(id, kind).await?;
        self.runs.cancel(id, turn::STOP_PATIENCE * 2).await?;
        self.record(id, kind).await
    }
}

/// For work on files, which must not hold up the one thread that everything else runs on.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Code::SnapshotFailed.because(format!("Reading the files failed: {error}")))?
}
