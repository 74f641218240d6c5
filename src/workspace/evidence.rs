//! What a delegated turn did, as opposed to what it says it did. The store keeps this as JSON.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::snapshot::Version;
use crate::util::files;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub changes: Vec<Change>,
    /// Written to, or about to be when the run was stopped.
    pub out_of_scope: Vec<String>,
    pub checks: Vec<Check>,
    /// What else the host should know.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace, or absolute outside it.
    pub path: String,
    /// The exact name, if that is not valid Unicode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_path: Option<OsString>,
    pub kind: ChangeKind,
    /// A tool event named it. A snapshot alone cannot tell the agent's shell from the user.
    pub observed: bool,
    /// Something else wrote to it after the last tool did: a shell command, or the user.
    pub changed_again: bool,
    pub before: Before,
    pub after: Option<Version>,
    /// `None` unless both sides are text that we have.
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Before {
    Absent,
    Was(Version),
    /// An ignored file that had been written by the time we heard of it.
    Unknown,
}

impl From<Option<Version>> for Before {
    fn from(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, Self::Was)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lines {
    pub added: usize,
    pub removed: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub outcome: CheckOutcome,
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

impl Change {
    pub fn exact_path(&self) -> &Path {
        self.raw_path.as_ref().map_or(Path::new(&self.path), Path::new)
    }

    /// Whether all of the change is certainly the agent's.
    pub fn is_agents_alone(&self) -> bool {
        self.observed && !self.changed_again
    }

    pub fn attribution(&self) -> &'static str {
        if self.observed { "observed" } else { "unattributed" }
    }
}

impl Evidence {
    pub fn listed<'a>(&'a self) -> Vec<Listed<'a>> {
        let mut vanished = HashMap::<_, Vec<&str>>::new();
        for change in &self.changes {
            // All empty files are alike without being related.
            if let (Before::Was(version), None) = (change.before, change.after)
                && blake3::hash(&[]) != version.digest
            {
                vanished.entry(version.digest).or_default().push(&change.path);
            }
        }
        let list = |change: &'a Change| {
            let Change { kind, after, lines, .. } = *change;
            match after
                .filter(|_| kind == ChangeKind::Added)
                .and_then(|version| vanished.get_mut(&version.digest)?.pop())
            {
                Some(from) => Listed {
                    change,
                    kind: ChangeKind::Renamed,
                    renamed_from: Some(from),
                    lines: Some(Lines::default()),
                },
                None => Listed { change, kind, renamed_from: None, lines },
            }
        };
        let mut listed: Vec<_> = self.changes.iter().map(list).collect();
        let moved: HashSet<_> = listed.iter().filter_map(|entry| entry.renamed_from).collect();
        listed.retain(|entry| !moved.contains(entry.change.path.as_str()));
        listed
    }
}

/// Relative if it lies in the workspace.
pub fn shown(root: &Path, path: &Path) -> String {
    files::show(path.strip_prefix(root).unwrap_or(path))
}
