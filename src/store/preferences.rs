//! What the user chose in the dashboard.

use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Store;
use crate::model::Model;
use crate::types::failure::Result;

/// Spares each request a query. A change made by another process shows after this long.
const CACHED_FOR: Duration = Duration::from_secs(1);

pub(super) type Cache = Mutex<Option<(Instant, Preferences)>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub gateway_model: Model,
    pub delegate_model: Model,
    /// Keep the text of `store: false` requests too.
    pub keep_all_text: bool,
    /// `None` keeps every run.
    pub retention_days: Option<NonZeroU16>,
    /// New runs are refused once a day has used this many tokens, the cached ones included.
    pub daily_token_budget: Option<i64>,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            gateway_model: Model::gateway_default(),
            delegate_model: Model::delegate_default(),
            keep_all_text: false,
            retention_days: None,
            daily_token_budget: None,
        }
    }
}

impl Store {
    pub async fn preferences(&self) -> Result<Preferences> {
        let mut cache = self.preferences.lock().await;
        if let Some((_, cached)) = cache.as_ref().filter(|(read_at, _)| read_at.elapsed() < CACHED_FOR) {
            return Ok(cached.clone());
        }
        Ok(cache.insert((Instant::now(), self.read_preferences().await?)).1.clone())
    }

    pub async fn update_preferences(&self, change: impl FnOnce(&mut Preferences)) -> Result<()> {
        let mut cache = self.preferences.lock().await;
        *cache = None;
        let mut preferences = self.read_preferences().await?;
        change(&mut preferences);
        self.write(|transaction| transaction.sql("UPDATE preferences SET body = ?;").bind(Json(&preferences))).await
    }

    async fn read_preferences(&self) -> Result<Preferences> {
        let Json(preferences) = sqlx::query_scalar("SELECT body FROM preferences").fetch_one(&self.readers).await?;
        Ok(preferences)
    }
}
