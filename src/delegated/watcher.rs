//! Watching a delegated run: follow what it says and does, and keep it within its bounds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

use super::conclusion::{unknown_findings, unreadable};
use super::recorder::Recorder;
use super::{DelegatedRuns, STOP_TIMEOUT};
use crate::runs::{LiveRun, Stop, UpstreamRun};
use crate::store::{JobDetails, Level, Part, PendingRequest, Progress};
use crate::supervisor::Tag;
use crate::types::event::{Action, Activity, Event, Outcome, Usage};
use crate::types::failure::{Code, Result};
use crate::types::item::Output;
use crate::types::question::{About, Question};
use crate::util::redact::Redactor;
use crate::util::{clock, files, text};
use crate::workspace::bounds::Bounds;
use crate::workspace::findings::Findings;
use crate::workspace::tracker::Tracker;
use crate::workspace::{evidence, off_thread};

const EXCERPT_BYTES: usize = 512;
const RECENT_BYTES: usize = 2 * EXCERPT_BYTES;
const MAX_PENDING: usize = 8;
const MAX_COMMAND_BYTES: usize = 64 * 1024;
const MAX_USAGE_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct LiveState {
    progress: Progress,
    /// This has the commands that are running, by the ids of their calls.
    commands: BTreeMap<String, String>,
    pub pending: Vec<Question>,
}

impl LiveState {
    /// The excerpt is cut only now, as a secret that is cut in two is no longer recognised.
    pub(super) fn progress(&self, redactor: &Redactor) -> Progress {
        let excerpt = text::tail(&redactor.clean(&self.progress.excerpt), EXCERPT_BYTES).to_owned();
        Progress { excerpt, commands: self.commands.values().cloned().collect(), ..self.progress.clone() }
    }
}

pub struct Watcher {
    pub state: watch::Sender<LiveState>,
    run_id: String,
    delegated: Arc<DelegatedRuns>,
    root: PathBuf,
    bounds: Bounds,
    max_answer_bytes: usize,
    /// This is there once the starting state is on disk.
    recorder: Option<Recorder>,
    output: Output,
}

impl Watcher {
    pub fn new(
        delegated: &Arc<DelegatedRuns>,
        run_id: &str,
        root: &Path,
        bounds: Bounds,
        max_answer_bytes: usize,
    ) -> Self {
        let (state, receiver) = watch::channel(LiveState::default());
        delegated.active.lock().insert(run_id.to_owned(), receiver);
        Self {
            state,
            run_id: run_id.to_owned(),
            delegated: delegated.clone(),
            root: root.to_owned(),
            bounds,
            max_answer_bytes,
            recorder: None,
            output: Output::default(),
        }
    }

    /// The run is to work there instead. This must come before the snapshot.
    pub fn move_to(&mut self, root: &Path, bounds: Bounds) {
        self.root = root.to_owned();
        self.bounds = bounds;
    }

    /// This must be done before the agent starts.
    pub async fn take_snapshot(&mut self, stop: &Stop) -> Result<Arc<Tracker>> {
        let (delegated, run_id) = (self.delegated.clone(), self.run_id.clone());
        let (root, bounds) = (self.root.clone(), self.bounds.clone());
        let begin = move || {
            Tracker::begin(&delegated.home, delegated.redactor.clone(), &run_id, &root, bounds).map_err(unreadable)
        };
        let tracker = stop.unless_requested(off_thread(begin)).await?;
        Ok(self.recorder.insert(Recorder::start(tracker)).tracker().clone())
    }

    /// `tag` marks the process that the agent's commands will descend from.
    pub fn follow_processes(&self, tag: &Tag) {
        if let Some(recorder) = &self.recorder {
            recorder.follow_processes(tag);
        }
    }

