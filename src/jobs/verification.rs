//! Whether a job's checks passed, judged by the agent's own shell calls. We run no commands ourselves.
//!
//! Cursor reports exit code 0 for a command that it has only moved to the background. So each check
//! is given with an `echo` of its status, and passes only if that whole command printed a 0.

use std::time::SystemTime;

use crate::delegated::Deed;
use crate::types::event::Action;
use crate::util::{secrets, text};
use crate::workspace::evidence::{Check, CheckOutcome};

pub struct Checks {
    all: Vec<Wrapped>,
    cwd: String,
}

struct Wrapped {
    command: String,
    marker: String,
    /// What the agent has to run.
    line: String,
}

impl Checks {
    pub fn new(commands: &[String], cwd: &str) -> Self {
        let job = secrets::random_token();
        let wrap = |(index, command): (usize, &String)| {
            let (command, marker) = (command.trim().to_owned(), format!("CHECK_{}_{}=", &job[..8], index + 1));
            // A comment or a here-document would swallow a bracket on the same line.
            let space = if command.contains(['#', '\n']) { "\n" } else { " " };
            // The agent's shell may be in any folder, where the same command would test something else.
            let line = if cfg!(windows) {
                format!(
                    "Set-Location -LiteralPath '{}'\n{command}\necho \"{marker}$([int]!$?)\"",
                    cwd.replace('\'', "''")
                )
            } else {
                format!(
                    "( cd {} || exit; {command}{space}); echo \"{marker}$?\"",
                    shlex::try_quote(cwd).unwrap_or_default()
                )
            };
            Wrapped { command, marker, line }
        };
        Self { all: commands.iter().enumerate().map(wrap).collect(), cwd: cwd.to_owned() }
    }

    pub fn instructions(&self) -> Option<String> {
        let blocks = text::join(self.all.iter().map(|check| format!("```sh\n{}\n```", check.line)), "\n");
        (!self.all.is_empty()).then(|| {
            format!(
                "# Checks\nAfter your last edit, run each of these exactly as written, and let it finish in the \
                 foreground. Only then does it count. If one fails, fix the cause and run them all again.\n\
                 {blocks}"
            )
        })
    }

    /// `written_at` has the times of the changed files, which betray an edit made through the shell.
    pub fn judge(&self, deeds: &[Deed], written_at: &[SystemTime]) -> Vec<Check> {
        let is_check = |deed: &Deed| self.all.iter().any(|check| self.outcome(check, deed).is_some());
        let by_shell = written_at.iter().filter_map(|moment| deeds.iter().position(|deed| deed.finished_at >= *moment));
        let by_tool = deeds.iter().rposition(|deed| matches!(deed.action, Action::Write(_)));
        let last_edit = by_shell.filter(|index| !is_check(&deeds[*index])).chain(by_tool).max();

        let judge = |check: &Wrapped| {
            let after_last_edit =
                deeds.iter().rev().filter(|deed| last_edit.is_none_or(|edit| deed.began_after > edit));
            let outcome = after_last_edit
                .filter_map(|deed| self.outcome(check, deed))
                .find(|outcome| *outcome != CheckOutcome::NotRun);
            Check { command: check.command.clone(), outcome: outcome.unwrap_or(CheckOutcome::NotRun) }
        };
        self.all.iter().map(judge).collect()
    }

    /// Anything else in the same call could change what a check sees, or print its marker.
    fn is_only_checks(&self, command: &str) -> bool {
        let rest = self.all.iter().fold(command.to_owned(), |rest, check| rest.replace(&check.line, ""));
        let is_harmless = |step: &str| {
            step.is_empty()
                || step
                    .strip_prefix("cd ")
                    .is_some_and(|folder| folder.trim_matches(['"', '\'', ' ', '/']) == self.cwd.trim_matches('/'))
        };
        rest.split(['\n', ';', '&']).map(str::trim).all(is_harmless)
    }

    /// `None` if the deed is not about this check.
    fn outcome(&self, check: &Wrapped, deed: &Deed) -> Option<CheckOutcome> {
        let Action::Shell { command, exit_code, output } = &deed.action else { return None };
        if command.contains(&check.line) && self.is_only_checks(command) {
            let status =
                output.rsplit_once(&check.marker).and_then(|(_, rest)| rest.lines().next()?.trim().parse::<i64>().ok());
            return Some(status.map_or(CheckOutcome::NotRun, |status| {
                if status == 0 { CheckOutcome::Passed } else { CheckOutcome::Failed }
            }));
        }
        // Run bare, it can prove a failure but not a success.
        (command.trim() == check.command)
            .then(|| if exit_code.is_some_and(|code| code != 0) { CheckOutcome::Failed } else { CheckOutcome::NotRun })
    }
}
