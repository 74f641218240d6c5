//! Sessions: work with a person in the loop, on Cursor's command-line agent.

mod answers;
mod cli;
mod prompt;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::subagents::{self, Definition};
use super::{Delegation, workspace};
use crate::cursor::acp::Connection;
use crate::failure::{Code, Failure, Result};
use crate::model::{Model, Wish};
use crate::{runs, secrets, text};
use prompt::ActiveTurn;

pub use crate::cursor::acp::Mode;
pub use prompt::check_prompt;

const MOST_LIVE: usize = 8;
const MOST_CLOSED: usize = 64;
const CLOSED_KEPT_FOR: Duration = Duration::from_secs(5 * 60);
const LONGEST_IDLE: Duration = Duration::from_secs(15 * 60);
const WATCH_EVERY: Duration = Duration::from_millis(250);

pub struct Launch {
    pub cwd: PathBuf,
    pub mode: Mode,
    pub model: Wish,
    pub plugin_dirs: Vec<PathBuf>,
    pub subagent: Option<String>,
    /// Cursor's id of a session to go on with.
    pub resume: Option<String>,
}

pub struct Session {
    pub id: String,
    pub cwd: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    pub subagent: Option<Definition>,
    state: Mutex<State>,
    /// Whoever holds this has the session: a start, a turn or a change of mode.
    connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    active_turn: Mutex<Option<ActiveTurn>>,
    closing: CancellationToken,
    closed: CancellationToken,
}

#[derive(Clone)]
pub struct State {
    pub phase: Phase,
    pub mode: Mode,
    /// Known once the CLI has accepted it.
    pub model: Option<Model>,
    pub cursor_session_id: Option<String>,
    /// Why the session ended, if it was not asked to.
    pub terminal_reason: Option<Failure>,
    pub failure_kind: Option<StartFailure>,
    pub last_turn: Option<String>,
    pub notes: Vec<String>,
    wish: Wish,
    /// Cursor can load only a session that has had a prompt.
    has_history: bool,
    last_used: Instant,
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

type Held = OwnedMutexGuard<Option<Connection>>;

impl Delegation {
    /// A session whose CLI did not start is returned too, as a tombstone that says why.
    pub async fn start_session(self: &Arc<Self>, launch: Launch) -> Result<Arc<Session>> {
        workspace::refuse_runaway_delegation()?;
        let session = Arc::new(self.new_session(launch)?);
        let mut held = session.hold()?;
        self.register(&session)?;
        self.runs.spawn(self.clone().watch_over(session.clone()));

        match self.connect(&session, &mut held, session.state().mode).await {
            Ok(()) => session
                .update(|state| state.phase = if state.phase == Phase::Starting { Phase::Live } else { state.phase }),
            Err((kind, failure)) => {
                session.update(|state| state.failure_kind = Some(kind));
                drop(held);
                session.close(Some(failure)).await;
            }
        }
        Ok(session)
    }

    pub fn session(&self, id: &str) -> Result<Arc<Session>> {
        let found = self.sessions.lock().iter().find(|session| session.id == id).cloned();
        found.ok_or_else(|| {
            Code::UnknownSession.because(format!("This server has no session `{}`.", text::excerpt(id, 80)))
        })
    }

    /// Between a mode that writes and one that does not, this restarts the CLI, whose rules are read once.
    pub async fn set_mode(&self, session: &Session, mode: Mode) -> Result<()> {
        refuse_writing_subagent(session.subagent.as_ref(), mode)?;
        let mut held = session.hold()?;
        let changed = match held.as_mut().filter(|connection| connection.may_write == mode.may_write()) {
            Some(connection) => cli::promptly(connection.set_mode(mode)).await.map_err(|failure| Failure {
                code: if failure.code == Code::TimedOut { Code::ModeTimeout } else { failure.code },
                ..failure
            }),
            None => self.connect(session, &mut held, mode).await.map_err(|(_, failure)| {
                session.begin_closing(Some(failure.clone()));
                failure
            }),
        };
        changed.map(|()| session.update(|state| state.mode = mode))
    }

