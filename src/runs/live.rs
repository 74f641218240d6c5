//! A run in progress, and its record.
//!
//! Changes gather in memory until [`LiveRun::save`], so that a quick run costs two transactions.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::SetOnce;
use uuid::Uuid;

use super::slots::{Slot, Ticket};
use super::{Runs, shutting_down};
use crate::model::Model;
use crate::store::{Kind, Level, Part, Run, RunEvent, Status, Transaction};
use crate::types::backend::Backend;
use crate::types::event::Outcome;
use crate::types::failure::{Failure, Result};
use crate::util::{clock, text};

const MAX_TITLE_BYTES: usize = 140;
/// This is far more than the title and the search take, so that no secret is cut in two where they look.
const BEGINNING_BYTES: usize = 16 * 1024;
const MAX_NOTE_BYTES: usize = 1000;
const MAX_NOTES: usize = 2000;

/// A request to stop a run, with the reason. The first one counts.
#[derive(Clone, Default)]
pub struct Stop(Arc<SetOnce<Failure>>);

impl Stop {
    pub fn request(&self, why: Failure) {
        self.0.set(why).ok();
    }

    pub async fn requested(&self) -> Failure {
        self.0.wait().await.clone()
    }
}

pub struct NewRun<'a, D> {
    pub kind: Kind,
    pub backend: Backend,
    pub model: &'a Model,
    /// `None` starts a new one.
    pub conversation: Option<String>,
    /// What was asked. `None` keeps all of the run's text off the disk.
    pub prompt: Option<&'a str>,
    pub details: D,
}

pub struct LiveRun<D> {
    pub run: Run<D>,
    /// This is committed along with the run at the next save.
    pub transaction: Transaction,
    pub stop: Stop,
    /// The model has written or done something.
    pub has_produced: bool,
    pub(super) runs: Arc<Runs>,
    ticket: Option<Ticket>,
    /// The start of the prompt, if text is kept.
    prompt: Option<String>,
    notes: Vec<RunEvent>,
    note_count: usize,
    /// The row is inserted as the run began. Until this is set, that is still to be committed.
    is_inserted: bool,
    is_searchable: bool,
}

impl Runs {
    /// A run slot, or a place in the queue for one. Refuses at once if that is full.
    pub fn ticket(&self, backend: Backend) -> Result<Ticket> {
        if self.closing.is_cancelled() {
            return Err(shutting_down());
        }
        self.slots.ticket(backend)
    }

    pub fn begin<D: Serialize>(self: &Arc<Self>, ticket: Ticket, new: NewRun<D>) -> LiveRun<D> {
        let is_admitted = matches!(ticket, Ticket::Admitted(_));

        let prompt = new.prompt.map(|prompt| self.beginning(prompt));
        let now = clock::now();
        let id = format!("{}_{}", new.kind.id_prefix(), Uuid::now_v7().simple());
        let run = Run {
            conversation: new.conversation.map_or_else(|| id.clone(), |name| self.redactor.clean(name)),
            id,
            kind: new.kind,
            backend: new.backend,
            model: new.model.id.clone(),
            status: if is_admitted { Status::Running } else { Status::Queued },
            title: prompt.as_deref().map(|prompt| text::excerpt(prompt, MAX_TITLE_BYTES)),
            created_at: now,
            admitted_at: is_admitted.then_some(now),
            started_at: None,
            first_token_at: None,
            ended_at: None,
            error: None,
            params: new.model.params.clone(),
            details: new.details,
        };
        let mut transaction = Transaction::default();
        transaction.insert_run(&run, self.owner.id());
        let stop = Stop::default();
        self.live.lock().insert(run.id.clone(), stop.clone());

        LiveRun {
            run,
            transaction,
            stop,
            has_produced: false,
            runs: self.clone(),
            ticket: Some(ticket),
            prompt,
            notes: Vec::new(),
            note_count: 0,
            is_inserted: false,
            is_searchable: false,
        }
    }

    fn beginning(&self, whole: &str) -> String {
        self.redactor.clean(text::head(whole, BEGINNING_BYTES))
    }
}

