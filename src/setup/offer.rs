//! What a gateway offers its clients. `install`, the launchers, `doctor` and the Setup page all work from this.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{BackendChoice, Compat, Settings};
use crate::cursor::{Cursor, local};
use crate::model::{Catalogue, Entry, Model};
use crate::relay::Relay;
use crate::store::{Preferences, Store};
use crate::types::failure::{Failure, Result};

/// A client can be set up without the list of models, so an unreachable Cursor is not waited for.
const CATALOGUE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Offer {
    /// Why the client's tools cannot be called, and what to do about it.
    pub tools_obstacle: Option<String>,
    pub default_model: String,
    /// This is empty if Cursor could not be asked.
    pub models: Vec<OfferedModel>,
}

#[derive(Serialize, Deserialize)]
pub struct OfferedModel {
    pub id: String,
    pub name: String,
    pub context_window: i64,
}

impl Offer {
    /// It asks Cursor nothing, so the caller has to keep the catalogue fresh.
    pub async fn of(relay: &Relay) -> Result<Self> {
        let bridge_failure = async {
            match relay.cursor.local() {
                _ if !relay.settings.backend.may_use_bridge() => None,
                Ok(local) => {
                    local.retry_now();
                    local.check().await.err()
                }
                // Without a key no bridge is kept running.
                Err(_) => local::check_installed(&relay.settings).err(),
            }
        };
        let (bridge_failure, catalogue) = tokio::join!(bridge_failure, unless_slow(relay.cursor.last_catalogue()));
        let catalogue = catalogue.or_else(|| relay.cursor.known_catalogue());
        let default = relay.store.preferences().await?.gateway_model;
        Ok(Self::new(&relay.settings, bridge_failure.as_ref(), &default, catalogue))
    }

    /// Returns what a gateway with these settings would offer. It writes nothing.
    pub async fn expected(settings: &Settings, bridge_failure: Option<&Failure>) -> anyhow::Result<Self> {
        let catalogue = unless_slow(Cursor::without_bridge(settings).catalogue()).await;
        Ok(Self::new(settings, bridge_failure, &Self::saved_default(settings).await?, catalogue))
    }

    /// Returns the gateway's default model, and creates no database for that.
    pub async fn saved_default(settings: &Settings) -> anyhow::Result<Model> {
        let database = settings.home.database();
        let preferences =
            if database.exists() { Store::open(&database).await?.preferences().await? } else { Preferences::default() };
        Ok(preferences.gateway_model)
    }

    fn new(
        settings: &Settings,
        bridge_failure: Option<&Failure>,
        default: &Model,
        catalogue: Option<Arc<Catalogue>>,
    ) -> Self {
        let tools_obstacle = match settings.backend {
            BackendChoice::Cursor | BackendChoice::Local => bridge_failure.map(ToString::to_string),
            other => Some(format!(
                "The backend `{other}` has no tool calls. For those, leave the backend unset, and end a gateway \
                 that runs on it with `cursor-relay stop`."
            )),
        };
        let offered = |entry: &Entry| {
            let context_window = entry.usual_variant(default)?.context_window();
            Some(OfferedModel { id: entry.id.clone(), name: entry.name().to_owned(), context_window })
        };
        let models = catalogue.iter().flat_map(|catalogue| &catalogue.items).filter_map(offered).collect();
        Self { tools_obstacle, default_model: default.id.clone(), models }
    }

    /// Returns the best mode that can be served.
    pub fn compat(&self) -> Compat {
        if self.tools_obstacle.is_none() { Compat::Tools } else { Compat::CodexText }
    }

    pub fn has_model(&self, id: &str) -> bool {
        self.models.iter().any(|model| model.id == id)
    }

    /// Clients that take one size for all models get the one that overflows none.
    pub fn smallest_context_window(&self) -> i64 {
        let smallest = self.models.iter().map(|model| model.context_window).min();
        smallest.unwrap_or_else(|| Model::gateway_default().context_window())
    }
}

async fn unless_slow(catalogue: impl Future<Output = Result<Arc<Catalogue>>>) -> Option<Arc<Catalogue>> {
    tokio::time::timeout(CATALOGUE_TIMEOUT, catalogue).await.ok()?.ok()
}
