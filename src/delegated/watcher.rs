//! Watching a delegated run: follow what it says and does, keep it within its bounds, and record what it did.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio::sync::watch;

use super::DelegatedRuns;
use crate::runs::{LiveRun, Stop, UpstreamRun};
use crate::store::{Level, Part};
use crate::types::event::{Action, Activity, Event, Outcome};
use crate::types::failure::{Code, Result};
use crate::types::item::{Item, Output, Role};
use crate::types::question::Question;
use crate::util::clock::Millis;
use crate::util::{files, text};
use crate::workspace::bounds::Bounds;
use crate::workspace::evidence::{self, Evidence};
use crate::workspace::off_thread;
use crate::workspace::snapshot::Camera;
use crate::workspace::tally::Findings;
use crate::workspace::witness::Witness;

/// How long an agent gets to stop, before its changes are collected regardless.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(8);

const RECENT_BYTES: usize = 2 * super::EXCERPT_BYTES;
const MAX_PENDING: usize = 8;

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

pub struct Watcher {
    run_id: String,
    pub progress: watch::Sender<Progress>,
    pub deeds: Vec<Deed>,

    pub has_used_shell: bool,
    delegated: Arc<DelegatedRuns>,
    root: PathBuf,
    bounds: Bounds,
    max_answer_bytes: usize,
    witness: Option<Witness>,
    output: Output,
    /// The calls under way, with the number of deeds before each.
    open_calls: Vec<(String, usize)>,
}

impl Watcher {
    pub fn new(
        delegated: &Arc<DelegatedRuns>,
        live: &mut LiveRun<impl Serialize>,
        root: &Path,
        prompt: &str,
        bounds: Bounds,
        max_answer_bytes: usize,
    ) -> Self {
        live.keep(Part::Input, &[Item::said(Role::User, prompt)]);
        let (progress, receiver) = watch::channel(Progress::default());
        delegated.active.lock().insert(live.run.id.clone(), receiver);
        Self {
            run_id: live.run.id.clone(),
            progress,
            deeds: Vec::new(),
            has_used_shell: false,
            delegated: delegated.clone(),
            root: root.to_owned(),
            bounds,
            max_answer_bytes,
            witness: None,
            output: Output::default(),
            open_calls: Vec::new(),
        }
    }

    /// This must be done before the agent starts.
    pub async fn take_snapshot(&mut self, stop: &Stop) -> Result<()> {
        let DelegatedRuns { home, redactor, .. } = &*self.delegated;
        let camera = Camera { root: self.root.clone(), home: home.clone(), redactor: redactor.clone() };
        tokio::select! {
            why = stop.requested() => return Err(why),
            witness = off_thread(|| Witness::begin(camera)) => self.witness = Some(witness?),
        }
        Ok(())
    }

    /// Stops the agent if it is still going, and returns whether that worked.
    pub async fn stop(&mut self, live: &mut LiveRun<impl Serialize>, mut upstream: UpstreamRun) -> bool {
        self.progress.send_modify(|progress| progress.pending.clear());
        let has_stopped = upstream.stop(STOP_TIMEOUT).await;
        // What it did just before it was stopped counts too.
        for event in live.drain(&mut upstream) {
            if let Event::Activity(activity) = event {
                live.has_produced = true;
                self.take_activity(live, *activity).ok();
            }
        }
        has_stopped
    }

    pub fn pending_titles(&self) -> Vec<String> {
        self.progress.borrow().pending.iter().map(|question| self.clean_excerpt(&question.title)).collect()
    }

    pub fn take(&mut self, live: &mut LiveRun<impl Serialize>, event: Event) -> Result<Option<Outcome>> {
        match event {
            Event::Ended(outcome) => return Ok(Some(outcome)),
            Event::MessageEnd => self.output.add(&event),
            Event::Text(delta) => self.take_text(&delta)?,
            Event::Activity(activity) => {
                self.output.add(&Event::MessageEnd);
                self.take_activity(live, *activity)?;
            }
            Event::Question(_) if self.progress.borrow().pending.len() >= MAX_PENDING => {
                return Err(Code::ResourceLimit.because(format!(
                    "Cursor asked more than {MAX_PENDING} things at once, so the turn was stopped."
                )));
            }
            Event::Question(question) => self.progress.send_modify(|progress| progress.pending.push(*question)),
            _ => {}
        }
        Ok(None)
    }

    fn take_text(&mut self, delta: &str) -> Result<()> {
        let fitting = text::head(delta, self.max_answer_bytes - self.answer_bytes());
        self.output.add(&Event::Text(fitting.to_owned()));
        // Nobody waits for this, so nobody is woken.
        self.progress.send_if_modified(|progress| {
            progress.excerpt =
                text::tail(&(progress.excerpt.clone() + text::tail(fitting, RECENT_BYTES)), RECENT_BYTES).to_owned();
            progress.answer_bytes += fitting.len();
            false
        });
        if fitting.len() < delta.len() {
            let mebibytes = self.max_answer_bytes >> 20;
            return Err(Code::TerminalResultLimit
                .because(format!("The answer grew past {mebibytes} MiB, so the turn was stopped.")));
        }
        Ok(())
    }

    fn take_activity(
        &mut self,
        live: &mut LiveRun<impl Serialize>,
        Activity { call_id, tool, finished, action }: Activity,
    ) -> Result<()> {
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
            live.note(Level::Info, &tool, subject);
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
            let has_changed_it = witness.note_write(&path, is_deletion, finished);
            verdict = verdict.and(self.bounds.judge_write(&self.root, &path, has_changed_it));
        }
        verdict
    }

    /// Compares the workspace with its snapshot. A problem found only now overrules a completed `outcome`.
    /// Also returns when each file was last written.
    pub async fn collect_changes(
        &mut self,
        live: &mut LiveRun<impl Serialize>,
        outcome: &mut Outcome,
    ) -> (Evidence, Vec<SystemTime>) {
        let (mut evidence, mut writes) = (Evidence::default(), Vec::new());
        let problem = match self.findings(live.run.created_at).await {
            Ok(findings) => {
                live.transaction.keep_originals(&live.run.id, findings.originals);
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

    async fn findings(&mut self, began_at: Millis) -> Result<Findings> {
        let Some(witness) = self.witness.take() else { return Ok(Findings::default()) };
        let mut others = self.delegated.writers(began_at).await?;
        others.retain(|(id, _)| *id != self.run_id);
        off_thread(move || witness.conclude(|path| others.iter().any(|(_, scope)| scope.contains(path)))).await
    }

    /// Whoever waits for the turn is woken when it is dropped, and then finds it on record.
    pub async fn finish(&self, mut live: LiveRun<impl Serialize>, outcome: Outcome, evidence: &Evidence) -> Outcome {
        live.keep(Part::Output, &self.output.items);
        live.keep(Part::Evidence, &[evidence]);
        live.finish(outcome, &self.output.answer()).await
    }

    pub fn answer_bytes(&self) -> usize {
        self.progress.borrow().answer_bytes
    }

    fn clean_excerpt(&self, text: &str) -> String {
        text::excerpt(&self.delegated.redactor.clean(text), 200)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.delegated.active.lock().remove(&self.run_id);
    }
}
