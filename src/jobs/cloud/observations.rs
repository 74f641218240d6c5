//! What a cloud agent's stream shows of its edits and checks. We cannot see its files.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::jobs::plan::Plan;
use crate::types::event::{Action, Activity, EditSummary};
use crate::types::failure::Result;
use crate::util::text;
use crate::workspace::bounds::Bounds;
use crate::workspace::evidence::{self, Change, ChangeKind, Check, Evidence, Lines};
use crate::workspace::git::Remote;
use crate::workspace::scope::Scope;

const CHECKOUT: &str = "/workspace";
const MAX_DIFF_BYTES: usize = 512 * 1024;
/// An agent commits and pushes after its checks. A command that starts with none of these may have changed files.
const HARMLESS_COMMANDS: [&str; 17] = [
    "cd",
    "ls",
    "pwd",
    "cat",
    "head",
    "tail",
    "grep",
    "rg",
    "gh",
    "git add",
    "git commit",
    "git push",
    "git status",
    "git log",
    "git diff",
    "git branch",
    "git rev-parse",
];

/// The store keeps this as JSON while the job runs.
#[derive(Default, Serialize, Deserialize)]
pub struct Observations {
    finished_calls: HashSet<String>,
    changes: BTreeMap<String, Change>,
    out_of_scope: Vec<String>,
    /// This has the exit code and the output of each check that nothing has outdated, by the check's index.
    results: BTreeMap<usize, (i64, String)>,
    diff_bytes: usize,
    has_gap: bool,
}

pub struct Observer {
    pub seen: Observations,
    root: PathBuf,
    bounds: Bounds,
    checks: Vec<WrappedCheck>,
}

struct WrappedCheck {
    command: String,
    marker: String,
    line: String,
}

