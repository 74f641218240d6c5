//! Whether a check's result holds for the files as the job left them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use super::script::{CheckRun, Script};
use crate::workspace::attribution::{Author, FileHistory, Step};
use crate::workspace::bounds::Bounds;
use crate::workspace::journal::{Command, History};
use crate::workspace::version::State;

pub struct CheckResult<'a> {
    /// The agent issued these commands after this check, and they are no checks.
    later_commands: Vec<&'a Command>,
    pub span: Range<SystemTime>,
    pub exit_code: i64,
    pub output: String,
}

pub struct Timeline<'a> {
    pub history: &'a History,
    pub files: &'a BTreeMap<&'a Path, FileHistory<'a>>,
    /// This has each run of each check.
    pub check_spans: Vec<Range<SystemTime>>,
}

pub fn latest_result<'a>(
    script: &Script,
    runs: &[CheckRun],
    history: &'a History,
    runs_a_check: impl Fn(&Command) -> bool,
) -> Option<CheckResult<'a>> {
    let last_first = || history.commands.values().rev();
    let is_genuine = script.is_intact() && last_first().any(|command| script.is_run_by(&command.text));
    let by_script = runs.iter().rev().filter(|_| is_genuine).find_map(|run| {
        let later = last_first().take_while(|command| !script.is_run_by(&command.text));
        let later_commands = later.filter(|command| !runs_a_check(command)).collect();
        Some(CheckResult { span: run.span()?, exit_code: run.end?.1, output: run.output(), later_commands })
    });
    // Run without its script, a check can prove a failure but not a success.
    let bare = last_first().find(|command| command.text.trim() == script.command).and_then(|command| {
        let (exit_code, output) = command.failure.clone()?;
        let span = command.announced_at..command.ended_at.unwrap_or(history.ended_at);
        Some(CheckResult { span, exit_code, output, later_commands: Vec::new() })
    });
    by_script.or(bare)
}

impl CheckResult<'_> {
    /// Whether an edit, or a command that was issued meanwhile, may have made this change during the check.
    fn is_disturbed_by(&self, step: &Step) -> bool {
        let changed_at = step.observation.changed_at;
        let ran_beside = |command: &&Command| command.announced_at < self.span.end && command.began_at <= changed_at;
        self.span.contains(&changed_at) && (step.editor.is_some() || self.later_commands.iter().any(ran_beside))
    }
}

impl Timeline<'_> {
    /// Returns a file that is no longer as the check saw or left it.
    pub fn changed_since(&self, result: &CheckResult) -> Option<&Path> {
        let check = &result.span;
        let is_changed = |path: &Path, file: &FileHistory| {
            let counts = |step: &&Step| step.author != Author::SomeoneElse || !self.history.bounds.scope_excludes(path);
            let mut steps = file.steps.iter().filter(counts);
            // The check may have made the change itself, but so may the user, and after the check had read the file.
            let has_changed_source =
                !is_generated(path, file) && file.state_before(check.start) != file.state_before(check.end);
            let is_disturbed = steps.clone().any(|step| {
                result.is_disturbed_by(step) || has_changed_source && check.contains(&step.observation.changed_at)
            });
            let is_changed_later = steps.any(|step| {
                step.observation.changed_at >= check.end && !(is_generated(path, file) && self.is_in_a_check(step))
            });
            let is_as_at = |moment| file.state_before(moment) == file.last_state();
            is_disturbed || is_changed_later && !is_as_at(check.start) && !is_as_at(check.end)
        };
        self.files.iter().find(|(path, file)| is_changed(path, file)).map(|(path, _)| *path)
    }

    /// In a copy, returns a file that the check saw changed although the patch leaves it out.
    pub fn left_out_of_patch(&self, result: &CheckResult) -> Option<&Path> {
        let is_in_copy = matches!(self.history.bounds, Bounds::WithinCopy(_));
        let mut outside = self.files.iter().filter(|(path, _)| is_in_copy && self.history.bounds.scope_excludes(path));
        outside.find(|(_, file)| file.state_before(result.span.start) != file.initial).map(|(path, _)| *path)
    }

    fn is_in_a_check(&self, step: &Step) -> bool {
        self.check_spans.iter().any(|span| span.contains(&step.observation.changed_at))
    }
}

/// A check may write its reports, build products and lock files without outdating itself or another.
fn is_generated(path: &Path, file: &FileHistory) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_lock_file = name.ends_with(".lock") || name.contains("-lock.") || name == "go.sum";
    is_lock_file || file.initial == State::Absent && file.steps.iter().all(|step| step.editor.is_none())
}
