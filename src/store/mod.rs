//! The history in SQLite, shared by every process with the same home folder. All SQL is in here.

mod agents;
mod calendar;
mod conversations;
mod details;
mod documents;
mod events;
mod images;
mod jobs;
mod listing;
mod preferences;
mod previews;
mod refusals;
mod runs;
mod search;
mod sign_ins;
mod totals;
mod transaction;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection, SqlitePool};
use tokio::sync::Mutex;

pub use agents::{Agent, Bill};
pub use calendar::start_of_last_days;
pub use conversations::{Conversation, ConversationFilter};
pub use details::{
    CloudDetails, Continuation, Details, JobDetails, Kind, PatchState, PendingRequest, Progress, ResponseDetails,
    SessionDetails,
};
pub use documents::Part;
pub use events::{EventFilter, Level, RunEvent};
pub use jobs::WorkerAgent;
pub use listing::{RunFilter, SHORT_ID_BYTES};
pub use preferences::Preferences;
pub use previews::Preview;
pub use refusals::Refusal;
pub use runs::{RecordedRun, Run, Status, UnfinishedRun};
pub use totals::{Totals, UsageReport};
pub use transaction::Transaction;

use crate::types::failure::{Code, Failure, Result};
use crate::util::private;

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Store {
    /// SQLite has one writer at a time. Queueing for it here is faster than its polling.
    writer: Arc<Mutex<SqliteConnection>>,
    readers: SqlitePool,
    preferences: Arc<preferences::Cache>,
}

impl Store {
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        Self::connect(path).await.with_context(|| {
            format!(
                "cannot open {}. It was left as it is. Check that the folder is writable and the disk has room; \
                 if the file is damaged, move it away to start a new history",
                path.display()
            )
        })
    }

    async fn connect(path: &Path) -> anyhow::Result<Self> {
        // Several processes may start at once, and the first has to create and migrate alone.
        let _lock = private::lock(&path.with_extension("lock")).await?;
        // Made here to be private. Opening one that SQLite uses would drop the process's locks on it.
        if !path.exists() {
            private::open(path)?;
        }

        let options = SqliteConnectOptions::new().filename(path).busy_timeout(LOCK_TIMEOUT).disable_statement_logging();
        // A commit survives `kill -9`. Only a power cut can lose the last few.
        let durable = options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Normal);
        // The writer comes back to only a few pages, so a larger cache would just fill up with prompts.
        let frugal = durable.pragma("cache_size", "-512").pragma("journal_size_limit", "16000000");
        let mut writer = frugal.pragma("secure_delete", "on").connect().await?;
        sqlx::migrate!().run(&mut writer).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => anyhow!("a newer cursor-relay has written it: upgrade this one"),
            other => other.into(),
        })?;
        let pool = SqlitePoolOptions::new().max_connections(4).test_before_acquire(false);
        Ok(Self {
            writer: Arc::new(Mutex::new(writer)),
            readers: pool.idle_timeout(Duration::from_secs(60)).connect_lazy_with(options.read_only(true)),
            preferences: Arc::default(),
        })
    }

    /// Proves that the database can be read and written.
    pub async fn check(&self) -> Result<()> {
        self.write(|transaction| transaction.sql("UPDATE preferences SET body = body;")).await?;
        self.preferences().await.map(drop)
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Code::StorageFailed.with_advice(format_args!("The history database failed: {error}."))
    }
}