impl<D: Serialize> LiveRun<D> {
    /// Waits in the queue if it has to, unless the caller is `abandoned` first.
    pub(super) async fn slot(&mut self, abandoned: impl Future<Output = Failure>) -> Result<Slot> {
        let ticket = match self.ticket.take() {
            Some(ticket) => ticket,
            None => self.runs.slots.ticket(self.run.backend)?,
        };
        if let Ticket::Admitted(slot) = ticket {
            return Ok(slot);
        }
        self.note(Level::Info, "queued", "waiting for a run slot");
        self.save().await?;
        let slot = tokio::select! {
            biased;
            why = self.stop.requested() => return Err(why),
            why = abandoned => return Err(why),
            slot = ticket.slot() => slot?,
        };
        self.run.status = Status::Running;
        self.run.admitted_at = Some(clock::now());
        Ok(slot)
    }

    pub fn keeps_text(&self) -> bool {
        self.prompt.is_some()
    }

    /// Adds a step to the timeline. `message` must hold none of the user's text unless that is kept.
    pub fn note(&mut self, level: Level, kind: &str, message: impl Into<String>) {
        self.note_count += 1;
        if self.note_count <= MAX_NOTES || self.run.ended_at.is_some() {
            let message = text::excerpt(&self.runs.redactor.clean(message), MAX_NOTE_BYTES);
            self.notes.push(RunEvent {
                run_id: self.run.id.clone(),
                at: clock::now(),
                level,
                kind: kind.to_owned(),
                message,
            });
        }
    }

    /// Does nothing for a run whose text is not kept.
    pub fn keep(&mut self, part: Part, documents: &[impl Serialize]) {
        if self.keeps_text() {
            let bodies = documents.iter().filter_map(|document| self.runs.redactor.to_clean_json(document).ok());
            self.transaction.add_part(&self.run.id, part, bodies.collect());
        }
    }

    pub(super) fn mark_started(&mut self, cursor_run_id: &str) {
        self.run.started_at = Some(clock::now());
        self.note(Level::Info, "started", format!("Cursor accepted it as {cursor_run_id}"));
    }

    pub(super) fn mark_first_token(&mut self) {
        self.has_produced = true;
        if self.run.first_token_at.is_none() {
            self.run.first_token_at = Some(clock::now());
            self.note(Level::Info, "first_token", "the answer begins");
        }
    }

    pub async fn save(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_inserted, true) || self.run.ended_at.is_some() {
            self.transaction.update_run(&self.run);
        }
        self.transaction.add_events(std::mem::take(&mut self.notes));
        self.runs.store.commit(std::mem::take(&mut self.transaction)).await
    }

    /// Lets the dashboard follow a run that takes a while. The run goes on even if this fails.
    pub(super) async fn save_progress(&mut self) {
        if self.notes.is_empty() {
            return;
        }
        if let (false, Some(prompt)) = (std::mem::replace(&mut self.is_searchable, true), &self.prompt) {
            self.transaction.make_searchable(&self.run.id, prompt, "");
        }
        if let Err(failure) = self.save().await {
            tracing::warn!(run = %self.run.id, "{failure}");
        }
    }

    /// Returns the outcome to tell the client: a run is completed only once that is on disk.
    pub async fn finish(&mut self, outcome: Outcome, answer: &str) -> Outcome {
        let (status, level, error) = match &outcome {
            Outcome::Completed => (Status::Completed, Level::Info, None),
            Outcome::Incomplete => (Status::Incomplete, Level::Warn, None),
            Outcome::Cancelled(why) => (Status::Cancelled, Level::Warn, Some(why)),
            Outcome::Failed(why) => (Status::Failed, Level::Error, Some(why)),
        };
        let now = clock::now();
        (self.run.status, self.run.ended_at, self.run.error) = (status, Some(now), error.cloned());
        let took = format!("{} ms", now - self.run.created_at);
        let message = error.map_or_else(|| format!("after {took}"), |why| format!("{}: {why}", why.code));
        self.note(level, &status.to_string(), &message);
        let Run { id, model, backend, .. } = &self.run;
        match level {
            Level::Error => tracing::warn!("{id} {status} on {backend} {model}, {message}"),
            _ => tracing::info!("{id} {status} on {backend} {model}, {message}"),
        }

        if let Some(prompt) = &self.prompt {
            self.transaction.make_searchable(id, prompt, &self.runs.beginning(answer));
        }
        match self.save().await {
            Err(failure) if error.is_none() => {
                tracing::error!(run = %self.run.id, "{failure}");
                Outcome::Failed(failure)
            }
            _ => outcome,
        }
    }
}

impl<D> Drop for LiveRun<D> {
    fn drop(&mut self) {
        self.runs.live.lock().remove(&self.run.id);
    }
}