impl Observer {
    pub fn new(plan: &Plan, remote: &Remote, job_id: &str, seen: Observations) -> Self {
        let root = Path::new(CHECKOUT).join(&remote.folder);
        let bounds = plan
            .scope
            .as_ref()
            .map_or(Bounds::NoWrites, |scope| Bounds::Within(Scope::restore(&root, &scope.entries())));
        let wrap = |(number, command): (usize, &String)| {
            // Cursor drops a long result whole, so only the end of the output is printed.
            let marker = format!("CHECK_{}_{number}=", text::tail(job_id, 8));
            let (folder, quoted) =
                (text::shell_quoted(&format!("{CHECKOUT}/{}", remote.folder)), text::shell_quoted(command.trim()));
            let line = format!(
                "(cd {folder} && eval {quoted}) >/tmp/check-{number} 2>&1; code=$?; \
                 tail -c 3000 /tmp/check-{number}; echo \"{marker}$code\""
            );
            WrappedCheck { command: command.trim().to_owned(), marker, line }
        };
        Self { seen, root, bounds, checks: (1..).zip(&plan.contract.checks).map(wrap).collect() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn check_lines(&self) -> Vec<(&str, String)> {
        self.checks.iter().map(|check| (check.command.as_str(), check.line.clone())).collect()
    }

    pub fn has_seen(&self, activity: &Activity) -> bool {
        self.seen.finished_calls.contains(&activity.call_id)
    }

    /// An error means that the call is outside the scope.
    pub fn take(&mut self, activity: &Activity) -> Result<()> {
        if activity.finished {
            self.seen.finished_calls.insert(activity.call_id.clone());
        }
        match &activity.action {
            Action::Write(paths) => {
                // What lies outside the checkout is on Cursor's machine, and is never pushed.
                let in_checkout =
                    paths.iter().map(|path| Path::new(CHECKOUT).join(path)).filter(|path| path.starts_with(CHECKOUT));
                in_checkout.into_iter().try_for_each(|path| self.take_edit(&path, activity))?;
            }
            Action::Shell { command, output, .. } if activity.finished => self.take_command(command, output),
            // Cursor has dropped its arguments, so it may have been an edit.
            Action::Unknown if activity.finished => self.seen.results.clear(),
            _ => {}
        }
        Ok(())
    }

    pub fn lose_sight(&mut self) {
        self.seen.has_gap = true;
        self.seen.results.clear();
    }

    fn take_edit(&mut self, path: &Path, activity: &Activity) -> Result<()> {
        let shown = evidence::shown(&self.root, path);
        self.seen.results.clear();
        if let Some(summary) = &activity.edit {
            self.add_change(&shown, summary);
        }
        self.bounds.judge_edit(path, &shown, false).inspect_err(|_| self.seen.out_of_scope.push(shown))
    }

    fn add_change(&mut self, path: &str, edit: &EditSummary) {
        let kind = if edit.is_new { ChangeKind::Added } else { ChangeKind::Modified };
        let first = || Change { path: path.to_owned(), kind, ..Change::observed() };
        let change = self.seen.changes.entry(path.to_owned()).or_insert_with(first);
        match (change.kind, edit.is_deletion) {
            (ChangeKind::Added, true) => {
                self.seen.changes.remove(path);
                return;
            }
            (_, true) => change.kind = ChangeKind::Deleted,
            (ChangeKind::Deleted, false) => change.kind = ChangeKind::Modified,
            _ => {}
        }
        if let Some((added, removed)) = edit.lines {
            let before = change.lines.unwrap_or_default();
            change.lines = Some(Lines { added: before.added + added, removed: before.removed + removed });
        }
        if !edit.diff.is_empty() && self.seen.diff_bytes + edit.diff.len() <= MAX_DIFF_BYTES {
            self.seen.diff_bytes += edit.diff.len();
            *change.diff.get_or_insert_default() += &format!("{}\n", edit.diff.trim_end());
        }
    }

    fn take_command(&mut self, command: &str, output: &str) {
        let others = self.checks.iter().fold(command.to_owned(), |rest, check| rest.replace(&check.line, ""));
        if !is_harmless(&others) {
            self.seen.results.clear();
            return;
        }
        for (index, check) in self.checks.iter().enumerate().filter(|(_, check)| command.contains(&check.line)) {
            let result = output
                .rsplit_once(&check.marker)
                .and_then(|(printed, code)| Some((code.lines().next()?.trim().parse().ok()?, printed.to_owned())));
            self.seen.results.remove(&index);
            self.seen.results.extend(result.map(|result| (index, result)));
        }
    }

    pub fn evidence(&self) -> Evidence {
        let check = |(index, check): (usize, &WrappedCheck)| match self.seen.results.get(&index) {
            Some((exit_code, output)) => Check::ended(&check.command, *exit_code, output),
            None => Check::not_run(&check.command),
        };
        Evidence {
            changes: self.seen.changes.values().cloned().collect(),
            out_of_scope: self.seen.out_of_scope.clone(),
            checks: self.checks.iter().enumerate().map(check).collect(),
            notes: Vec::from_iter(
                self.seen.has_gap.then(|| "The end of its stream is lost, with any later edit or check.".to_owned()),
            ),
            ..Evidence::default()
        }
    }
}

fn is_harmless(command: &str) -> bool {
    let Some(words) = shlex::split(&without_quoted_text(command).replace(['\n', ';', '|', '&'], " ; ")) else {
        return false;
    };
    let is_harmless_step = |step: &[String]| {
        let line = step.join(" ") + " ";
        step.is_empty()
            || HARMLESS_COMMANDS.iter().any(|start| line.starts_with(&format!("{start} "))) && !line.contains('>')
    };
    words.split(|word| word == ";").all(is_harmless_step)
}

/// A commit message may hold any sign.
fn without_quoted_text(command: &str) -> String {
    let mut open_quote = None;
    let is_outside = |c: &char| match open_quote {
        Some(quote) => {
            open_quote.take_if(|_| *c == quote);
            false
        }
        None => {
            open_quote = Some(*c).filter(|c| ['"', '\''].contains(c));
            open_quote.is_none()
        }
    };
    command.replace("2>&1", "").chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::is_harmless;

    #[test]
    fn committing_is_told_from_what_could_change_a_file() {
        for command in ["", "cd /workspace && git add -A && git commit -m 'a; b > c' && git push 2>&1 | tail -3"] {
            assert!(is_harmless(command), "{command}");
        }
        for command in ["cat a > b", "git add . && rm a", "git checkout .", "ls; sed -i s/a/b/ c", "catalogue"] {
            assert!(!is_harmless(command), "{command}");
        }
    }
}
