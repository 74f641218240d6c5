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
use crate::store::{Details, Kind, Level, Part, Run, RunEvent, Status, Transaction, UnfinishedRun};
use crate::types::backend::Backend;
use crate::types::event::Outcome;
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::Item;
use crate::types::origin::Origin;
use crate::util::redact::Redactor;
use crate::util::{clock, text};

const MAX_TITLE_BYTES: usize = 140;
/// This is far more than the title and the search take, so that no secret is cut in two where they look.
const BEGINNING_BYTES: usize = 16 * 1024;
const MAX_NOTE_BYTES: usize = 4000;
const MAX_NOTES: usize = 2000;
const MAX_CLIENT_BYTES: usize = 60;
const MAX_PROJECT_BYTES: usize = 1000;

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

    /// Gives the work up as soon as a stop is requested.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            why = self.requested() => Err(why),
            result = work => result,
        }
    }
}

pub struct NewRun<'a, D> {
    pub kind: Kind,
    pub backend: Backend,
    pub model: &'a Model,
    pub origin: Origin,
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
    /// The model has written or done something, or Cursor has billed it.
    pub has_produced: bool,
    /// The run has changed in a way that its watchers should see, although no note says so.
    pub has_news: bool,
    pub(super) runs: Arc<Runs>,
    ticket: Option<Ticket>,
    /// It is kept until the run's bill is on record, as the next in the queue is checked against the budget.
    pub(super) held_slot: Option<Slot>,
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

    /// Refuses `count` more delegated runs, if the budget is used up or they could not even wait for a slot.
    pub async fn check_room_for_delegated(&self, count: usize) -> Result<()> {
        if self.closing.is_cancelled() {
            return Err(shutting_down());
        }
        self.check_budget().await?;
        self.slots.check_room_for_delegated(&self.store, count).await
    }

    pub fn begin<D: Serialize>(self: &Arc<Self>, ticket: Ticket, new: NewRun<D>) -> LiveRun<D> {
        let is_admitted = matches!(ticket, Ticket::Admitted(_));

        let prompt = new.prompt.map(|prompt| self.beginning(prompt));
        let mut origin = new.origin;
        if new.kind.is_delegated() {
            origin.client = Some(self.delegating_client());
        }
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
            origin: clean_origin(origin, &self.redactor),
            details: new.details,
        };
        let mut live = self.track(run, ticket, prompt);
        live.transaction.insert_run(&live.run, self.owner.id());
        live
    }

    /// Makes a delegated run of `owner` ours. Returns `None` if it has ended, or another process was first.
    pub async fn take_over<D>(
        self: &Arc<Self>,
        id: &str,
        owner: &str,
        convert: impl FnOnce(Details) -> Option<D>,
    ) -> Result<Option<LiveRun<D>>> {
        let run = self.store.existing_run(id).await?.run.convert_details(convert);
        let asked: Option<Item> = self.store.part(id, Part::Input).await?.pop();
        let prompt = asked.map(|item| self.beginning(&item.text())).unwrap_or_default();
        let Some(run) = run.filter(|run| !self.live.lock().contains_key(&run.id)) else { return Ok(None) };
        // It is tracked first, or our own sweep could find it unattended.
        let mut live = self.track(run, Ticket::Delegated, Some(prompt));
        live.is_inserted = true;
        self.store.commit_eventually(Transaction::default().hand_over_run(id, owner, self.owner.id())).await?;
        let is_ours = |run: &UnfinishedRun| run.id == id && run.owner == self.owner.id();
        Ok(self.store.unfinished_runs().await?.iter().any(is_ours).then_some(live))
    }

    fn track<D>(self: &Arc<Self>, run: Run<D>, ticket: Ticket, prompt: Option<String>) -> LiveRun<D> {
        let stop = Stop::default();
        self.live.lock().insert(run.id.clone(), stop.clone());
        LiveRun {
            run,
            transaction: Transaction::default(),
            has_news: false,
            stop,
            has_produced: false,
            runs: self.clone(),
            ticket: Some(ticket),
            held_slot: None,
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
        let runs = self.runs.clone();
        if !matches!(ticket, Ticket::Delegated) || !runs.slots.is_turn_of(&runs.store, &self.run.id).await? {
            self.note(Level::Info, "queued", "waiting for a run slot");
            self.save().await?;
        }
        let slot = tokio::select! {
            biased;
            why = self.stop.requested() => return Err(why),
            why = abandoned => return Err(why),
            slot = runs.slots.wait(ticket, &runs.store, &self.run.id) => slot?,
        };
        // Others may have used the budget up meanwhile. A cloud job that is picked up again is already paid for.
        if self.run.admitted_at.is_none() {
            runs.check_budget().await?;
        }
        self.run.status = Status::Running;
        self.run.admitted_at.get_or_insert_with(clock::now);
        Ok(slot)
    }

    pub fn keeps_text(&self) -> bool {
        self.prompt.is_some()
    }

    /// Adds a step to the timeline. `message` must hold none of the user's text unless that is kept.
    pub fn note(&mut self, level: Level, kind: &str, message: impl Into<String>) {
        self.note_count += 1;
        if self.note_count <= MAX_NOTES || self.run.ended_at.is_some() {
            let message = text::keep_ends(&self.runs.redactor.clean(message), MAX_NOTE_BYTES);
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
        self.run.started_at.get_or_insert_with(clock::now);
        self.note(Level::Info, "started", format!("Cursor accepted it as {cursor_run_id}"));
    }

    pub(super) fn mark_first_token(&mut self) {
        self.has_produced = true;
        if self.run.first_token_at.is_none() {
            self.run.first_token_at = Some(clock::now());
            self.note(Level::Info, "first_token", "the answer begins");
        }
    }

    /// A client waits for a response, so that fails if the database does. Delegated work is written late instead.
    pub async fn save(&mut self) -> Result<()> {
        let can_wait = self.run.kind.is_delegated() && self.is_inserted;
        self.gather();
        let transaction = std::mem::take(&mut self.transaction);
        if can_wait {
            self.runs.store.commit_eventually(&transaction).await
        } else {
            self.runs.store.commit(transaction).await
        }
    }

    /// Lets others follow a run that takes a while. If the database is busy, the next save makes up for it.
    pub(super) async fn save_progress(&mut self) {
        if self.notes.is_empty() && !self.has_news {
            return;
        }
        let mut transaction = self.transaction.clone();
        if let (false, Some(prompt)) = (self.is_searchable, &self.prompt) {
            transaction.make_searchable(&self.run.id, prompt, "");
        }
        transaction.update_run(&self.run).add_events(self.notes.clone());
        if self.runs.store.commit_if_free(&transaction).await.is_ok() {
            self.transaction = Transaction::default();
            self.notes.clear();
            self.has_news = false;
            self.is_searchable = true;
        }
    }

    fn gather(&mut self) {
        if std::mem::replace(&mut self.is_inserted, true) || self.run.ended_at.is_some() {
            self.transaction.update_run(&self.run);
        }
        self.transaction.add_events(std::mem::take(&mut self.notes));
    }

    /// Returns the outcome to tell the client: a run is completed only once that is on disk.
    pub async fn finish(&mut self, outcome: Outcome, answer: &str) -> Outcome {
        let (status, level, error) = match &outcome {
            Outcome::Completed => (Status::Completed, Level::Info, None),
            Outcome::Incomplete => (Status::Incomplete, Level::Warn, None),
            Outcome::Cancelled(why) => (Status::Cancelled, Level::Warn, Some(why)),
            Outcome::Failed(why) if why.code == Code::Interrupted => (Status::Interrupted, Level::Error, Some(why)),
            Outcome::Failed(why) => (Status::Failed, Level::Error, Some(why)),
        };
        let now = self.run.ended_at.unwrap_or_else(clock::now);
        (self.run.status, self.run.ended_at, self.run.error) = (status, Some(now), error.cloned());
        let took = format!("{} ms", now - self.run.created_at);
        let message = match error {
            Some(why) => format!("{}: {why}", why.code),
            None if status == Status::Incomplete => format!("cut at the request's limit on output tokens after {took}"),
            None => format!("after {took}"),
        };
        if let Some(why) = error {
            self.runs.recheck_account_after(why);
        }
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

/// A client names itself and its folder, so either can be anything.
pub(super) fn clean_origin(origin: Origin, redactor: &Redactor) -> Origin {
    let clean = |name: Option<String>, max_bytes| {
        let name = redactor.clean(name?).replace(char::is_control, "");
        Some(text::head(&name, max_bytes).to_owned()).filter(|name| !name.trim().is_empty())
    };
    Origin {
        client: clean(origin.client, MAX_CLIENT_BYTES),
        project: clean(origin.project, MAX_PROJECT_BYTES),
        ..origin
    }
}

impl<D> Drop for LiveRun<D> {
    fn drop(&mut self) {
        self.runs.live.lock().remove(&self.run.id);
    }
}
