//! What is kept of a workspace between snapshots: an index, and a pack of contents.
//!
//! It is a cache, and any process may throw it away. A snapshot in use is not harmed by that, since it has hard links
//! to both files, and neither is ever rewritten in place.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Content, Index};
use crate::config::Home;
use crate::util::{files, private};
use crate::workspace::pack::Pack;
use crate::workspace::version::Stamp;

/// This limit is for all workspaces together. Those used longest ago go first.
const MAX_TOTAL_BYTES: u64 = 2 * 1024 * 1024 * 1024;
const MAX_WORKSPACES: usize = 32;
/// A pack starts afresh when this much of it is versions that are gone.
const MAX_WASTED_BYTES: u64 = 128 * 1024 * 1024;
/// A cache that no job has used is compared with its workspace this often.
const REFRESH_EVERY: Duration = Duration::from_secs(60 * 60);
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const NAME_LENGTH: usize = 32;
/// A new layout of the index takes a new name.
const INDEX: &str = "index-2";
const PACK: &str = "pack";
const OLD_PACK: &str = "pack.old";
const NEW_PACK: &str = "pack.new";
/// This file was last modified when a snapshot used the cache.
const LOCK: &str = "lock";
/// This file has the workspace's path. It was last modified when the cache was compared with the workspace.
const ROOT: &str = "root";

/// It is open for one snapshot, and locked for that long.
pub struct Cache {
    pub index: Index,
    pub pack: Pack,
    folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn open(all: &Path, root: &Path) -> io::Result<Self> {
        let folder = all.join(&blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex()[..NAME_LENGTH]);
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
        fs::write(folder.join(ROOT), root.to_string_lossy().as_bytes())?;
        Ok(Self { index, pack, folder, _lock: lock })
    }

    /// Replaces the pack by one that has only what the index names. The index has to be saved afterwards.
    pub fn compact(&mut self) -> io::Result<()> {
        if self.pack.length() == used_bytes(&self.index) {
            return Ok(());
        }
        let [path, old_path, new_path] = [PACK, OLD_PACK, NEW_PACK].map(|name| self.folder.join(name));
        let replaced = self.copy_used_contents(&new_path).and_then(|moved| {
            // After a crash, the old index must not be read with the new pack.
            files::unless_missing(fs::remove_file(self.folder.join(INDEX)))?;
            // Windows can rename a file that is open, but may refuse to replace it.
            fs::rename(&path, &old_path)?;
            fs::rename(&new_path, &path)?;
            Ok(moved)
        });
        let (pack, contents) = replaced.inspect_err(|_| {
            fs::remove_file(&new_path).ok();
        })?;
        self.pack = pack;
        for (entry, content) in self.index.values_mut().zip(contents) {
            entry.content = content;
        }
        fs::remove_file(old_path)
    }

    /// Returns the new pack, and where it has the content of each entry of the index.
    fn copy_used_contents(&self, path: &Path) -> io::Result<(Pack, Vec<Content>)> {
        files::unless_missing(fs::remove_file(path))?;
        let mut pack = Pack::open(path)?;
        let mut contents = Vec::new();
        for entry in self.index.values() {
            contents.push(match entry.content.place().map(|place| self.pack.read(place, &entry.version.digest)) {
                None => entry.content,
                Some(Some(content)) => pack.append(&content, u64::MAX)?.map_or(Content::NoRoom, Content::Kept),
                // The pack is damaged here, and this makes the next snapshot read the file again.
                Some(None) => Content::NoRoom,
            });
        }
        Ok((pack, contents))
    }

    fn save_index(&self) -> io::Result<()> {
        // This is not synced: an index that a power cut has torn is simply not used.
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&postcard::to_stdvec(&self.index).map_err(io::Error::other)?)?;
        // Unlike `persist`, this can replace a file that is open on Windows.
        fs::rename(draft.path(), self.folder.join(INDEX))
    }

    /// Leaves the index and the pack in `snapshot_folder` too, where [`read`] finds them.
    pub fn close(self, has_changed: bool, snapshot_folder: &Path) -> io::Result<(Index, Pack)> {
        if has_changed || !self.folder.join(INDEX).exists() {
            self.save_index()?;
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

/// Takes out of each idle cache whatever its workspace no longer holds.
pub fn refresh_idle_caches(home: &Home) {
    let is_named_by_us = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.len() == NAME_LENGTH && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
    };
    for entry in fs::read_dir(home.snapshots()).into_iter().flatten().flatten().filter(is_named_by_us) {
        let folder = entry.path();
        let is_due = files::age(&folder.join(ROOT)).is_none_or(|age| age > REFRESH_EVERY);
        if let Some(lock) = is_due.then(|| try_lock(&folder)).flatten() {
            refresh(home, &folder, lock);
        }
    }
}

fn refresh(home: &Home, folder: &Path, lock: File) {
    let root = fs::read_to_string(folder.join(ROOT)).ok();
    let is_recent = files::age(&folder.join(LOCK)).is_some_and(|age| age < KEPT_FOR);
    // An idle copy still has the files that were deleted from its project.
    let root = root.filter(|root| is_recent && !Path::new(root).starts_with(files::resolve(&home.copies())));
    let Some((root, Ok((index, pack)))) = root.map(|root| (root, read(folder))) else { return discard(folder) };

    let mut cache = Cache { index, pack, folder: folder.to_owned(), _lock: lock };
    cache.index.retain(|path, entry| {
        files::file_or_link(&Path::new(&root).join(path)).is_some_and(|metadata| Stamp::of(&metadata) == entry.stamp)
    });
    if cache.compact().and_then(|()| cache.save_index()).and_then(|()| fs::write(folder.join(ROOT), root)).is_err() {
        discard(folder);
    }
}

fn is_worth_keeping(index: &Index, pack: &Pack) -> bool {
    index.values().filter_map(|entry| entry.content.place()).all(|place| place.end() <= pack.length())
        && pack.length() <= used_bytes(index) + MAX_WASTED_BYTES
}

fn used_bytes(index: &Index) -> u64 {
    index.values().filter_map(|entry| entry.content.place()).map(|place| place.length).sum()
}

fn try_lock(folder: &Path) -> Option<File> {
    File::open(folder.join(LOCK)).ok().filter(|lock| lock.try_lock().is_ok())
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
            && let Some(_lock) = try_lock(&folder)
        {
            discard(&folder);
        }
    }
}
