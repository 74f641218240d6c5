//! The core, put together for the doors.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::backend::Backend;
use crate::config::Settings;
use crate::conversation::Conversations;
use crate::cursor::Cursor;
use crate::cursor::cloud::Identity;
use crate::cursor::local::BridgeHome;
use crate::delegate::Delegation;
use crate::failure::{Code, Result};
use crate::model::{Model, Wish};
use crate::runs::{Owner, Runs};
use crate::store::Store;

pub struct Relay {
    pub settings: Settings,
    pub store: Store,
    pub cursor: Arc<Cursor>,
    pub runs: Arc<Runs>,
    pub conversations: Arc<Conversations>,
    pub delegation: Arc<Delegation>,
}

/// Whether a request would work, from what is already known.
pub struct Health {
    pub backend: Result<Backend>,
    pub account: Result<Arc<Identity>>,
    pub default_model: Result<Model>,
}

impl Relay {
    /// Returns without waiting for Cursor or its bridge.
    pub async fn start(settings: Settings, bridge_home: BridgeHome) -> anyhow::Result<Arc<Self>> {
        let store = Store::open(&settings.home.database()).await?;
        let unwritable = || format!("cannot write to {}; make the folder writable", settings.home.path().display());
        let owner = Arc::new(Owner::register(&settings.home).with_context(unwritable)?);
        let cursor = Arc::new(Cursor::new(&settings, owner.scratch(), bridge_home));
        let runs = Arc::new(Runs::new(&settings, store.clone(), cursor.clone(), owner));
        cursor.start();
        runs.start_upkeep().await;
        let (conversations, delegation) =
            (Conversations::start(runs.clone()), Delegation::new(settings.clone(), runs.clone()));
        Ok(Arc::new(Self { settings, store, cursor, runs, conversations, delegation }))
    }

    /// Just after start-up, waits for Cursor and its bridge no longer than `patience`.
    pub async fn health(&self, patience: Duration) -> Result<Health> {
        let default = self.store.preferences().await?.gateway_model;
        let cursor = &self.cursor;
        let (backend, account, default_model) = tokio::join!(
            within(patience, cursor.backend()),
            within(patience, cursor.last_identity()),
            within(patience, async { Ok(cursor.last_catalogue().await?.resolve(&Wish::default(), &default)?.model) }),
        );
        Ok(Health { backend, account, default_model })
    }

    /// Runs get `grace` to end by themselves. The bridge goes last, as cancelling needs it.
    pub async fn stop(&self, grace: Duration) {
        self.runs.close(grace).await;
        self.cursor.stop().await;
        self.runs.owner.resign();
    }
}

async fn within<T>(patience: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
    let slow = |_| Code::Starting.because("Still starting.");
    tokio::time::timeout(patience, answer).await.map_err(slow)?
}
