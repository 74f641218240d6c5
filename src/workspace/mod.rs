//! The user's files: what a delegated run may change, what it did change, and undoing that.

pub mod bounds;
pub mod evidence;
pub mod scope;
pub mod snapshot;
pub mod tally;
pub mod undo;
pub mod witness;

use crate::types::failure::{Code, Result};

/// Work on files must not hold up the one thread that everything else runs on.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Code::SnapshotFailed.because(format!("Reading the files failed: {error}")))?
}
