//! One stretch of delegated work: watch it, keep it within its bounds, and record what it did.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::bounds::Bounds;
use super::evidence::{self, Evidence};
use super::snapshot::Camera;
use super::tally::Findings;
use super::witness::Witness;
use super::{Delegation, off_thread};
use crate::conversation::{Item, Output, Role};
use crate::event::{Action, Activity, Event, Outcome, Usage};
use crate::failure::{Code, Result};
use crate::question::Question;
use crate::runs::LiveRun;
use crate::store::{Level, Part, Status};
use crate::{files, text};

/// How long an agent gets to stop, before its changes are taken stock of regardless.
pub const STOP_PATIENCE: Duration = Duration::from_secs(8);
const SAVE_PROGRESS_EVERY: Duration = Duration::from_millis(300);
const RECENT_BYTES: usize = 2 * super::EXCERPT_BYTES;
const MOST_PENDING: usize = 8;

#[derive(Clone, Default)]
pub struct Progress {
    /// The end of what the agent has said.
    pub excerpt: String,
    pub answer_bytes: usize,
    pub last_action: String,
    pub actions: usize,
    pub pending: Vec<Question>,
}

/// A finished call of a tool that can change files.
pub struct Deed {
    pub action: Action,
    /// How many deeds had finished when this one began.
    pub began_after: usize,
    pub finished_at: SystemTime,
}

pub struct Turn {
    pub live: LiveRun,
    pub progress: watch::Sender<Progress>,
    pub deeds: Vec<Deed>,
    pub usage: Option<Usage>,
    pub has_used_shell: bool,
    delegation: Arc<Delegation>,
    root: PathBuf,
    bounds: Bounds,
    longest_answer: usize,
    witness: Option<Witness>,
    output: Output,
    /// The calls under way, with the number of deeds before each.
    open_calls: Vec<(String, usize)>,
}

impl Turn {
    pub fn new(
        delegation: &Arc<Delegation>,
        mut live: LiveRun,
        root: &Path,
        prompt: &str,
        bounds: Bounds,
        longest_answer: usize,
    ) -> Self {
        live.keep(Part::Input, &[Item::said(Role::User, prompt)]);
        let (progress, watcher) = watch::channel(Progress::default());
        delegation.active.lock().insert(live.run.id.clone(), watcher);
        let (deeds, output, open_calls) = Default::default();
        let (delegation, root) = (delegation.clone(), root.to_owned());
        Self {
            live,
            progress,
            deeds,
            usage: None,
            has_used_shell: false,
            delegation,
            root,
            bounds,
            longest_answer,
            witness: None,
            output,
            open_calls,
        }
    }

    /// Must be done before the agent starts.
    pub async fn take_snapshot(&mut self) -> Result<()> {
        let Delegation { settings, runs, .. } = &*self.delegation;
        let camera = Camera { root: self.root.clone(), home: settings.home.clone(), redactor: runs.redactor.clone() };
        tokio::select! {
            why = self.live.stop.requested() => return Err(why),
            witness = off_thread(|| Witness::begin(camera)) => self.witness = Some(witness?),
        }
        Ok(())
    }

    /// Returns when `agent` has: it reports to `events`, and stops once that is closed.
    pub async fn follow(&mut self, agent: impl Future<Output = ()>, mut events: mpsc::Receiver<Event>) -> Outcome {
        let (watched, watching_is_over) = tokio::sync::oneshot::channel::<()>();
        let watch = async {
            let outcome = self.watch(&mut events).await.unwrap_or_else(Outcome::from);
            events.close();
            self.progress.send_modify(|progress| progress.pending.clear());
            // What it did just before it was stopped counts too.
            while let Ok(event) = events.try_recv() {
                if let Event::Activity(activity) = event {
                    self.take_activity(*activity).ok();
                }
            }
            drop(watched);
            outcome
        };
        let give_up = async {
            watching_is_over.await.ok();
            sleep(STOP_PATIENCE).await;
        };
        let agent = async {
            tokio::select! {
                () = agent => {}
                () = give_up => {}
            }
        };
        tokio::join!(watch, agent).0
    }

