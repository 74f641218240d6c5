//! The edge towards Cursor. Its wire formats end here; what leaves is [`Event`](crate::event::Event).
//!
//! A backend reports a run on a channel, and stops the run when the receiver is dropped.

pub mod acp;
pub mod cloud;
pub mod fake;
mod last_message;
pub mod local;
mod remembered;
mod updates;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::backend::Backend;
use crate::config::{BackendChoice, Settings};
use crate::content::Image;
use crate::failure::{Code, Failure, Result};
use crate::model::{Catalogue, Model, Resolved, Wish};
use crate::redact::Redactor;
use crate::text;
use cloud::{Cloud, Identity};
use local::{BridgeHome, Local};
use remembered::Remembered;

/// How long an answer about the account is used before Cursor is asked again.
const FRESH_FOR: Duration = Duration::from_secs(10 * 60);
/// An unknown model may be brand new, but a client that repeats a typo must not flood Cursor.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

/// One message to an agent. Cursor takes neither roles nor history, so all of it is in `text`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
}

pub struct Cursor {
    choice: BackendChoice,
    cloud: Result<Cloud>,
    local: Result<Local>,
    catalogue: Remembered<Catalogue>,
    identity: Remembered<Identity>,
    background: TaskTracker,
    stopping: CancellationToken,
}

impl Cursor {
    /// Starts nothing yet. `scratch` is a folder for the bridge that is wiped after us.
    pub fn new(settings: &Settings, scratch: PathBuf, bridge_home: BridgeHome) -> Self {
        let key = || {
            settings.cursor_key.clone().ok_or_else(|| Code::MissingCursorApiKey.because(settings.missing_key_help()))
        };
        let local =
            match settings.backend {
                BackendChoice::Fake => Err(Code::BridgeUnavailable
                    .because("CURSOR_BACKEND=fake leaves the bridge unused. Remove that setting.")),
                _ => key().map(|key| Local::new(settings, key, scratch, bridge_home)),
            };
        Self {
            choice: settings.backend,
            cloud: key().map(|key| Cloud::new(settings.cursor_url.clone(), key, settings.redactor())),
            local,
            catalogue: Remembered::new(),
            identity: Remembered::new(),
            background: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// Supervises the bridge from now on. It is started when it is first asked for.
    pub fn start(self: &Arc<Self>) {
        let this = self.clone();
        self.background.spawn(async move {
            if let Ok(local) = &this.local {
                local.supervise(&this.stopping).await;
            }
        });
    }

    /// Returns when the bridge is gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.background.close();
        self.background.wait().await;
    }

    pub fn is_fake(&self) -> bool {
        self.choice == BackendChoice::Fake
    }

    pub fn cloud(&self) -> Result<&Cloud> {
        self.cloud.as_ref().map_err(Failure::clone)
    }

    pub fn local(&self) -> Result<&Local> {
        self.local.as_ref().map_err(Failure::clone)
    }

    /// Waits for a bridge that is starting.
    pub async fn ready_local(&self) -> Result<&Local> {
        let local = self.local()?;
        local.check().await.map(|()| local)
    }

    /// Why requests go to the cloud, for one that wanted the `local` backend.
    pub async fn why_not_local(&self) -> String {
        match self.choice {
            BackendChoice::Cloud => {
                format!("CURSOR_BACKEND=cloud is set: remove that, and run `{}`.", local::INSTALL_COMMAND)
            }
            _ => self.ready_local().await.err().map(|why| why.message).unwrap_or_default(),
        }
    }

    /// The backend that serves the next request. Waits for a bridge that is starting.
    pub async fn backend(&self) -> Result<Backend> {
        match self.choice {
            BackendChoice::Fake => Ok(Backend::Fake),
            BackendChoice::Cloud => self.cloud().map(|_| Backend::Cloud),
            BackendChoice::Local => self.ready_local().await.map(|_| Backend::Local),
            BackendChoice::Cursor => Ok(self.local()?.check().await.map_or(Backend::Cloud, |()| Backend::Local)),
        }
    }

    /// The account as it was last seen. Asks nothing of Cursor, so a page may poll it.
    pub async fn last_identity(&self) -> Result<Arc<Identity>> {
        self.identity.latest().await
    }

    pub async fn last_catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue.latest().await
    }

