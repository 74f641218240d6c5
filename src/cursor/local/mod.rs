//! Cursor's SDK Bridge: a child process that runs agents on this machine.

mod agent;
mod bridge;
mod callbacks;
mod connect;
mod parallel_calls;
mod probe;
mod run;
mod wire;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use secrecy::SecretString;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub use agent::{Agent, AgentOptions, CustomTool, Rights};
pub use callbacks::ToolOutput;
pub use probe::probe;

use crate::config::Settings;
use crate::supervisor;
use crate::types::failure::{Code, Failure, Result};
use crate::util::awake;
use crate::util::redact::Redactor;
use bridge::Bridge;

pub const INSTALL_COMMAND: &str = "uv tool install cursor-sdk";
const NO_SANDBOX_WORDS: &str = "sandboxing is not supported";
/// How long a request waits for a bridge that is starting.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(60);

/// What a bridge is started for.
#[derive(Default)]
pub struct Purpose {
    /// A job's commands need the user's home folder. Otherwise the bridge gets an empty one, and leaves nothing behind.
    pub is_job: bool,
    /// The bridge starts here in place of an empty folder.
    pub folder: Option<PathBuf>,
    pub environment: Vec<(OsString, OsString)>,
}

struct BridgeOptions {
    program: PathBuf,
    scratch: PathBuf,
    cursor_url: Option<Url>,
    key: SecretString,
    redactor: Redactor,
    hidden_variables: Vec<OsString>,
}

#[derive(Clone)]
enum State {
    Starting,
    Ready(Arc<Bridge>),
    Unusable(Failure),
}

pub struct Local {
    options: BridgeOptions,
    state: watch::Sender<State>,
    wanted: SetOnce<Purpose>,
    retry: Notify,
}

impl Local {
    pub(super) fn new(settings: &Settings, key: SecretString, scratch: PathBuf) -> Self {
        let options = BridgeOptions {
            program: settings.bridge_program.clone(),
            scratch,
            cursor_url: settings.custom_cursor_url().cloned(),
            key,
            redactor: settings.redactor(),
            hidden_variables: supervisor::hidden_variables(settings),
        };
        Self { options, state: watch::Sender::new(State::Starting), wanted: SetOnce::new(), retry: Notify::new() }
    }

    /// Keeps a bridge running from its first use until `stop`. One that is installed later is picked up too.
    pub async fn supervise(&self, stop: &CancellationToken) {
        if let Some(purpose) = stop.run_until_cancelled(self.wanted.wait()).await {
            self.keep_running(purpose, stop).await;
        }
        self.state.send_replace(State::Unusable(Code::ShuttingDown.because("cursor-relay is stopping.")));
    }

    async fn keep_running(&self, purpose: &Purpose, stop: &CancellationToken) {
        let mut pause = Duration::ZERO;
        loop {
            let began = Instant::now();
            let Some(started) = stop.run_until_cancelled(Bridge::start(&self.options, purpose)).await else { break };
            match started {
                Ok((bridge, mut process)) => {
                    self.state.send_replace(State::Ready(bridge.clone()));
                    tokio::select! {
                        () = stop.cancelled() => {}
                        () = bridge.lost.cancelled() => tracing::warn!("restarting Cursor's bridge"),
                        _ = process.child.wait() => tracing::warn!("Cursor's bridge has exited; restarting it"),
                    }
                    self.state.send_replace(State::Starting);
                    bridge.lost.cancel();
                    process.stop().await;

                    let is_crash_loop = began.elapsed() < Duration::from_secs(10);
                    pause = if is_crash_loop {
                        (pause * 2).clamp(Duration::from_millis(50), Duration::from_secs(5))
                    } else {
                        Duration::ZERO
                    };
                }
                Err(failure) => {
                    self.state.send_replace(State::Unusable(failure));
                    pause = (pause * 2).clamp(Duration::from_secs(2), MAX_RESTART_DELAY);
                }
            }
            stop.run_until_cancelled(timeout(pause, self.retry.notified())).await;
        }
    }

    /// Tries an unusable bridge again at once, since it may just have been installed.
    pub fn retry_now(&self) {
        self.state.send_if_modified(|state| {
            let is_worth_it = matches!(state, State::Unusable(failure) if failure.code != Code::ShuttingDown);
            if is_worth_it {
                *state = State::Starting;
                self.retry.notify_one();
            }
            is_worth_it
        });
    }

    /// Has the bridge started, without waiting for it. The first purpose counts.
    pub fn wake(&self, purpose: Purpose) {
        self.wanted.set(purpose).ok();
    }

    /// Finds the bridge's program, without starting it.
    pub fn check_installed(&self) -> Result<()> {
        bridge::find_program(&self.options).map(drop)
    }

    /// Why there is no bridge to use, if so.
    pub async fn check(&self) -> Result<()> {
        self.bridge().await.map(drop)
    }

    /// The agent is created by its first run, unless it `exists` in the bridge's store.
    pub async fn agent(&self, id: String, exists: bool, options: AgentOptions) -> Result<Agent> {
        Ok(Agent::new(self.bridge().await?, id, exists, options))
    }

    pub async fn delete_agent(&self, id: &str, cwd: &Path) {
        if let Ok(bridge) = self.bridge().await {
            agent::delete(&bridge, id, cwd).await;
        }
    }

    async fn bridge(&self) -> Result<Arc<Bridge>> {
        self.wake(Purpose::default());
        let is_settled = |state: &State| match state {
            State::Starting => false,
            State::Ready(bridge) => !bridge.lost.is_cancelled(),
            State::Unusable(_) => true,
        };
        let mut states = self.state.subscribe();
        match awake::timeout(START_TIMEOUT, states.wait_for(is_settled)).await.and_then(Result::ok).as_deref() {
            Some(State::Ready(bridge)) => Ok(bridge.clone()),
            Some(State::Unusable(failure)) => Err(failure.clone()),
            _ => Err(unavailable("is still starting after 30 s")),
        }
    }
}

/// Finds the bridge's program, also where there is no key to start it with.
pub fn check_installed(settings: &Settings) -> Result<()> {
    Local::new(settings, SecretString::default(), PathBuf::new()).check_installed()
}

fn no_sandbox() -> Failure {
    Code::SandboxUnavailable.with_advice("Cursor's sandbox does not work here, so a job that writes cannot run.")
}

fn unavailable(problem: impl std::fmt::Display) -> Failure {
    Code::BridgeUnavailable.with_advice(format_args!("Cursor's SDK Bridge {problem}."))
}
