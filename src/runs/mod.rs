//! Every run's life, whichever entry point started it: queue, record, cancel, clean up, recover.

mod account;
mod budget;
mod cloud_cleanup;
mod driver;
mod live;
mod local_usage;
mod meter;
mod owner;
mod refusals;
mod retry;
mod slots;
mod upkeep;
mod upstream;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use budget::Budget;
pub use driver::{AgentUse, Work, drive};
pub use live::{LiveRun, NewRun, Stop};
pub use owner::Owner;
pub use slots::{Slot, Ticket};
pub use upkeep::{SWEEP_EVERY, interrupted, report, retention_cutoff};
pub use upstream::UpstreamRun;

use crate::config::Settings;
use crate::cursor::Cursor;
use crate::store::{RecordedRun, Store};
use crate::types::failure::{Code, Failure, Result};
use crate::util::redact::Redactor;
use slots::Slots;

/// This is enough for a response to end. Delegated work may take longer, and then shows as still going.
pub const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a stopping process waits for Cursor. What is left is finished by the next start.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(6);

pub struct Runs {
    store: Store,
    cursor: Arc<Cursor>,
    owner: Arc<Owner>,
    redactor: Redactor,
    slots: Slots,
    is_fake: bool,
    /// This is the MCP host that this process serves. Without one, delegated work comes from the command line.
    host: OnceLock<String>,
    /// The task that asks Cursor about the account again holds this.
    rechecking: Arc<tokio::sync::Mutex<()>>,
    /// This process's runs that have not ended.
    live: Mutex<HashMap<String, Stop>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Runs {
    pub fn new(settings: &Settings, store: Store, cursor: Arc<Cursor>, owner: Arc<Owner>) -> Self {
        Self {
            store,
            cursor,
            owner,
            redactor: settings.redactor(),
            slots: Slots::new(settings.max_runs),
            is_fake: !settings.backend.reaches_cursor(),
            host: OnceLock::new(),
            rechecking: Arc::default(),
            live: Mutex::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Starts a task that [`Self::close`] waits for.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Starts a task that [`Self::close`] simply drops.
    pub fn spawn_until_closed(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(task));
    }

    /// Names the client of this process's jobs and sessions. The first name counts.
    pub fn set_host(&self, name: &str) {
        self.host.get_or_init(|| name.to_owned());
    }

    pub fn delegating_client(&self) -> String {
        self.host.get().map_or("command line", String::as_str).to_owned()
    }

    pub fn owner_id(&self) -> &str {
        self.owner.id()
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    pub async fn closing(&self) {
        self.closing.cancelled().await;
    }

    /// Stops a run of this or any other process, and waits up to `max_wait` for its end. An ended run stays as it is.
    pub async fn cancel(&self, id: &str, max_wait: Duration) -> Result<RecordedRun> {
        let ours = self.live.lock().get(id).cloned();
        match ours {
            Some(stop) => stop.request(cancelled_by_user()),
            None => self.store.write(|transaction| transaction.request_cancel(id)).await?,
        }
        timeout(max_wait, self.until_ended(id, Duration::from_millis(10))).await.ok();
        self.store.existing_run(id).await
    }

    /// Goes by the record, so it works for a run of any process.
    pub async fn until_ended(&self, id: &str, look_every: Duration) {
        while self.store.existing_run(id).await.is_ok_and(|found| found.run.status.is_live()) {
            sleep(look_every).await;
        }
    }

    pub async fn delete(&self, id: &str) -> Result<()> {
        if self.store.existing_run(id).await?.run.status.is_live() {
            return Err(Code::Conflict.because(format!("`{id}` is still going. Cancel it first.")));
        }
        self.store.delete_run(id).await
    }

    /// Gives live runs `grace` to end by themselves, stops the others, and cleans up after them.
    pub async fn close(&self, grace: Duration) {
        let idle = async {
            while !self.live.lock().is_empty() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(grace, idle).await.ok();
        self.closing.cancel();
        self.live.lock().values().for_each(|stop| stop.request(shutting_down()));
        self.tasks.close();
        if timeout(CLEANUP_TIMEOUT, self.tasks.wait()).await.is_err() {
            tracing::info!("Cursor is slow to clean up; the next start finishes that");
        }
    }
}

fn cancelled_by_user() -> Failure {
    Code::Cancelled.because("The run was cancelled on request.")
}

pub fn shutting_down() -> Failure {
    Code::ShuttingDown.because("cursor-relay is stopping, so the run was cancelled.")
}