    async fn watch(&mut self, events: &mut mpsc::Receiver<Event>) -> Result<Outcome> {
        let mut saves = interval(SAVE_PROGRESS_EVERY);
        saves.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                why = self.live.stop.requested() => return Err(why),
                _ = saves.tick() => self.save_progress().await,
                event = events.recv() => match Event::or_lost(event) {
                    Event::Ended(outcome) => return Ok(outcome),
                    event => self.take(event)?,
                },
            }
        }
    }

    async fn save_progress(&mut self) {
        let pending: Vec<_> =
            self.progress.borrow().pending.iter().map(|question| self.clean_excerpt(&question.title)).collect();
        if pending != self.live.run.details.pending {
            let (status, message) = if pending.is_empty() {
                (Status::Running, "answered".to_owned())
            } else {
                (Status::Waiting, pending.join("; "))
            };
            self.live.note(Level::Info, &status.to_string(), message);
            (self.live.run.status, self.live.run.details.pending) = (status, pending);
        }
        self.live.save_progress().await;
    }

    fn take(&mut self, event: Event) -> Result<()> {
        if matches!(event, Event::Text(_) | Event::Reasoning(_)) {
            self.live.mark_first_token();
        }
        match event {
            Event::Started { cursor_run_id } => self.live.mark_started(&cursor_run_id),
            Event::MessageEnd => self.output.add(&event),
            Event::Usage(usage) => self.usage = Some(usage),
            Event::Text(delta) => self.take_text(&delta)?,
            Event::Activity(activity) => {
                self.output.add(&Event::MessageEnd);
                self.take_activity(*activity)?;
            }
            Event::Question(_) if self.progress.borrow().pending.len() >= MOST_PENDING => {
                return Err(Code::ResourceLimit.because(format!(
                    "Cursor asked more than {MOST_PENDING} things at once, so the turn was stopped."
                )));
            }
            Event::Question(question) => self.progress.send_modify(|progress| progress.pending.push(*question)),
            _ => {}
        }
        Ok(())
    }

    fn take_text(&mut self, delta: &str) -> Result<()> {
        let fitting = text::head(delta, self.longest_answer - self.answer_bytes());
        self.output.add(&Event::Text(fitting.to_owned()));
        // Nobody waits for this, so nobody is woken.
        self.progress.send_if_modified(|progress| {
            progress.excerpt =
                text::tail(&(progress.excerpt.clone() + text::tail(fitting, RECENT_BYTES)), RECENT_BYTES).to_owned();
            progress.answer_bytes += fitting.len();
            false
        });
        if fitting.len() < delta.len() {
            let mebibytes = self.longest_answer >> 20;
            return Err(Code::TerminalResultLimit
                .because(format!("The answer grew past {mebibytes} MiB, so the turn was stopped.")));
        }
        Ok(())
    }

    fn take_activity(&mut self, Activity { call_id, tool, finished, action }: Activity) -> Result<()> {
        self.live.has_produced = true;
        self.has_used_shell |= matches!(action, Action::Shell { .. });
        if !self.open_calls.iter().any(|(open, _)| *open == call_id) {
            self.open_calls.push((call_id.clone(), self.deeds.len()));
        }
        let (subject, verdict) = match &action {
            Action::Write(paths) => (
                text::join(paths.iter().map(|path| evidence::shown(&self.root, path)), ", "),
                self.judge_write(paths, &tool, finished),
            ),
            // A 0 proves nothing: it is also given for a failed check, and for a command moved to the background.
            Action::Shell { command, exit_code: Some(code), .. } if *code != 0 => {
                (format!("{command} (exit {code})"), Ok(()))
            }
            Action::Shell { command: subject, .. } | Action::Look(subject) => (subject.clone(), Ok(())),
            Action::Unknown => (String::new(), Ok(())),
        };
        let last_action = self.clean_excerpt(&format!("{tool} {subject}"));
        self.progress.send_modify(|progress| {
            (progress.last_action, progress.actions) = (last_action, progress.actions + usize::from(finished))
        });
        if finished {
            self.live.note(Level::Info, &tool, subject);
            let began_after =
                self.open_calls.extract_if(.., |(open, _)| *open == call_id).next().map_or(0, |(_, deeds)| deeds);
            if matches!(action, Action::Write(_) | Action::Shell { .. }) {
                self.deeds.push(Deed { action, began_after, finished_at: SystemTime::now() });
            }
        }
        verdict
    }

    fn judge_write(&mut self, paths: &[PathBuf], tool: &str, finished: bool) -> Result<()> {
        let Some(witness) = &mut self.witness else { return Ok(()) };
        // An edit goes through a link, and a deletion removes the link itself.
        let is_deletion = tool == "delete";
        let resolve = if is_deletion { files::resolve_parent } else { files::resolve };
        let mut verdict = Ok(());
        for path in paths.iter().map(|path| resolve(&self.root.join(path))) {
            let has_changed_it = witness.hear_of(&path, is_deletion, finished);
            verdict = verdict.and(self.bounds.judge_write(&self.root, &path, has_changed_it));
        }
        verdict
    }

    /// Compares the workspace with its snapshot. A problem found only now overrules a completed `outcome`.
    /// Also returns when each file was last written.
    pub async fn take_stock(&mut self, outcome: &mut Outcome) -> (Evidence, Vec<SystemTime>) {
        let (mut evidence, mut writes) = (Evidence::default(), Vec::new());
        let problem = match self.findings().await {
            Ok(findings) => {
                self.live.batch.keep_originals(&self.live.run.id, findings.originals);
                let (out_of_scope, violation) = self.bounds.judge_changes(&self.root, &findings.changes);
                if findings.changes.iter().any(|change| !change.observed) {
                    evidence.notes.push(
                        "An unattributed change was made by a shell command, or by the user meanwhile.".to_owned(),
                    );
                }
                (evidence.changes, evidence.out_of_scope, writes) = (findings.changes, out_of_scope, findings.writes);
                violation
            }
            Err(failure) => {
                evidence.notes.push(format!("The changed files are not known. {failure}"));
                Some(failure)
            }
        };
        if let Some(problem) = problem.filter(|_| *outcome == Outcome::Completed) {
            *outcome = Outcome::Failed(problem);
        }
        (evidence, writes)
    }

    async fn findings(&mut self) -> Result<Findings> {
        let Some(witness) = self.witness.take() else { return Ok(Findings::default()) };
        let mut others = self.delegation.writers(self.live.run.created_at).await?;
        others.retain(|(id, _)| *id != self.live.run.id);
        off_thread(move || witness.conclude(|path| others.iter().any(|(_, scope)| scope.contains(path)))).await
    }

    /// Whoever waits for the turn is woken when it is dropped, and then finds it on record.
    pub async fn finish(&mut self, outcome: Outcome, evidence: &Evidence) -> Outcome {
        self.live.run.details.pending.clear();
        self.live.keep(Part::Output, &self.output.items);
        self.live.keep(Part::Evidence, &[evidence]);
        self.live.finish(outcome, &self.output.answer()).await
    }

    pub fn answer_bytes(&self) -> usize {
        self.progress.borrow().answer_bytes
    }

    fn clean_excerpt(&self, text: &str) -> String {
        text::excerpt(&self.delegation.runs.redactor.clean(text), 200)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.delegation.active.lock().remove(&self.live.run.id);
    }
}
