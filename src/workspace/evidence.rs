//! What a delegated run did, as opposed to what it says it did. The store keeps this as JSON.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::version::{Digest, State, Version};
use crate::util::{files, text};

const PASSED_OUTPUT_BYTES: usize = 400;
const FAILED_OUTPUT_BYTES: usize = 2000;

/// The contents of files, by their digests.
pub type Contents = HashMap<Digest, Vec<u8>>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub changes: Vec<Change>,
    /// Someone else changed these paths meanwhile.
    pub concurrent_changes: Vec<String>,
    /// These paths were written to, or were about to be when the run was stopped.
    pub out_of_scope: Vec<String>,
    /// This has the mode of each folder above a changed file that was there before the run.
    pub folders: BTreeMap<String, u32>,
    pub checks: Vec<Check>,
    /// This is what else the host should know.
    pub notes: Vec<String>,
    /// The files could not be compared, so the lists above prove nothing.
    pub is_unknown: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// This is relative to the workspace, or absolute outside it.
    pub path: String,
    /// This is the exact name, if that is not valid Unicode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_path: Option<OsString>,
    pub kind: ChangeKind,
    /// One of the agent's edit calls named the file. Any other change is unattributed.
    pub observed: bool,
    /// The file also changed while one of the agent's commands ran.
    pub changed_again: bool,
    /// Someone else's change to the file cannot be told apart from this one.
    #[serde(default)]
    pub is_entangled: bool,
    #[serde(default)]
    pub lacks_original: bool,
    /// This is what the file would hold without the run. It includes what others changed meanwhile.
    pub before: State,
    pub after: Option<Version>,
    /// This is `None` unless both sides are text that we have.
    pub lines: Option<Lines>,
    pub diff: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lines {
    pub added: usize,
    pub removed: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub outcome: CheckOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// This is the end of what it printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckOutcome {
    Passed,
    Failed,
    NotRun,
}

/// A change as it is shown: a file that was deleted here and added there is one rename.
pub struct Listed<'a> {
    pub change: &'a Change,
    pub kind: ChangeKind,
    pub renamed_from: Option<&'a str>,
    pub lines: Option<Lines>,
}

impl ChangeKind {
    pub fn between(before: State, after: State) -> Self {
        match (before, after) {
            (_, State::Absent) => Self::Deleted,
            (State::Absent, _) => Self::Added,
            _ => Self::Modified,
        }
    }
}

impl Check {
    pub fn not_run(command: &str) -> Self {
        Self { command: command.to_owned(), outcome: CheckOutcome::NotRun, exit_code: None, output: None }
    }

    /// A pass that may not hold for the files that the user gets is no pass.
    pub fn withheld(self) -> Self {
        let outcome = if self.outcome == CheckOutcome::Passed { CheckOutcome::NotRun } else { self.outcome };
        Self { outcome, ..self }
    }

    pub fn ended(command: &str, exit_code: i64, output: &str) -> Self {
        let (outcome, shown_bytes) = if exit_code == 0 {
            (CheckOutcome::Passed, PASSED_OUTPUT_BYTES)
        } else {
            (CheckOutcome::Failed, FAILED_OUTPUT_BYTES)
        };
        let output = Some(text::tail(output.trim_end(), shown_bytes).to_owned());
        Self { command: command.to_owned(), outcome, exit_code: Some(exit_code), output }
    }
}

impl Change {
    /// Returns a change by the agent alone, of which nothing else is known yet.
    pub fn observed() -> Self {
        Self {
            path: String::new(),
            raw_path: None,
            kind: ChangeKind::Modified,
            observed: true,
            changed_again: false,
            is_entangled: false,
            lacks_original: false,
            before: State::Unknown,
            after: None,
            lines: None,
            diff: None,
        }
    }

    pub fn exact_path(&self) -> &Path {
        self.raw_path.as_ref().map_or(Path::new(&self.path), Path::new)
    }

    pub fn attribution(&self) -> &'static str {
        if self.observed { "observed" } else { "unattributed" }
    }
}

impl Evidence {
    /// Whether a job that ran to its end still needs a look.
    pub fn needs_review(&self) -> bool {
        !self.out_of_scope.is_empty() || self.checks.iter().any(|check| check.outcome != CheckOutcome::Passed)
    }

    pub fn in_scope(&self) -> impl Iterator<Item = &Change> {
        let outside: HashSet<_> = self.out_of_scope.iter().collect();
        self.changes.iter().filter(move |change| !outside.contains(&change.path))
    }

    pub fn listed(&self) -> Vec<Listed<'_>> {
        let renames = renames(self.changes.iter()).into_iter();
        let to_new_files = renames.filter(|(_, new)| self.changes[*new].kind == ChangeKind::Added);
        let old_of: HashMap<usize, usize> = to_new_files.map(|(old, new)| (new, old)).collect();
        let moved: HashSet<_> = old_of.values().collect();
        let shown = self.changes.iter().enumerate().filter(|(index, _)| !moved.contains(index));
        shown
            .map(|(index, change)| match old_of.get(&index) {
                Some(old) => Listed {
                    change,
                    kind: ChangeKind::Renamed,
                    renamed_from: Some(&self.changes[*old].path),
                    lines: Some(Lines::default()),
                },
                None => Listed { change, kind: change.kind, renamed_from: None, lines: change.lines },
            })
            .collect()
    }
}

/// Pairs each deleted file with one that has its content now, and returns their indexes in that order.
pub fn renames<'a>(changes: impl Iterator<Item = &'a Change> + Clone) -> Vec<(usize, usize)> {
    let mut deleted = HashMap::<_, Vec<usize>>::new();
    for (index, change) in changes.clone().enumerate() {
        // All empty files are alike without being related.
        if let Some(version) = change.before.version().filter(|version| change.after.is_none() && !version.is_empty()) {
            deleted.entry(version.digest).or_default().push(index);
        }
    }
    changes
        .enumerate()
        .filter_map(|(new, change)| Some((deleted.get_mut(&change.after?.digest)?.pop()?, new)))
        .collect()
}

/// A renamed file can be rewritten beyond recognition, so two paths that share one of these may be one file.
pub fn name_parts(path: &Path) -> [(&'static str, OsString); 2] {
    let parts = [("stem", path.file_stem()), ("extension", path.extension())];
    parts.map(|(kind, part)| (kind, part.unwrap_or_default().to_ascii_lowercase()))
}

/// Returns the path relative to the workspace, if it lies in there.
pub fn shown(root: &Path, path: &Path) -> String {
    files::show(path.strip_prefix(root).unwrap_or(path))
}
