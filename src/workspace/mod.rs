//! The user's files: what a delegated run may change, what it did change, and undoing that.
//!
//! A [`snapshot`] holds the starting state. While the run lasts, the [`tracker`] writes each new state of a file, each
//! edit call and each command to a [`journal`]. From those facts, [`attribution`] decides who made each change, and
//! [`findings`] turns that into [`evidence`].

mod attribution;
pub mod bounds;
mod changes;
pub mod checks;
pub mod copy;
pub mod evidence;
pub mod findings;
pub mod git;
pub mod journal;
mod pack;
pub mod patch;
pub mod scope;
pub mod snapshot;
pub mod tracker;
pub mod transfer;
pub mod undo;
pub mod version;

use crate::types::failure::{Code, Result};

/// Work on files must not hold up the one thread that everything else runs on.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Code::SnapshotFailed.because(format!("Reading the files failed: {error}")))?
}