    /// Whether any of the agent's commands is still running.
    pub fn has_processes(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::has_processes)
    }

    /// Stops the agent if it is still going, and returns whether that worked.
    pub async fn stop(
        &mut self,
        live: &mut LiveRun<impl Serialize>,
        mut upstream: UpstreamRun,
        outcome: &Outcome,
    ) -> bool {
        // An agent that is being stopped, or has crashed, does not report its last calls.
        if let Some(recorder) = self.recorder.as_ref().filter(|_| *outcome != Outcome::Completed) {
            recorder.lose_sight();
        }
        self.state.send_modify(|state| state.pending.clear());
        let has_stopped = upstream.stop(STOP_TIMEOUT).await;
        // What it did just before it was stopped counts too.
        for event in live.drain(&mut upstream) {
            if let Event::Activity(activity) = event {
                live.has_produced = true;
                self.take_activity(live, *activity).ok();
            }
        }
        // The result waits for Cursor's figures for a twentieth of the run's time, and not while a command could go on.
        let allowance = (clock::since(live.run.created_at) / 20).min(MAX_USAGE_WAIT);
        if has_stopped {
            live.settle_local_usage(&upstream, if self.has_processes() { Duration::ZERO } else { allowance }).await;
        }
        has_stopped
    }

    pub fn progress(&self) -> Progress {
        self.state.borrow().progress(&self.delegated.redactor)
    }

    pub fn report_progress(&self, live: &mut LiveRun<JobDetails>) {
        let progress = Some(self.progress());
        live.has_news |= live.run.details.progress != progress;
        live.run.details.progress = progress;
    }

    /// A run that Cursor has accepted is billed for its prompt, even if it is stopped before it says anything.
    pub fn estimate<D>(&self, live: &LiveRun<D>, prompt_bytes: usize) -> Option<Usage> {
        let has_run = live.has_produced || live.run.started_at.is_some();
        has_run.then(|| Usage::estimate(Usage::tokens_in(prompt_bytes), self.answer_bytes()))
    }

    /// Whoever decides on a request has to see all of it.
    pub fn pending_requests(&self) -> Vec<PendingRequest> {
        let describe = |question: &Question| {
            let (heading, body) = match &question.about {
                About::Permission { command, locations, .. } => {
                    let unnamed = locations.iter().filter(|path| !command.contains(*path));
                    ("Permission for".to_owned(), text::join([command].into_iter().chain(unnamed), "\n"))
                }
                About::Plan { body } => (format!("Approval of the plan “{}”", question.title), body.clone()),
                About::Choices(all) => {
                    let lines = all.iter().flat_map(|choices| {
                        let options = choices.options.iter().map(|(_, label)| format!("- {label}"));
                        [choices.prompt.clone()].into_iter().chain(options)
                    });
                    ("A choice".to_owned(), text::join(lines, "\n"))
                }
            };
            PendingRequest { heading: self.clean_excerpt(&heading), body: self.clean_whole(&body) }
        };
        self.state.borrow().pending.iter().map(describe).collect()
    }

    pub fn pending_titles(&self) -> Vec<String> {
        self.state.borrow().pending.iter().map(|question| self.clean_excerpt(&question.title)).collect()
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
            Event::Question(_) if self.state.borrow().pending.len() >= MAX_PENDING => {
                return Err(Code::ResourceLimit.because(format!(
                    "Cursor asked more than {MAX_PENDING} things at once, so the turn was stopped."
                )));
            }
            Event::Question(question) => self.state.send_modify(|state| state.pending.push(*question)),
            _ => {}
        }
        Ok(None)
    }

    fn take_text(&mut self, delta: &str) -> Result<()> {
        let fitting = text::head(delta, self.max_answer_bytes - self.answer_bytes());
        self.output.add(&Event::Text(fitting.to_owned()));
        // Nobody waits for this, so nobody is woken.
        self.state.send_if_modified(|LiveState { progress, .. }| {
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

    fn take_activity(&mut self, live: &mut LiveRun<impl Serialize>, activity: Activity) -> Result<()> {
        let verdict = self.record(&activity);
        let Activity { call_id, tool, finished, action, .. } = activity;
        let running = match &action {
            Action::Shell { command, .. } if !finished => Some(self.clean_whole(command)),
            _ => None,
        };
        let subject = match action {
            Action::Write(paths) => text::join(paths.iter().map(|path| evidence::shown(&self.root, path)), ", "),
            // A 0 proves nothing: it is also given for a command that was moved to the background.
            Action::Shell { command, exit_code: Some(code), .. } if code != 0 => {
                format!("{} (exit {code})", command.trim_end())
            }
            Action::Shell { command: subject, .. } | Action::Look(subject) => subject,
            Action::Unknown => String::new(),
        };
        let last_action = self.clean_excerpt(&format!("{tool} {subject}"));
        self.state.send_modify(|state| {
            state.progress.last_action = last_action;
            state.progress.actions += usize::from(finished);
            match running {
                Some(command) => state.commands.insert(call_id, command),
                None => state.commands.remove(&call_id),
            };
        });
        if finished {
            live.note(Level::Info, &tool, subject);
        }
        verdict
    }

    /// An error means that the call breaks the run's bounds.
    fn record(&mut self, Activity { call_id, tool, finished, action, .. }: &Activity) -> Result<()> {
        let Some(recorder) = &mut self.recorder else { return Ok(()) };
        let mut verdict = Ok(());
        match action {
            Action::Write(paths) => {
                // An edit goes through a link, and a deletion removes the link itself.
                let is_deletion = tool == "delete";
                let resolve = if is_deletion { files::resolve_parent } else { files::resolve };
                for path in paths.iter().map(|path| resolve(&self.root.join(path))) {
                    let has_changed_it = recorder.edit(call_id, path.clone(), is_deletion, *finished);
                    verdict =
                        verdict.and(self.bounds.judge_edit(&path, &evidence::shown(&self.root, &path), has_changed_it));
                }
            }
            Action::Shell { command, exit_code, output } => {
                let redactor = &self.delegated.redactor;
                let failure = exit_code.filter(|code| *code != 0).map(|code| (code, redactor.clean(output)));
                let text = text::head(&redactor.clean(command), MAX_COMMAND_BYTES).to_owned();
                recorder.command(call_id, text, failure, *finished);
            }
            // An agent reads a file before it edits it, so this is the moment to see what the user has put in there.
            Action::Look(path) if tool == "read" => {
                let path = files::resolve(&self.root.join(path));
                if self.bounds.scope_contains(&path) {
                    recorder.tracker().observe(&path);
                }
            }
            Action::Look(_) | Action::Unknown => {}
        }
        verdict
    }

    /// Takes the last look at the files. Nothing of the agent's should be at work any more.
    pub async fn findings(&mut self) -> Findings {
        let Some(recorder) = &self.recorder else { return Findings::default() };
        let (tracker, redactor) = (recorder.tracker().clone(), self.delegated.redactor.clone());
        self.recorder = None;
        let conclude = move || {
            tracker.end().map_err(unreadable)?;
            Ok(Findings::of(&tracker, &redactor))
        };
        off_thread(conclude).await.unwrap_or_else(unknown_findings)
    }

    /// Whoever waits for the run in this process is woken when the watcher is dropped, and then finds it on record.
    pub async fn finish(&self, mut live: LiveRun<impl Serialize>, outcome: Outcome, findings: Findings) {
        live.keep(Part::Output, &self.output.items);
        self.delegated.conclude(live, outcome, findings, &self.output.answer()).await;
    }

    fn answer_bytes(&self) -> usize {
        self.state.borrow().progress.answer_bytes
    }

    fn clean_whole(&self, text: &str) -> String {
        text::keep_ends(&self.delegated.redactor.clean(text), MAX_COMMAND_BYTES)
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
