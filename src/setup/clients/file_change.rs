//! An edit that is worked out first, so that it can be shown, or refused with nothing written.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::util::{files, private};

/// What a file holds, and what it should. `None` is no file.
pub struct FileChange {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileChange {
    /// Starts as no change.
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let before = files::read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { after: before.clone(), before, path })
    }

    pub(super) fn blank(path: PathBuf) -> Self {
        Self { path, before: None, after: None }
    }

    pub(super) fn removing(self) -> Self {
        Self { after: None, ..self }
    }

    pub fn is_needed(&self) -> bool {
        self.before != self.after
    }

    pub fn apply(&self) -> Result<()> {
        let written = match &self.after {
            _ if !self.is_needed() => Ok(()),
            Some(text) => private::replace(&self.path, text),
            None => std::fs::remove_file(&self.path),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