    fn new_session(&self, launch: Launch) -> Result<Session> {
        if self.runs.cursor.is_fake() {
            return Err(Code::CliUnavailable.because(
                "CURSOR_BACKEND=fake has no sessions, as they would be real and billed. Remove that setting.",
            ));
        }
        let cwd = self.workspace(&launch.cwd)?;
        let (subagent, _) = subagents::pick(&cwd, launch.subagent.as_deref(), "")?;
        refuse_writing_subagent(subagent.as_ref(), launch.mode)?;
        if launch.plugin_dirs.len() > 32 || !launch.plugin_dirs.iter().all(|folder| folder.is_absolute()) {
            return Err(Code::InvalidArgs.because("`plugin_dirs` takes up to 32 absolute paths.").at("plugin_dirs"));
        }
        // It names a folder.
        let is_plain = |id: &String| {
            (1..=128).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        if !launch.resume.iter().all(is_plain) {
            return Err(Code::InvalidArgs
                .because("`cursor_session_id` is not an id that Cursor gives.")
                .at("cursor_session_id"));
        }
        let state = State {
            phase: Phase::Starting,
            mode: launch.mode,
            model: None,
            has_history: launch.resume.is_some(),
            cursor_session_id: launch.resume,
            terminal_reason: None,
            failure_kind: None,
            last_turn: None,
            notes: Vec::new(),
            wish: launch.model,
            last_used: Instant::now(),
        };
        let (connection, active_turn, closing, closed) = Default::default();
        let id = format!("session_{}", &secrets::random_token()[..16]);
        Ok(Session {
            id,
            cwd,
            plugin_dirs: launch.plugin_dirs,
            subagent,
            state: Mutex::new(state),
            connection,
            active_turn,
            closing,
            closed,
        })
    }

    fn register(&self, session: &Arc<Session>) -> Result<()> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|known| !known.closed.is_cancelled() || known.state().last_used.elapsed() < CLOSED_KEPT_FOR);
        let live: Vec<_> = sessions.iter().filter(|known| !known.closed.is_cancelled()).collect();
        if live.len() >= MOST_LIVE {
            let ids = text::join(live.iter().map(|known| &known.id), ", ");
            return Err(Code::ResourceLimit.because(format!("{MOST_LIVE} sessions are open already: {ids}.")));
        }
        let resumed = session.state().cursor_session_id;
        if let Some(twin) = live.iter().find(|known| resumed.is_some() && known.state().cursor_session_id == resumed) {
            return Err(Code::Conflict
                .because(format!("That session is still open, as {}. Use that id, or close it first.", twin.id)));
        }
        if sessions.len() - live.len() >= MOST_CLOSED
            && let Some(oldest) = sessions.iter().position(|known| known.closed.is_cancelled())
        {
            sessions.remove(oldest);
        }
        sessions.push(session.clone());
        Ok(())
    }

    /// The one place where a session's process is ended.
    async fn watch_over(self: Arc<Self>, session: Arc<Session>) {
        while !session.closing.is_cancelled() {
            tokio::select! {
                () = session.closing.cancelled() => {}
                () = self.runs.closing() => session.begin_closing(Some(runs::shutting_down())),
                () = sleep(WATCH_EVERY) => session.check_health(),
            }
        }
        if let Some(turn) = &*session.active_turn.lock() {
            turn.stop.request(Code::Cancelled.because("The session was closed."));
        }
        if let Some(connection) = session.connection.lock().await.take() {
            connection.stop().await;
        }
        session.update(|state| state.phase = Phase::Tombstone);
        session.closed.cancel();
    }
}

impl Session {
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

    fn begin_closing(&self, why: Option<Failure>) {
        if !self.closing.is_cancelled() {
            self.update(|state| (state.phase, state.terminal_reason) = (Phase::Closing, why));
            self.closing.cancel();
        }
    }

    fn check_health(&self) {
        let Ok(mut idle) = self.connection.try_lock() else { return };
        if let Some(Err(failure)) = idle.as_mut().map(Connection::tidy) {
            self.begin_closing(Some(failure));
        } else if self.state().last_used.elapsed() > LONGEST_IDLE {
            self.begin_closing(Some(Code::TimedOut.because("The session was idle for 15 minutes.")));
        }
    }

    /// Never waits: a second prompt would make Cursor cancel the running one.
    fn hold(&self) -> Result<Held> {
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

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.last_used = Instant::now();
    }
}

fn refuse_writing_subagent(subagent: Option<&Definition>, mode: Mode) -> Result<()> {
    match subagent.filter(|subagent| subagent.readonly && mode.may_write()) {
        Some(subagent) => Err(Code::InvalidArgs
            .because(format!("The subagent `{}` is read-only. Use the mode `ask` or `plan`.", subagent.name))),
        None => Ok(()),
    }
}
