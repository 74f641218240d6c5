//! One turn of a session, from its prompt to its record.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};

use super::session::{ActiveTurn, Held, Session};
use super::{Sessions, cli};
use crate::cursor::acp::Connection;
use crate::delegated::{Record, Watcher, project};
use crate::model::ModelRequest;
use crate::runs::{self, AgentUse, LiveRun, NewRun, Slot, Ticket, UpstreamRun, Work};
use crate::store::{Kind, Level, Part, SessionDetails, Status};
use crate::types::backend::Backend;
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{Item, Role};
use crate::types::origin::Origin;
use crate::types::question::Answer;
use crate::util::awake::Timer;
use crate::workspace::bounds::Bounds;

const MAX_PROMPT_BYTES: usize = 64_000;
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const TURN_TIMEOUT: Duration = Duration::from_secs(60 * 60);

type Live = LiveRun<SessionDetails>;

struct Turn {
    session: Arc<Session>,
    /// The task that talks to the CLI locks this for as long as it runs.
    held: Arc<Mutex<Held>>,
    watcher: Watcher,
    prompt: String,
    /// This moves to that task.
    answers: Option<mpsc::Receiver<Answer>>,
    time_limit: Timer,
}

pub fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() || prompt.len() > MAX_PROMPT_BYTES {
        return Err(Code::InvalidArgs
            .because("`prompt` takes 1 to 64,000 bytes. Name files rather than quoting them.")
            .at("prompt"));
    }
    Ok(())
}

impl Sessions {
    /// Returns the turn's id at once. `change` holds only what is to differ from the session's model.
    pub async fn send_prompt(&self, session: &Arc<Session>, prompt: String, change: ModelRequest) -> Result<String> {
        check_prompt(&prompt)?;
        let mut held = session.hold()?;
        // An earlier turn, or a `git pull`, may have brought some.
        project::refuse_own_hooks(&self.settings, &session.cwd)?;
        self.runs.check_room_for_delegated(1).await?;
        let state = session.state();
        let has_change = change.spec.is_some() || !change.params.is_empty();
        if let Some(connection) = held.as_mut().filter(|_| has_change || state.model.is_none()) {
            let kept = if change.spec.is_some() { ModelRequest::default() } else { state.requested };
            let params = [change.params, kept.params].concat();
            let requested = ModelRequest { spec: change.spec.or(kept.spec), params, effort: None };
            cli::promptly(self.choose_model(session, connection, requested)).await?;
        }
        let model = session.state().model.ok_or_else(|| Code::CliFailed.because("The session has no process."))?;

        let cwd = session.cwd.to_string_lossy().into_owned();
        let new = NewRun {
            origin: Origin { project: Some(cwd.clone()), ..Origin::default() },
            kind: Kind::Session,
            backend: Backend::Acp,
            model: &model,
            conversation: Some(session.id.clone()),
            prompt: Some(&prompt),
            details: SessionDetails { cwd, ..SessionDetails::default() },
        };
        let mut live = self.runs.begin(Ticket::Delegated, new);
        live.keep(Part::Input, &[Item::said(Role::User, &prompt)]);
        let bounds = if state.mode.may_write() { Bounds::Open } else { Bounds::NoWrites };
        let watcher = Watcher::new(&self.delegated, &live.run.id, &session.cwd, bounds, MAX_ANSWER_BYTES);
        live.note(Level::Info, "mode", state.mode.to_string());
        live.save().await?;

        let id = live.run.id.clone();
        let (answers, answer_receiver) = mpsc::channel(16);
        *session.active_turn.lock() =
            Some(ActiveTurn { id: id.clone(), stop: live.stop.clone(), state: watcher.state.clone(), answers });
        // The CLI has no system prompt.
        let role = session.subagent.as_ref().filter(|_| !state.has_history);
        let turn = Turn {
            session: session.clone(),
            held: Arc::new(Mutex::new(held)),
            watcher,
            prompt: role.map(|subagent| format!("{}\n\n", subagent.prompt)).unwrap_or_default() + &prompt,
            answers: Some(answer_receiver),
            time_limit: Timer::new(TURN_TIMEOUT),
        };
        self.runs.spawn(turn.run(live));
        Ok(id)
    }

