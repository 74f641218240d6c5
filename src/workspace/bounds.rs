//! What a turn may write to. There is no hook before an edit, so this detects and does not prevent.

use std::collections::BTreeSet;
use std::path::Path;

use super::evidence::{self, Change};
use super::scope::Scope;
use crate::types::failure::{Code, Failure, Result};

pub enum Bounds {
    Within {
        scope: Scope,
        trespasses: BTreeSet<String>,
    },
    NoWrites,
    /// A person approves as the turn goes.
    Open,
}

impl Bounds {
    pub fn within(scope: Scope) -> Self {
        Self::Within { scope, trespasses: BTreeSet::new() }
    }

    /// A tool has named this absolute path.
    /// An edit that a rule denied is reported as completed too, hence `has_changed_it`.
    pub fn judge_write(&mut self, root: &Path, path: &Path, has_changed_it: bool) -> Result<()> {
        let shown = evidence::shown(root, path);
        match self {
            Self::Within { scope, trespasses } if !scope.contains(path) => {
                let message = format!("The agent went to change {shown}, outside its scope, and was stopped.");
                trespasses.insert(shown);
                Err(Code::ScopeViolation.because(message))
            }
            Self::NoWrites if has_changed_it => Err(wrote_when_read_only(&shown)),
            _ => Ok(()),
        }
    }

    /// The paths outside the scope, and the violation that the changes amount to.
    pub fn judge_changes(&mut self, root: &Path, changes: &[Change]) -> (Vec<String>, Option<Failure>) {
        match self {
            Self::Within { scope, trespasses } => {
                let strays = changes.iter().filter(|change| !scope.contains(&root.join(change.exact_path())));
                trespasses.extend(strays.map(|change| change.path.clone()));
                let violation = trespasses.first().map(|path| {
                    Code::ScopeViolation
                        .because(format!("{path} changed outside the scope, by a shell command or by the user."))
                });
                (trespasses.iter().cloned().collect(), violation)
            }
            Self::NoWrites => (
                Vec::new(),
                changes.iter().find(|change| change.observed).map(|change| wrote_when_read_only(&change.path)),
            ),
            Self::Open => (Vec::new(), None),
        }
    }
}

fn wrote_when_read_only(path: &str) -> Failure {
    Code::ReadOnlyViolation.because(format!("The agent changed {path}, although it was only to read."))
}
