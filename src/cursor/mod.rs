//! The edge towards Cursor. Its wire formats end here; what leaves is [`Event`](crate::types::event::Event).
//!
//! A backend reports a run on a channel, and stops the run when the receiver is dropped.

pub mod acp;
mod agent;
mod cached;
pub mod cloud;
mod failures;
pub mod fake;
mod last_message;
pub mod local;
mod prompt;
mod updates;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use agent::Agent;
pub use prompt::Prompt;

use crate::config::{BackendChoice, Settings};
use crate::model::{Catalogue, Model, ModelRequest, Resolved};
use crate::types::backend::Backend;
use crate::types::failure::{Code, Failure, Result};
use cached::Cached;
use cloud::{Cloud, Identity};
use local::{AgentOptions, Local};

/// How long an answer about the account is used before Cursor is asked again.
pub const FRESH_FOR: Duration = Duration::from_secs(10 * 60);
/// An unknown model may be brand new, but a client that repeats a typo must not flood Cursor.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

pub struct Cursor {
    choice: BackendChoice,
    cloud: Result<Cloud>,
    local: Result<Local>,
    catalogue: Cached<Catalogue>,
    identity: Cached<Identity>,
    background: TaskTracker,
    stopping: CancellationToken,
}

impl Cursor {
    /// Starts nothing yet. `scratch` is a folder for the bridge that is wiped after us.
    pub fn new(settings: &Settings, scratch: PathBuf) -> Self {
        let key = match (&settings.cursor_key, settings.backend) {
            (_, BackendChoice::Fake) => {
                Err(Code::BridgeUnavailable.because("CURSOR_BACKEND=fake leaves Cursor unused. Remove that setting."))
            }
            (None, _) => Err(Code::MissingCursorApiKey.because(settings.missing_key_help())),
            (Some(key), _) => Ok(key.clone()),
        };
        Self {
            choice: settings.backend,
            cloud: key.clone().map(|key| Cloud::new(settings.cursor_url.clone(), key, settings.redactor())),
            local: key.map(|key| Local::new(settings, key, scratch)),
            catalogue: Cached::new(),
            identity: Cached::new(),
            background: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// This is for asking about the account and its models. It must not be started.
    pub fn without_bridge(settings: &Settings) -> Self {
        Self::new(settings, PathBuf::new())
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

    fn is_fake(&self) -> bool {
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

    /// Returns the backend that jobs run on, or why there is none. It starts nothing.
    pub fn job_backend(&self) -> Result<Backend> {
        if self.is_fake() { Ok(Backend::Fake) } else { self.local()?.check_installed().map(|()| Backend::Local) }
    }

    /// Sessions bypass the backend, so they have to be refused where the user expects no bill.
    pub fn check_sessions_allowed(&self) -> Result<()> {
        if self.is_fake() {
            let message = "CURSOR_BACKEND=fake has no sessions, as they would be real and billed. Remove that setting.";
            return Err(Code::BrokenSetup.because(message));
        }
        Ok(())
    }

    /// Returns a new agent, which is removed when it is dropped. Cursor learns of it with its first run.
    pub async fn agent(&self, backend: Backend, options: AgentOptions) -> Result<Agent> {
        match backend {
            Backend::Cloud => Ok(Agent::Cloud { id: Cloud::new_agent_id(), model: options.model }),
            _ => self.named_agent(backend, local::Agent::new_id(), false, options).await,
        }
    }

    /// Returns the agent of a job. `exists` says that it has run before.
    pub async fn named_agent(
        &self,
        backend: Backend,
        id: String,
        exists: bool,
        options: AgentOptions,
    ) -> Result<Agent> {
        match backend {
            Backend::Fake => Ok(Agent::Fake { id }),
            _ => Ok(Agent::Local(Arc::new(self.local()?.agent(id, exists, options).await?))),
        }
    }

    /// The account as it was last seen. Asks nothing of Cursor, so a page may poll it.
    pub async fn last_identity(&self) -> Result<Arc<Identity>> {
        self.identity.latest().await
    }

    pub async fn last_catalogue(&self) -> Result<Arc<Catalogue>> {
        self.catalogue.latest().await
    }

    /// Never waits, so a page may use it.
    pub fn known_catalogue(&self) -> Option<Arc<Catalogue>> {
        self.catalogue.last_value()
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

    /// This is for a process that does not renew it in the background. An old one serves if Cursor cannot be asked.
    pub async fn recent_catalogue(&self, max_age: Duration) -> Result<Arc<Catalogue>> {
        match self.catalogue_no_older_than(max_age).await {
            Ok(catalogue) => Ok(catalogue),
            Err(failure) => self.catalogue.last_value().ok_or(failure),
        }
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

    pub async fn resolve(&self, requested: &ModelRequest, default: &Model) -> Result<Resolved> {
        let unknown = match self.catalogue().await?.resolve(requested, default) {
            Ok(resolved) => return Ok(resolved),
            Err(failure) => failure,
        };
        self.catalogue_no_older_than(RECHECK_AFTER).await.map_err(|_| unknown)?.resolve(requested, default)
    }

    async fn catalogue_no_older_than(&self, age: Duration) -> Result<Arc<Catalogue>> {
        let fetch = async { if self.is_fake() { Ok(fake::catalogue()) } else { self.cloud()?.catalogue().await } };
        self.catalogue.get(age, fetch).await
    }
}
