//! What is kept of a workspace between snapshots: an index, and a pack of contents.
//!
//! It is a cache, and any process may throw it away. A snapshot in use is not harmed by that, since it has hard links
//! to both files, and neither is ever rewritten in place.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Index;
use crate::util::private;
use crate::workspace::pack::Pack;

/// This limit is for all workspaces together. Those used longest ago go first.
const MAX_TOTAL_BYTES: u64 = 2 * 1024 * 1024 * 1024;
const MAX_WORKSPACES: usize = 32;
/// A pack starts afresh when this much of it is versions that are gone.
const MAX_WASTED_BYTES: u64 = 128 * 1024 * 1024;
/// A new layout of the index takes a new name.
const INDEX: &str = "index-2";
const PACK: &str = "pack";
const LOCK: &str = "lock";

/// It is open for one snapshot, and locked for that long.
pub struct Cache {
    pub index: Index,
    pub pack: Pack,
    folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn open(all: &Path, root: &Path) -> io::Result<Self> {
        let folder = all.join(&blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex()[..32]);
        private::create_dir(&folder)?;
        let lock = private::open(&folder.join(LOCK))?;
        lock.lock()?;
        lock.set_modified(SystemTime::now())?;

        let (index, pack) = match read(&folder) {
            Ok((index, pack)) if is_worth_keeping(&index, &pack) => (index, pack),
            _ => {
                discard(&folder);
                (Index::default(), Pack::open(&folder.join(PACK))?)
            }
        };
        Ok(Self { index, pack, folder, _lock: lock })
    }

    /// Leaves the index and the pack in `snapshot_folder` too, where [`read`] finds them.
    pub fn close(self, has_changed: bool, snapshot_folder: &Path) -> io::Result<(Index, Pack)> {
        if has_changed || !self.folder.join(INDEX).exists() {
            // This is not synced: an index that a power cut has torn is simply not used.
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&postcard::to_stdvec(&self.index).map_err(io::Error::other)?)?;
            draft.persist(self.folder.join(INDEX))?;
            self.folder.parent().into_iter().for_each(evict);
        }
        for name in [INDEX, PACK] {
            let (ours, theirs) = (self.folder.join(name), snapshot_folder.join(name));
            // Some file systems have no hard links.
            fs::hard_link(&ours, &theirs).or_else(|_| fs::copy(&ours, &theirs).map(drop))?;
        }
        Ok((self.index, self.pack))
    }
}

pub fn read(folder: &Path) -> io::Result<(Index, Pack)> {
    let index = postcard::from_bytes(&fs::read(folder.join(INDEX))?).map_err(io::Error::other)?;
    Ok((index, Pack::open(&folder.join(PACK))?))
}

fn is_worth_keeping(index: &Index, pack: &Pack) -> bool {
    let places = || index.values().filter_map(|entry| entry.content.place());
    let used: u64 = places().map(|place| place.length).sum();
    places().all(|place| place.end() <= pack.length()) && pack.length() <= used + MAX_WASTED_BYTES
}

fn discard(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != LOCK) {
        fs::remove_file(entry.path()).ok();
    }
}

fn evict(all: &Path) {
    let describe = |folder: PathBuf| {
        let used_at = folder.join(LOCK).metadata().ok()?.modified().ok()?;
        Some((used_at, folder.join(PACK).metadata().ok()?.len(), folder))
    };
    let mut caches: Vec<_> =
        fs::read_dir(all).into_iter().flatten().flatten().filter_map(|entry| describe(entry.path())).collect();
    caches.sort();
    let mut total = 0;
    for (rank, (_, size, folder)) in caches.into_iter().rev().enumerate() {
        total += size;
        if (total > MAX_TOTAL_BYTES || rank >= MAX_WORKSPACES)
            && let Ok(lock) = File::open(folder.join(LOCK))
            && lock.try_lock().is_ok()
        {
            discard(&folder);
        }
    }
}
