//! The edge towards Cursor. Its wire formats end here; what leaves is [`Event`](crate::event::Event).
//!
//! A backend reports a run on a channel, and stops the run when the receiver is dropped.

pub mod cloud;
pub mod fake;
mod last_message;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::{BackendChoice, Settings};
use crate::failure::{Code, Failure, Result};
use crate::model::{Catalogue, Effort, Model, ModelSpec, Resolved};
use cloud::{Cloud, Identity};

/// How long an answer about the account is used before Cursor is asked again.
const FRESH_FOR: Duration = Duration::from_secs(10 * 60);
/// An unknown model may be brand new, but a client that repeats a typo must not flood Cursor.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Cloud,
    Local,
    Fake,
}

/// One message to an agent. Cursor takes neither roles nor history, so all of it is in `text`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Image {
    Inline { mime_type: String, base64: Arc<str> },
    Url(String),
}

impl Image {
    pub const MOST_PER_PROMPT: usize = 5;
    pub const MOST_BYTES: usize = 15 * 1024 * 1024;
    pub const TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
}

pub struct Cursor {
    choice: BackendChoice,
    cloud: Result<Arc<Cloud>>,
    catalogue: Remembered<Catalogue>,
    identity: Remembered<Identity>,
}

impl Cursor {
    pub fn new(settings: &Settings) -> Self {
        let cloud = match &settings.cursor_key {
            Some(key) => Ok(Arc::new(Cloud::new(settings.cursor_url.clone(), key.clone(), settings.redactor()))),
            None => Err(Code::MissingCursorApiKey.because(settings.missing_key_help())),
        };
        Self { choice: settings.backend, cloud, catalogue: Remembered::new(), identity: Remembered::new() }
    }

    pub fn is_fake(&self) -> bool {
        self.choice == BackendChoice::Fake
    }

    pub fn cloud(&self) -> Result<&Arc<Cloud>> {
        self.cloud.as_ref().map_err(Failure::clone)
    }

    /// The backend that serves the next request.
    pub async fn backend(&self) -> Result<Backend> {
        if self.is_fake() {
            return Ok(Backend::Fake);
        }
        self.cloud()?;
        Ok(Backend::Cloud)
    }

    pub async fn identity(&self) -> Result<Arc<Identity>> {
        self.identity.get(FRESH_FOR, self.cloud()?.identity()).await
    }

    /// Asks Cursor again, to see whether the key works now.
    pub async fn check_key(&self) -> Result<Arc<Identity>> {
        self.identity.get(Duration::ZERO, self.cloud()?.identity()).await
    }

    /// Answers at once from an old catalogue if there is one; [`Self::keep_catalogue_fresh`] renews it.
    pub async fn catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue_no_older_than(Duration::MAX).await
    }

    pub async fn refresh_catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue_no_older_than(Duration::ZERO).await
    }

    pub async fn keep_catalogue_fresh(&self) {
        loop {
            match self.catalogue_no_older_than(FRESH_FOR).await {
                Err(failure) if self.cloud.is_ok() => tracing::warn!("cannot read the model catalogue: {failure}"),
                _ => {}
            }
            tokio::time::sleep(FRESH_FOR).await;
        }
    }

    pub async fn resolve(
        &self,
        asked: Option<&ModelSpec>,
        default: &Model,
        effort: Option<Effort>,
    ) -> Result<Resolved> {
        let unknown = match self.catalogue().await?.resolve(asked, default, effort) {
            Ok(resolved) => return Ok(resolved),
            Err(failure) => failure,
        };
        self.catalogue_no_older_than(RECHECK_AFTER).await.map_err(|_| unknown)?.resolve(asked, default, effort)
    }

    async fn catalogue_no_older_than(&self, age: Duration) -> Result<Arc<Catalogue>> {
        let fetch = async { if self.is_fake() { Ok(fake::catalogue()) } else { self.cloud()?.catalogue().await } };
        self.catalogue.get(age, fetch).await
    }
}

/// A value fetched by one caller at a time, whose result serves all who waited.
struct Remembered<T> {
    latest: Mutex<Option<(Instant, Arc<T>)>>,
    /// Held during a fetch, and keeps the last one's failure.
    fetching: Mutex<Option<(Instant, Failure)>>,
}

impl<T> Remembered<T> {
    fn new() -> Self {
        Self { latest: Mutex::new(None), fetching: Mutex::new(None) }
    }

    async fn get(&self, max_age: Duration, fetch: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let asked_at = Instant::now();
        let usable = async || {
            let latest = self.latest.lock().await.clone();
            latest.filter(|(fetched_at, _)| *fetched_at > asked_at || asked_at - *fetched_at < max_age)
        };
        if let Some((_, value)) = usable().await {
            return Ok(value);
        }
        let mut last_failure = self.fetching.lock().await;
        if let Some((_, value)) = usable().await {
            return Ok(value);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(failed_at, _)| *failed_at > asked_at) {
            return Err(failure.clone());
        }
        let value =
            Arc::new(fetch.await.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?);
        *self.latest.lock().await = Some((Instant::now(), value.clone()));
        Ok(value)
    }
}

/// Why a run ended in an error. Cursor often gives no cause.
fn run_failure(cause: Option<&str>) -> Failure {
    let cause = cause.map(str::trim).filter(|cause| !cause.is_empty());
    // An agent that has been idle for long loses its sign-in although the key is fine.
    let is_stale = |cause: &str| ["authenticat", "unauthorized"].iter().any(|word| cause.to_lowercase().contains(word));
    match cause {
        None => Code::AgentFailed.because("Cursor ended the run with an error and gave no reason. Try again."),
        Some(cause) if is_stale(cause) => Code::AgentFailed.because(format!("The agent lost its sign-in: {cause}")),
        Some(cause) => Code::RunFailed.because(format!("Cursor ended the run with an error: {cause}")),
    }
}
