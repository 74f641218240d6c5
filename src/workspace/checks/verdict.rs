//! Whether a check's result holds for the files as the job left them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use super::script::{CheckRun, Script};
use crate::workspace::attribution::{Author, FileHistory, Step};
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
    /// A change during a check is the check's own, unless an edit or a command issued meanwhile could have made it.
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
            let is_disturbed = steps.clone().any(|step| result.is_disturbed_by(step));
            let is_changed_later =
                steps.any(|step| step.observation.changed_at >= check.end && !self.is_artefact(file, step));
            let is_as_at = |moment| file.state_before(moment) == file.last_state();
            is_disturbed || is_changed_later && !is_as_at(check.start) && !is_as_at(check.end)
        };
        self.files.iter().find(|(path, file)| is_changed(path, file)).map(|(path, _)| *path)
    }

    /// One check's report or build product does not outdate another check.
    fn is_artefact(&self, file: &FileHistory, step: &Step) -> bool {
        let is_in_a_check = self.check_spans.iter().any(|span| span.contains(&step.observation.changed_at));
        is_in_a_check && file.initial == State::Absent && file.steps.iter().all(|step| step.editor.is_none())
    }
}
