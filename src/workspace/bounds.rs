//! What a run may write to. There is no hook before an edit, so this detects and does not prevent.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::types::failure::{Code, Result};

#[derive(Clone, Serialize, Deserialize)]
pub enum Bounds {
    Within(Scope),
    /// The folder is a copy that nobody else works in.
    WithinCopy(Scope),
    NoWrites,
    /// A person approves as the turn goes.
    Open,
}

impl Bounds {
    pub fn scope(&self) -> Option<&Scope> {
        match self {
            Self::Within(scope) | Self::WithinCopy(scope) => Some(scope),
            Self::NoWrites | Self::Open => None,
        }
    }

    /// Whether there is a scope, and this absolute path is in it.
    pub fn scope_contains(&self, path: &Path) -> bool {
        self.scope().is_some_and(|scope| scope.contains(path))
    }

    /// Whether there is a scope, and this absolute path is not in it.
    pub fn scope_excludes(&self, path: &Path) -> bool {
        self.scope().is_some_and(|scope| !scope.contains(path))
    }

    /// Judges an edit call. One that a rule denied is reported as completed too, hence `has_changed_it`.
    pub fn judge_edit(&self, path: &Path, shown: &str, has_changed_it: bool) -> Result<()> {
        if self.scope_excludes(path) {
            let message = format!("The agent went to change {shown}, outside its scope, and was stopped.");
            return Err(Code::ScopeViolation.because(message));
        }
        if matches!(self, Self::NoWrites) && has_changed_it {
            let message = format!("The agent changed {shown}, although it was only to read.");
            return Err(Code::ReadOnlyViolation.because(message));
        }
        Ok(())
    }
}
