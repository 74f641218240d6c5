//! The core, put together for the entry points.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::config::Settings;
use crate::conversation::Conversations;
use crate::cursor::Cursor;
use crate::cursor::cloud::Identity;
use crate::delegated::DelegatedRuns;
use crate::jobs::Jobs;
use crate::model::{Model, ModelRequest};
use crate::runs::{self, Owner, Runs};
use crate::sessions::Sessions;
use crate::store::Store;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::util::redact::Redactor;

pub struct Relay {
    pub settings: Settings,
    pub store: Store,
    pub cursor: Arc<Cursor>,
    pub runs: Arc<Runs>,
    pub conversations: Arc<Conversations>,
    pub delegated: Arc<DelegatedRuns>,
    pub jobs: Arc<Jobs>,
    pub sessions: Arc<Sessions>,
    pub redactor: Redactor,
    owner: Arc<Owner>,
}

/// Whether a request would work, from what is already known.
pub struct Health {
    pub backend: Result<Backend>,
    pub account: Result<Arc<Identity>>,
    pub default_model: Result<Model>,
}

impl Relay {
    /// Returns without waiting for Cursor or its bridge.
    pub async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let relay = Self::start_for_one_job(settings).await?;
        runs::report(relay.delegated.recover().await);
        relay.runs.start_upkeep().await;
        relay.jobs.start_cleanup();
        runs::report(relay.jobs.resume_cloud_jobs().await);
        let jobs = relay.jobs.clone();
        relay.runs.spawn_until_closed(async move {
            loop {
                tokio::time::sleep(runs::SWEEP_EVERY).await;
                runs::report(jobs.resume_cloud_jobs().await);
            }
        });
        Ok(relay)
    }

    /// Leaves the care of the history to the processes that live longer.
    pub async fn start_for_one_job(settings: Settings) -> anyhow::Result<Arc<Self>> {
        settings.start_trace()?;
        let store = Store::open(&settings.home.database()).await?;
        let unwritable = || format!("cannot write to {}; make the folder writable", settings.home.path().display());
        let owner = Arc::new(Owner::register(&settings.home).with_context(unwritable)?);
        let cursor = Arc::new(Cursor::new(&settings, owner.scratch()));
        let runs = Arc::new(Runs::new(&settings, store.clone(), cursor.clone(), owner.clone()));
        cursor.start();
        runs.start_obeying_cancels();
        let redactor = settings.redactor();
        let conversations = Conversations::start(store.clone(), cursor.clone(), runs.clone(), redactor.clone());
        let delegated = DelegatedRuns::start(settings.home.clone(), store.clone(), runs.clone(), redactor.clone());
        let jobs =
            Arc::new(Jobs::new(settings.clone(), store.clone(), cursor.clone(), runs.clone(), delegated.clone()));
        let sessions = Arc::new(Sessions::new(
            settings.clone(),
            store.clone(),
            cursor.clone(),
            runs.clone(),
            delegated.clone(),
            owner.scratch(),
        ));
        Ok(Arc::new(Self { settings, store, cursor, runs, conversations, delegated, jobs, sessions, redactor, owner }))
    }

    /// Just after start-up, waits for Cursor and its bridge no longer than `max_wait`.
    pub async fn health(&self, max_wait: Duration) -> Result<Health> {
        let default = self.store.preferences().await?.gateway_model;
        let cursor = &self.cursor;
        let (backend, account, default_model) = tokio::join!(
            within(max_wait, cursor.backend()),
            within(max_wait, cursor.last_identity()),
            within(max_wait, async {
                Ok(cursor.last_catalogue().await?.resolve(&ModelRequest::default(), &default)?.model)
            }),
        );
        Ok(Health { backend, account, default_model })
    }

    /// Whether stopping would cancel a run of this process, also one that is held for a client's tool outputs.
    pub async fn is_busy(&self) -> Result<bool> {
        let unfinished = self.store.unfinished_runs().await?;
        Ok(unfinished.iter().any(|run| run.owner == self.runs.owner_id()) || self.conversations.holds_runs())
    }

    /// Runs get `grace` to end by themselves. The bridge goes last, as cancelling needs it.
    pub async fn stop(&self, grace: Duration) {
        self.runs.close(grace).await;
        self.cursor.stop().await;
        self.owner.resign();
    }
}

async fn within<T>(max_wait: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
    let slow = |_| Code::Starting.because("Still starting.");
    tokio::time::timeout(max_wait, answer).await.map_err(slow)?
}
