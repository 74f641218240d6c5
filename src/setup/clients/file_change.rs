//! An edit that is worked out first, so that it can be shown, or refused with nothing written.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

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

    /// A link stays, and its target is emptied: the target would otherwise keep our entries.
    pub fn is_removal(&self) -> bool {
        self.after.is_none() && !self.path.is_symlink()
    }

    /// Fails if the user has protected the file, or if writing it back would lose some of it.
    pub fn check(&self) -> Result<()> {
        if !self.is_needed() || self.before.is_none() {
            return Ok(());
        }
        let path = self.path.display();
        let unreadable = || format!("cannot read {path}");
        if fs::metadata(&self.path).with_context(unreadable)?.permissions().readonly() {
            bail!("{path} is read-only, so it was not changed. Make it writable first.");
        }
        let (_, _, has_errors) = encoding_rs::UTF_8.decode(&fs::read(&self.path).with_context(unreadable)?);
        if has_errors {
            bail!("{path} is not valid UTF-8, so it was not changed. Save it as UTF-8 first.");
        }
        Ok(())
    }

    pub fn apply(&self) -> Result<()> {
        if !self.is_needed() {
            return Ok(());
        }
        self.check()?;
        let written = if self.is_removal() { fs::remove_file(&self.path) } else { self.write() };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A new file is private, and one that exists keeps its mode.
    fn write(&self) -> std::io::Result<()> {
        let existing = fs::metadata(&self.path).ok();
        private::replace(&self.path, self.after.as_deref().unwrap_or_default())?;
        existing.map_or(Ok(()), |metadata| files::set_mode(&self.path, files::mode(&metadata)))
    }
}