    /// Asks Cursor again, to see whether the key works now.
    pub async fn check_key(&self) -> Result<Arc<Identity>> {
        let fetch = async { if self.is_fake() { Ok(Identity::default()) } else { self.cloud()?.identity().await } };
        self.identity.get(Duration::ZERO, fetch).await
    }

    /// Answers at once from an old catalogue if there is one. It is renewed in the background.
    pub async fn catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue_no_older_than(Duration::MAX).await
    }

    pub async fn refresh_catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue_no_older_than(Duration::ZERO).await
    }

    /// Keeps the account and the catalogue known, so that no request has to wait for them.
    pub async fn keep_fresh(&self) {
        let mut last_problem = None;
        loop {
            let (identity, catalogue) = tokio::join!(self.check_key(), self.catalogue_no_older_than(FRESH_FOR));
            let problem = identity.and(catalogue).err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem && self.cloud.is_ok()) {
                tracing::warn!("{problem}");
            }
            tokio::time::sleep(if problem.is_some() { RECHECK_AFTER } else { FRESH_FOR }).await;
            last_problem = problem;
        }
    }

    pub async fn resolve(&self, wish: &Wish, default: &Model) -> Result<Resolved> {
        let unknown = match self.catalogue().await?.resolve(wish, default) {
            Ok(resolved) => return Ok(resolved),
            Err(failure) => failure,
        };
        self.catalogue_no_older_than(RECHECK_AFTER).await.map_err(|_| unknown)?.resolve(wish, default)
    }

    async fn catalogue_no_older_than(&self, age: Duration) -> Result<Arc<Catalogue>> {
        let fetch = async { if self.is_fake() { Ok(fake::catalogue()) } else { self.cloud()?.catalogue().await } };
        self.catalogue.get(age, fetch).await
    }
}

/// Cursor's own words for a failure of this kind, between what it means and what to do.
fn refusal(code: Code, said: &str) -> Failure {
    let meaning = match code {
        Code::InvalidCursorApiKey => "Cursor refused CURSOR_API_KEY",
        Code::CursorForbidden => "Cursor does not allow this for the account",
        Code::UsageLimitExceeded => "The Cursor plan is used up",
        Code::RateLimitExceeded => "Cursor's rate limit is reached",
        Code::AgentLimitReached => "The account has too many cloud agents",
        Code::ModelNotFound => "Cursor refused the model",
        Code::CursorRejected => "Cursor refused the request",
        Code::CursorUnreachable => "No answer from Cursor",
        Code::AgentFailed => "The agent or its bridge has stopped working",
        _ => "Cursor failed",
    };
    code.with_advice(format_args!("{meaning}: {}.", said.trim_end_matches('.')))
}

/// Why a run ended in an error. Cursor often gives no cause.
fn run_failure(cause: Option<&str>, redactor: &Redactor) -> Failure {
    let cause = cause.map(|cause| text::excerpt(&redactor.clean(cause), 600)).filter(|cause| !cause.is_empty());
    // An agent that has been idle for long loses its sign-in although the key is fine.
    let is_stale = |cause: &str| ["authenticat", "unauthorized"].iter().any(|word| cause.to_lowercase().contains(word));
    match cause.as_deref() {
        None => Code::AgentFailed.because("Cursor ended the run with an error and gave no reason. Try again."),
        Some(cause) if is_stale(cause) => Code::AgentFailed.because(format!("The agent lost its sign-in: {cause}")),
        Some(cause) => Code::RunFailed.because(format!("Cursor ended the run with an error: {cause}")),
    }
}