    /// This works after a restart too, when the session itself is gone.
    pub async fn turn(&self, session_id: &str, turn_id: &str) -> Result<Arc<Record>> {
        match self.delegated.record(turn_id, Kind::Session).await {
            Ok(record) if record.run.conversation == session_id => Ok(record),
            other => {
                self.get(session_id)?;
                other?;
                Err(Code::UnknownTurn.because(format!("`{turn_id}` is a turn of another session.")))
            }
        }
    }
}

impl Turn {
    async fn run(mut self, mut live: Live) {
        let outcome = runs::drive(&mut live, &mut self).await;
        let mut held = self.held.lock().await;
        // A process that cannot be trusted to have stopped must not go on changing files.
        if let Some(Err(failure)) = held.as_mut().map(Connection::tidy) {
            self.session.begin_closing(Some(failure));
            if let Some(connection) = held.take() {
                connection.stop().await;
            }
        }
        drop(held);
        let findings = self.watcher.findings().await;
        live.run.details.settle();
        self.watcher.finish(live, outcome, findings).await;

        // The session is free before anyone hears that the turn has ended.
        let ended = self.session.active_turn.lock().take();
        self.session.update(|state| state.last_turn = ended.map(|turn| turn.id));
        drop(self.held);
    }
}

impl Work for Turn {
    type Details = SessionDetails;

    async fn start(&mut self, live: &mut Live, _: &Slot) -> Result<UpstreamRun> {
        let closed = || Code::Cancelled.because("The session was closed.");
        let mut held = self.held.clone().lock_owned().await;
        let connection = held.as_mut().filter(|_| !self.session.closing.is_cancelled()).ok_or_else(closed)?;
        let answers = self.answers.take().ok_or_else(closed)?;
        live.save().await?;
        self.watcher.take_snapshot(&live.stop).await?;
        self.watcher.follow_processes(connection.process_tag());
        // The model can leave `plan` by itself, and nothing says so.
        cli::promptly(connection.set_mode(self.session.state().mode)).await?;
        self.session.update(|state| state.has_history = true);
        self.time_limit = Timer::new(TURN_TIMEOUT);
        let prompt = self.prompt.clone();
        Ok(live.send_to_cli(prompt.len(), async move |channels| {
            if let Some(connection) = held.as_mut() {
                connection.prompt(&prompt, channels.events, answers).await;
            }
        }))
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        self.watcher.take(live, event)
    }

    fn estimate(&mut self, live: &mut Live, _: &UpstreamRun) -> Option<Usage> {
        self.watcher.estimate(live, self.prompt.len())
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        self.watcher.stop(live, upstream, outcome).await;
    }

    fn agent_use(&self) -> AgentUse {
        AgentUse::Irreplaceable
    }

    async fn abandoned(&mut self) -> Failure {
        self.time_limit.elapsed().await;
        Code::TimedOut.because("The turn took more than an hour, so it was stopped.")
    }

    async fn report_progress(&mut self, live: &mut Live) {
        let progress = Some(self.watcher.progress());
        live.has_news |= live.run.details.progress != progress;
        live.run.details.progress = progress;

        let requests = self.watcher.pending_requests();
        if requests != live.run.details.requests {
            let pending = self.watcher.pending_titles();
            live.run.status = if pending.is_empty() { Status::Running } else { Status::Waiting };
            let message = if pending.is_empty() { "answered".to_owned() } else { pending.join("; ") };
            live.note(Level::Info, &live.run.status.to_string(), message);
            live.run.details.pending = pending;
            live.run.details.requests = requests;
        }
    }
}
