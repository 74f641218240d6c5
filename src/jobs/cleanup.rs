//! Removing the files that delegated work leaves behind, once they are of no more use.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ignore::WalkBuilder;

use super::Jobs;
use super::sdk_output::SdkOutput;
use crate::config::Home;
use crate::util::files;
use crate::workspace::snapshot;

const EVERY: Duration = Duration::from_secs(10 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const UNDONE_DAYS: u16 = 30;
const SESSION_DAYS: u16 = 90;
/// This is twice as long as a job may take.
const SDK_OUTPUT_DAYS: u16 = 14;

impl Jobs {
    /// Cleans up now and then, in the background.
    pub fn start_cleanup(self: &Arc<Self>) {
        let jobs = self.clone();
        self.runs.spawn_until_closed(async move {
            loop {
                jobs.clean_up().await;
                tokio::time::sleep(EVERY).await;
            }
        });
    }

    async fn clean_up(&self) {
        let retention = self.store.preferences().await.ok().and_then(|preferences| preferences.retention_days);
        // A session's record has its whole text, so it stays no longer than the history does.
        let session_days = retention.map_or(SESSION_DAYS, |days| days.get().min(SESSION_DAYS));
        let home = self.settings.home.clone();
        tokio::task::spawn_blocking(move || remove_old_files(&home, session_days)).await.ok();
        self.remove_surplus_copies().await;
    }
}

fn remove_old_files(home: &Home, session_days: u16) {
    for run in entries_of(&home.undone()) {
        remove_untouched(entries_of(&run).into_iter().filter(|folder| is_named_after_a_time(folder)), UNDONE_DAYS);
        // This succeeds only for an empty one. A new one is about to be filled.
        if files::age(&run).is_some_and(|age| age > DAY) {
            fs::remove_dir(run).ok();
        }
    }
    remove_untouched(entries_of(&home.acp_sessions()), session_days);
    remove_untouched(SdkOutput::all(), SDK_OUTPUT_DAYS);
    snapshot::refresh_idle_caches(home);
}

/// Each undo and apply names its folder so.
fn is_named_after_a_time(folder: &Path) -> bool {
    folder.file_stem().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
}

/// Removes each folder in which nothing has been modified for that many days.
fn remove_untouched(folders: impl IntoIterator<Item = PathBuf>, days: u16) {
    let is_old = |path: &Path| files::age(path).is_some_and(|age| age > DAY * u32::from(days));
    for folder in folders.into_iter().filter(|folder| is_real_folder(folder)) {
        let mut everything = WalkBuilder::new(&folder).standard_filters(false).build();
        if everything.all(|entry| entry.is_ok_and(|entry| is_old(entry.path()))) {
            fs::remove_dir_all(folder).ok();
        }
    }
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = is_real_folder(folder).then(|| fs::read_dir(folder).ok()).flatten();
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A link leads to what is not ours, such as the CLI's own sessions.
fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}
