//! Sessions: work with a person in the loop, on Cursor's command-line agent.

mod answers;
mod cli;
mod session;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::config::Settings;
use crate::cursor::Cursor;
use crate::delegated::{DelegatedRuns, project};
use crate::runs::{self, Runs};
use crate::store::Store;
use crate::subagents::{self, Definition};
use crate::types::failure::{Code, Failure, Result};
use crate::util::text;

pub use crate::cursor::acp::Mode;
pub use session::{NewSession, Phase, Session};
pub use turn::check_prompt;

const MAX_LIVE_SESSIONS: usize = 8;
const MAX_CLOSED_SESSIONS: usize = 64;
const CLOSED_KEPT_FOR: Duration = Duration::from_secs(5 * 60);
const WATCH_EVERY: Duration = Duration::from_millis(250);

pub struct Sessions {
    settings: Settings,
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    delegated: Arc<DelegatedRuns>,
    /// The CLI's private configuration goes here.
    scratch: PathBuf,
    sessions: Mutex<Vec<Arc<Session>>>,
}

impl Sessions {
    pub fn new(
        settings: Settings,
        store: Store,
        cursor: Arc<Cursor>,
        runs: Arc<Runs>,
        delegated: Arc<DelegatedRuns>,
        scratch: PathBuf,
    ) -> Self {
        Self { settings, store, cursor, runs, delegated, scratch, sessions: Mutex::default() }
    }

    /// A session whose CLI did not start is returned too, as a tombstone that says why.
    pub async fn start(self: &Arc<Self>, new: NewSession) -> Result<Arc<Session>> {
        project::refuse_runaway_delegation()?;
        let session = Arc::new(self.new_session(new)?);
        let mut held = session.hold()?;
        self.register(&session)?;
        self.runs.spawn(self.clone().supervise(session.clone()));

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

    pub fn get(&self, id: &str) -> Result<Arc<Session>> {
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

    fn new_session(&self, new: NewSession) -> Result<Session> {
        self.cursor.check_sessions_allowed()?;
        let cwd = project::resolve(&self.settings, &new.cwd)?;
        project::refuse_own_hooks(&self.settings, &cwd)?;
        let (subagent, _) = subagents::pick(&cwd, new.subagent.as_deref(), "")?;
        refuse_writing_subagent(subagent.as_ref(), new.mode)?;
        if new.plugin_dirs.len() > 32 || !new.plugin_dirs.iter().all(|folder| folder.is_absolute()) {
            return Err(Code::InvalidArgs.because("`plugin_dirs` takes up to 32 absolute paths.").at("plugin_dirs"));
        }
        // It names a folder.
        let is_plain = |id: &String| {
            (1..=128).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        if !new.resume.iter().all(is_plain) {
            return Err(Code::InvalidArgs
                .because("`cursor_session_id` is not an id that Cursor gives.")
                .at("cursor_session_id"));
        }
        Ok(Session::new(NewSession { cwd, ..new }, subagent))
    }

    fn register(&self, session: &Arc<Session>) -> Result<()> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|known| !known.closed.is_cancelled() || known.state().last_used.elapsed() < CLOSED_KEPT_FOR);
        let live: Vec<_> = sessions.iter().filter(|known| !known.closed.is_cancelled()).collect();
        if live.len() >= MAX_LIVE_SESSIONS {
            let ids = text::join(live.iter().map(|known| &known.id), ", ");
            return Err(Code::ResourceLimit.because(format!("{MAX_LIVE_SESSIONS} sessions are open already: {ids}.")));
        }
        let resumed = session.state().cursor_session_id;
        if let Some(twin) = live.iter().find(|known| resumed.is_some() && known.state().cursor_session_id == resumed) {
            return Err(Code::Conflict
                .because(format!("That session is still open, as {}. Use that id, or close it first.", twin.id)));
        }
        if sessions.len() - live.len() >= MAX_CLOSED_SESSIONS
            && let Some(oldest) = sessions.iter().position(|known| known.closed.is_cancelled())
        {
            sessions.remove(oldest);
        }
        sessions.push(session.clone());
        Ok(())
    }

    /// The one place where a session's process is ended.
    async fn supervise(self: Arc<Self>, session: Arc<Session>) {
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

fn refuse_writing_subagent(subagent: Option<&Definition>, mode: Mode) -> Result<()> {
    match subagent.filter(|subagent| subagent.readonly && mode.may_write()) {
        Some(subagent) => Err(Code::InvalidArgs
            .because(format!("The subagent `{}` is read-only. Use the mode `ask` or `plan`.", subagent.name))),
        None => Ok(()),
    }
}
