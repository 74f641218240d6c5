//! The files that Cursor's SDK writes for a job: long outputs, logs of commands in the background, and transcripts.
//!
//! It never removes them, and by default it mixes them with those of Cursor's editor. So each job has it write to a
//! folder of the job's own. That lies in the project's `agent-tools`, where the agent may read and write unasked.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::config::Home;
use crate::util::{secrets, text};

const PREFIX: &str = "cursor-relay-";
const TOKEN_LENGTH: usize = 8;
const PARENT: &str = "agent-tools";

/// Dropping this removes the folder.
pub struct SdkOutput(PathBuf);

impl SdkOutput {
    /// The SDK makes the folder when it needs it.
    pub fn for_workspace(root: &Path) -> Option<Self> {
        let root = root.to_string_lossy();
        let words = root.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = format!("{PREFIX}{}", text::head(&secrets::random_token(), TOKEN_LENGTH));
        Some(Self(projects()?.join(text::join(words, "-")).join(PARENT).join(name)))
    }

    /// The SDK knows a command's log by the `.cursor/projects` in its path.
    pub fn variable(&self) -> (OsString, OsString) {
        ("CURSOR_DATA_DIR".into(), self.0.join(".cursor").into())
    }

    /// Returns the folders of running jobs, and those that killed ones have left.
    pub fn all() -> Vec<PathBuf> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_ours = |entry: &fs::DirEntry| {
            entry.file_name().to_string_lossy().strip_prefix(PREFIX).is_some_and(|token| token.len() == TOKEN_LENGTH)
        };
        let parents = projects().into_iter().flat_map(entries).map(|project| project.path().join(PARENT));
        parents.flat_map(entries).filter(is_ours).map(|entry| entry.path()).collect()
    }
}

impl Drop for SdkOutput {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

fn projects() -> Option<PathBuf> {
    Some(Home::of_user().ok()?.join(".cursor").join("projects"))
}
