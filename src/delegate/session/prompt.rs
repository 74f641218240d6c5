//! One turn of a session, from its prompt to its record.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::{Held, Session, cli};
use crate::backend::Backend;
use crate::cursor::acp::Connection;
use crate::delegate::bounds::Bounds;
use crate::delegate::turn::{Progress, Turn};
use crate::delegate::{Delegation, Record};
use crate::event::Outcome;
use crate::failure::{Code, Result};
use crate::model::Wish;
use crate::question::Answer;
use crate::runs::{NewRun, Stop};
use crate::store::{Details, Kind, Level};

const LONGEST_PROMPT: usize = 64_000;
const LONGEST_ANSWER: usize = 1024 * 1024;
const LONGEST_TURN: Duration = Duration::from_secs(60 * 60);

pub struct ActiveTurn {
    pub id: String,
    pub stop: Stop,
    pub progress: watch::Sender<Progress>,
    pub answers: mpsc::Sender<Answer>,
}

pub fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() || prompt.len() > LONGEST_PROMPT {
        return Err(Code::InvalidArgs
            .because("`prompt` takes 1 to 64,000 bytes. Name files rather than quoting them.")
            .at("prompt"));
    }
    Ok(())
}

impl Delegation {
    /// Returns the turn's id at once. `change` holds only what is to differ from the session's model.
    pub async fn send_prompt(self: &Arc<Self>, session: &Arc<Session>, prompt: String, change: Wish) -> Result<String> {
        check_prompt(&prompt)?;
        let mut held = session.hold()?;
        let state = session.state();
        let has_change = change.spec.is_some() || !change.params.is_empty();
        if let Some(connection) = held.as_mut().filter(|_| has_change || state.model.is_none()) {
            let kept = if change.spec.is_some() { Wish::default() } else { state.wish };
            let wish =
                Wish { spec: change.spec.or(kept.spec), params: [change.params, kept.params].concat(), effort: None };
            cli::promptly(self.choose_model(session, connection, wish)).await?;
        }

        let model = session.state().model.ok_or_else(|| Code::CliFailed.because("The session has no process."))?;
        let details = Details { cwd: Some(session.cwd.to_string_lossy().into_owned()), ..Details::default() };
        let new = NewRun {
            kind: Kind::Session,
            backend: Backend::Acp,
            model: &model,
            conversation: Some(session.id.clone()),
            prompt: Some(&prompt),
            details,
        };
        let live = self.runs.begin(self.runs.ticket(Backend::Acp)?, new);
        let bounds = if state.mode.may_write() { Bounds::Open } else { Bounds::NoWrites };
        let mut turn = Turn::new(self, live, &session.cwd, &prompt, bounds, LONGEST_ANSWER);
        turn.live.note(Level::Info, "mode", state.mode.to_string());
        turn.live.save().await?;

        let (id, (answers, answer_receiver)) = (turn.live.run.id.clone(), mpsc::channel(16));
        *session.active_turn.lock() =
            Some(ActiveTurn { id: id.clone(), stop: turn.live.stop.clone(), progress: turn.progress.clone(), answers });
        // The CLI has no system prompt.
        let role = session.subagent.as_ref().filter(|_| !state.has_history);
        let prompt = role.map(|subagent| format!("{}\n\n", subagent.prompt)).unwrap_or_default() + &prompt;
        self.runs.spawn(take_turn(session.clone(), held, turn, prompt, answer_receiver));
        Ok(id)
    }

    /// Also after a restart, when the session itself is gone.
    pub async fn session_turn(&self, session_id: &str, turn_id: &str) -> Result<Arc<Record>> {
        match self.record(turn_id, Kind::Session).await {
            Ok(record) if record.run.conversation == session_id => Ok(record),
            other => {
                self.session(session_id)?;
                other?;
                Err(Code::UnknownTurn.because(format!("`{turn_id}` is a turn of another session.")))
            }
        }
    }
}

async fn take_turn(
    session: Arc<Session>,
    mut held: Held,
    mut turn: Turn,
    prompt: String,
    answers: mpsc::Receiver<Answer>,
) {
    let mut outcome =
        converse(&session, held.as_mut(), &mut turn, &prompt, answers).await.unwrap_or_else(Outcome::from);
    // A process that cannot be trusted to have stopped must not go on changing files.
    if let Some(Err(failure)) = held.as_mut().map(Connection::tidy) {
        session.begin_closing(Some(failure));
        if let Some(connection) = held.take() {
            connection.stop().await;
        }
    }
    let (evidence, _) = turn.take_stock(&mut outcome).await;
    turn.finish(outcome, &evidence).await;

    // The session is free before anyone hears that the turn has ended.
    let ended = session.active_turn.lock().take();
    session.update(|state| state.last_turn = ended.map(|turn| turn.id));
    drop(held);
}

async fn converse(
    session: &Session,
    connection: Option<&mut Connection>,
    turn: &mut Turn,
    prompt: &str,
    answers: mpsc::Receiver<Answer>,
) -> Result<Outcome> {
    let connection = connection.filter(|_| !session.closing.is_cancelled());
    let connection = connection.ok_or_else(|| Code::Cancelled.because("The session was closed."))?;
    let _slot = turn.live.slot(std::future::pending()).await?;
    turn.take_snapshot().await?;
    // The model can leave `plan` by itself, and nothing says so.
    cli::promptly(connection.set_mode(session.state().mode)).await?;
    session.update(|state| state.has_history = true);

    let (sender, events) = mpsc::channel(256);
    let stop = turn.live.stop.clone();
    let deadline = async {
        tokio::time::sleep(LONGEST_TURN).await;
        stop.request(Code::TimedOut.because("The turn took more than an hour, so it was stopped."));
        std::future::pending().await
    };
    tokio::select! {
        outcome = turn.follow(connection.prompt(prompt, sender, answers), events) => Ok(outcome),
        never = deadline => never,
    }
}
