//! One stretch of delegated work: watch it, keep it within its bounds, and record what it did.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::evidence::{self, Evidence};
use super::scope::Scope;
use super::snapshot::Camera;
use super::witness::Witness;
use super::{Delegation, locked, off_thread};
use crate::conversation::{Item, Output, Role};
use crate::event::{Action, Activity, Event, Outcome, Question, Usage};
use crate::failure::{Code, Failure, Result};
use crate::runs::LiveRun;
use crate::store::{Kind, Level, Part, Run, RunFilter, Status};
use crate::{files, text};

/// How long an agent gets to stop, before its changes are taken stock of regardless.
pub const STOP_PATIENCE: Duration = Duration::from_secs(8);
const SAVE_PROGRESS_EVERY: Duration = Duration::from_millis(300);
const EXCERPT_BYTES: usize = 512;
const MOST_PENDING: usize = 8;

pub enum Bounds {
    Within(Scope),
    NoWrites,
    /// A person approves as the turn goes.
    Open,
}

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
    /// The agent has said or done something, so the turn cannot be tried again.
    pub has_produced: bool,
    delegation: Arc<Delegation>,
    root: PathBuf,
    bounds: Bounds,
    longest_answer: usize,
    witness: Option<Witness>,
    output: Output,
    answer_bytes: usize,
    /// The calls under way, with the number of deeds before each.
    open_calls: Vec<(String, usize)>,
    trespasses: BTreeSet<String>,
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
        locked(&delegation.active).insert(live.run.id.clone(), watcher);
        let (deeds, output, open_calls, trespasses) = Default::default();
        let (delegation, root) = (delegation.clone(), root.to_owned());
        Self {
            live,
            progress,
            deeds,
            usage: None,
            has_produced: false,
            delegation,
            root,
            bounds,
            longest_answer,
            witness: None,
            output,
            answer_bytes: 0,
            open_calls,
            trespasses,
        }
    }

    /// Must be done before the agent starts.
    pub async fn take_snapshot(&mut self) -> Result<()> {
        let settings = &self.delegation.settings;
        let camera = Camera { root: self.root.clone(), home: settings.home.clone(), redactor: settings.redactor() };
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
                event = events.recv() => match event.ok_or_else(|| Code::CursorError.because("The run ended without an outcome."))? {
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

    fn take(&mut self, mut event: Event) -> Result<()> {
        let mut is_too_long = false;
        if let Event::Text(delta) | Event::Reasoning(delta) = &mut event {
            self.has_produced = true;
            self.live.mark_first_token();
            is_too_long = delta.len() > self.longest_answer - self.answer_bytes;
            delta.truncate(text::head(delta, self.longest_answer - self.answer_bytes).len());
        }
        match event {
            Event::Started { cursor_run_id } => self.live.mark_started(&cursor_run_id),
            Event::MessageEnd => self.output.add(&event),
            Event::Usage(usage) => self.usage = Some(usage),
            Event::Text(ref delta) => {
                self.answer_bytes += delta.len();
                self.output.add(&event);
                // Nobody waits for this, so nobody is woken.
                self.progress.send_if_modified(|progress| {
                    progress.excerpt =
                        text::tail(&(progress.excerpt.clone() + text::tail(delta, EXCERPT_BYTES)), EXCERPT_BYTES)
                            .to_owned();
                    progress.answer_bytes = self.answer_bytes;
                    false
                });
                if is_too_long {
                    return Err(Code::TerminalResultLimit.because(format!(
                        "The answer grew past {} MiB, so the turn was stopped.",
                        self.longest_answer >> 20
                    )));
                }
            }
            Event::Activity(ref activity) => {
                self.output.add(&event);
                self.take_activity((**activity).clone())?;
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

    fn take_activity(&mut self, Activity { call_id, tool, finished, action }: Activity) -> Result<()> {
        self.has_produced = true;
        if !self.open_calls.iter().any(|(open, _)| *open == call_id) {
            self.open_calls.push((call_id.clone(), self.deeds.len()));
        }
        let (subject, verdict) = match &action {
            Action::Write(paths) => (
                text::join(paths.iter().map(|path| evidence::shown(&self.root, path)), ", "),
                self.judge_write(paths, &tool, finished),
            ),
            Action::Shell { command, exit_code: Some(code), .. } => (format!("{command} (exit {code})"), Ok(())),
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

    /// There is no hook before an edit, so this detects and does not prevent.
    fn judge_write(&mut self, paths: &[PathBuf], tool: &str, finished: bool) -> Result<()> {
        let Some(witness) = &mut self.witness else { return Ok(()) };
        let mut verdict = Ok(());
        for path in paths {
            // An edit goes through a link, and a deletion removes the link itself.
            let path = if tool == "delete" {
                files::resolve_parent(&self.root.join(path))
            } else {
                files::resolve(&self.root.join(path))
            };
            witness.hear_of(&path);
            let shown = evidence::shown(&self.root, &path);
            match &self.bounds {
                Bounds::Within(scope) if !scope.contains(&path) => {
                    verdict = Err(Code::ScopeViolation
                        .because(format!("The agent went to change {shown}, outside its scope, and was stopped.")));
                    self.trespasses.insert(shown);
                }
                // An edit that a rule denied is reported as completed too.
                Bounds::NoWrites if finished && witness.has_changed(&path) => {
                    verdict = Err(wrote_when_read_only(&shown))
                }
                _ => {}
            }
        }
        verdict
    }

    /// Compares the workspace with its snapshot. A violation found only now overrules `outcome`.
    pub async fn take_stock(&mut self, outcome: &mut Outcome) -> Evidence {
        let Some(witness) = self.witness.take() else { return Evidence::default() };
        let others = self.delegation.writers_since(&self.live.run).await.unwrap_or_default();
        let findings =
            match off_thread(move || witness.conclude(|path| others.iter().any(|(_, scope)| scope.contains(path))))
                .await
            {
                Ok(findings) => findings,
                Err(failure) => {
                    let notes = vec![format!("The changed files are not known. {failure}")];
                    if *outcome == Outcome::Completed {
                        *outcome = Outcome::Failed(failure);
                    }
                    return Evidence { notes, ..Evidence::default() };
                }
            };
        self.live.batch.keep_originals(&self.live.run.id, findings.originals);

        let mut violation = None;
        match &self.bounds {
            Bounds::Within(scope) => {
                let strays =
                    findings.changes.iter().filter(|change| !scope.contains(&self.root.join(change.exact_path())));
                self.trespasses.extend(strays.map(|change| change.path.clone()));
                violation = self
                    .trespasses
                    .first()
                    .map(|path| Code::ScopeViolation.because(format!("{path} changed, outside the job's scope.")));
            }
            Bounds::NoWrites => {
                violation = findings
                    .changes
                    .iter()
                    .find(|change| change.observed)
                    .map(|change| wrote_when_read_only(&change.path))
            }
            Bounds::Open => {}
        }
        if let Some(violation) = violation.filter(|_| *outcome == Outcome::Completed) {
            *outcome = Outcome::Failed(violation);
        }
        let has_unattributed = findings.changes.iter().any(|change| !change.observed);
        let note = has_unattributed
            .then(|| "An unattributed change was made by a shell command, or by the user meanwhile.".to_owned());
        Evidence {
            changes: findings.changes,
            out_of_scope: Vec::from_iter(std::mem::take(&mut self.trespasses)),
            checks: Vec::new(),
            notes: note.into_iter().collect(),
        }
    }

    /// Whoever waits for the turn is woken when it is dropped, and then finds it on record.
    pub async fn finish(&mut self, outcome: Outcome, evidence: &Evidence) -> Outcome {
        self.live.run.details.pending.clear();
        self.live.keep(Part::Output, &self.output.items);
        self.live.keep(Part::Evidence, &[evidence]);
        self.live.finish(outcome, &self.output.answer()).await
    }

    pub fn answer_bytes(&self) -> usize {
        self.answer_bytes
    }

    fn clean_excerpt(&self, text: &str) -> String {
        text::excerpt(&self.delegation.runs.redactor.clean(text), 200)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        locked(&self.delegation.active).remove(&self.live.run.id);
    }
}

fn wrote_when_read_only(path: &str) -> Failure {
    Code::ReadOnlyViolation.because(format!("The agent changed {path}, although it was only to read."))
}

impl Delegation {
    /// The other writing jobs, of any process, that have been going at any time since `run` began.
    pub(super) async fn writers_since(&self, run: &Run) -> Result<Vec<(String, Scope)>> {
        let mut writers = self.writers(run.created_at).await?;
        writers.retain(|(id, _)| *id != run.id);
        Ok(writers)
    }

    /// The writing jobs that have not ended, or ended after `moment`.
    pub(super) async fn writers(&self, moment: crate::clock::Millis) -> Result<Vec<(String, Scope)>> {
        let jobs = |statuses| RunFilter { kind: Some(Kind::Worker), statuses, ..RunFilter::default() };
        let mut found = self.runs.store.runs(&jobs(Status::LIVE.into()), 1000).await?.runs;
        found.extend(self.runs.store.runs(&jobs(Vec::new()), 100).await?.runs);
        let runs = found.into_iter().map(|found| found.run).filter(|run| run.ended_at.is_none_or(|end| end > moment));
        Ok(runs
            .filter_map(|run| Some((run.id, Scope::new(Path::new(&run.details.cwd?), Some(&run.details.scope?)).ok()?)))
            .collect())
    }
}
