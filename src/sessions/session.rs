//! One session: what it is set to, who has it at the moment, and whether it is still open.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::cursor::acp::{Connection, Mode};
use crate::delegated::LiveState;
use crate::model::{Model, ModelRequest};
use crate::runs::Stop;
use crate::subagents::Definition;
use crate::types::failure::{Code, Failure, Result};
use crate::types::question::Answer;
use crate::util::secrets;

const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub struct NewSession {
    pub cwd: PathBuf,
    pub mode: Mode,
    pub model: ModelRequest,
    pub plugin_dirs: Vec<PathBuf>,
    pub subagent: Option<String>,
    /// Cursor's id of a session to go on with.
    pub resume: Option<String>,
}

pub(super) struct ActiveTurn {
    pub id: String,
    pub stop: Stop,
    pub state: watch::Sender<LiveState>,
    pub answers: mpsc::Sender<Answer>,
}

pub struct Session {
    pub id: String,
    pub cwd: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    pub subagent: Option<Definition>,
    state: Mutex<State>,
    /// Whoever holds this has the session: a start, a turn or a change of mode.
    pub(super) connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    pub(super) active_turn: Mutex<Option<ActiveTurn>>,
    pub(super) closing: CancellationToken,
    pub(super) closed: CancellationToken,
}

#[derive(Clone)]
pub struct State {
    pub phase: Phase,
    pub mode: Mode,
    /// This is known once the CLI has accepted it.
    pub model: Option<Model>,
    pub cursor_session_id: Option<String>,
    /// Why the session ended, if it was not asked to.
    pub terminal_reason: Option<Failure>,
    pub failure_kind: Option<StartFailure>,
    pub last_turn: Option<String>,
    pub notes: Vec<String>,
    pub(super) requested: ModelRequest,
    /// Cursor can load only a session that has had a prompt.
    pub(super) has_history: bool,
    pub(super) last_used: Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Starting,
    Live,
    Closing,
    Tombstone,
}

#[derive(Debug, Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StartFailure {
    Spawn,
    Init,
    InitTimeout,
}

pub(super) type Held = OwnedMutexGuard<Option<Connection>>;

impl Session {
    pub(super) fn new(new: NewSession, subagent: Option<Definition>) -> Self {
        let state = State {
            phase: Phase::Starting,
            mode: new.mode,
            model: None,
            has_history: new.resume.is_some(),
            cursor_session_id: new.resume,
            terminal_reason: None,
            failure_kind: None,
            last_turn: None,
            notes: Vec::new(),
            requested: new.model,
            last_used: Instant::now(),
        };

        let id = format!("session_{}", &secrets::random_token()[..16]);
        Self {
            id,
            cwd: new.cwd,
            plugin_dirs: new.plugin_dirs,
            subagent,
            state: Mutex::new(state),
            connection: Arc::default(),
            active_turn: Mutex::default(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        }
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    pub fn active_turn(&self) -> Option<String> {
        self.active_turn.lock().as_ref().map(|turn| turn.id.clone())
    }

    /// Cancels its turn, and returns when its process is gone.
    pub async fn close(&self, why: Option<Failure>) {
        self.begin_closing(why);
        self.closed.cancelled().await;
    }

    pub(super) fn begin_closing(&self, why: Option<Failure>) {
        if !self.closing.is_cancelled() {
            self.update(|state| (state.phase, state.terminal_reason) = (Phase::Closing, why));
            self.closing.cancel();
        }
    }

    pub(super) fn check_health(&self) {
        let Ok(mut idle) = self.connection.try_lock() else { return };
        if let Some(Err(failure)) = idle.as_mut().map(Connection::tidy) {
            self.begin_closing(Some(failure));
        } else if self.state().last_used.elapsed() > IDLE_TIMEOUT {
            self.begin_closing(Some(Code::TimedOut.because("The session was idle for 15 minutes.")));
        }
    }

    /// This never waits: a second prompt would make Cursor cancel the running one.
    pub(super) fn hold(&self) -> Result<Held> {
        if self.closing.is_cancelled() {
            let State { terminal_reason, cursor_session_id, .. } = self.state();
            let why = terminal_reason.map(|failure| format!(" {failure}")).unwrap_or_default();
            let resume = cursor_session_id.map(|id| format!(" Its `cursor_session_id` is {id}.")).unwrap_or_default();
            return Err(Code::UnknownSession.because(format!("The session {} is closed.{why}{resume}", self.id)));
        }
        self.connection.clone().try_lock_owned().map_err(|_| {
            let busy =
                self.active_turn().map_or("is busy".to_owned(), |turn| format!("is in the turn {turn}, which goes on"));
            Code::ProtocolError.because(format!("The session {busy}. Call cursor_wait first."))
        })
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.last_used = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_idle_session_times_out() {
        let new = NewSession {
            cwd: PathBuf::new(),
            mode: Mode::Ask,
            model: ModelRequest::default(),
            plugin_dirs: Vec::new(),
            subagent: None,
            resume: None,
        };
        let session = Session::new(new, None);
        let in_a_turn = session.hold().unwrap();
        tokio::time::sleep(IDLE_TIMEOUT + Duration::from_secs(1)).await;
        session.check_health();
        assert_eq!(session.state().terminal_reason, None);

        drop(in_a_turn);
        session.check_health();
        assert!(session.hold().is_err_and(|closed| closed.message.contains("idle for 15 minutes")));
    }
}
