//! What is kept of a workspace between snapshots: an index, and a pack of contents that only grows.
//!
//! It is a cache, and any process may throw it away. A snapshot in use is not harmed by that,
//! since it has its index in memory and its pack open.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Index;
use crate::util::private;

/// Of one workspace. Further files are still compared, but their content is not kept.
const MAX_PACK_BYTES: u64 = 1024 * 1024 * 1024;
/// Of all workspaces. Those used longest ago go first.
const MAX_TOTAL_BYTES: u64 = 2 * MAX_PACK_BYTES;
const MAX_WORKSPACES: usize = 32;
/// A pack starts afresh when this much of it is versions that are gone.
const TOLERATED_WASTE: u64 = 128 * 1024 * 1024;
/// A new layout of the index takes a new name.
const INDEX: &str = "index-1";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    offset: u64,
    length: u64,
}

pub struct Pack(File);

/// Open for one snapshot, and locked for that long.
pub struct Cache {
    folder: PathBuf,
    pack: BufWriter<File>,
    pack_length: u64,
    _lock: File,
}

impl Cache {
    pub fn open(all: &Path, root: &Path) -> io::Result<(Self, Index)> {
        let folder = all.join(&blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex()[..32]);
        private::create_dir(&folder)?;
        let lock = private::open(&folder.join("lock"))?;
        lock.lock()?;
        lock.set_modified(SystemTime::now())?;

        let pack_path = folder.join("pack");
        let mut index: Index =
            fs::read(folder.join(INDEX)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
        let places = || index.values().filter_map(|entry| entry.place);
        let mut pack_length = pack_path.metadata().map_or(0, |pack| pack.len());
        let is_cut_short = places().any(|place| place.offset + place.length > pack_length);
        if is_cut_short || pack_length > places().map(|place| place.length).sum::<u64>() + TOLERATED_WASTE {
            discard(&folder);
            (index, pack_length) = (Index::default(), pack_path.metadata().map_or(0, |pack| pack.len()));
        }
        private::open(&pack_path)?;
        let pack = BufWriter::with_capacity(1024 * 1024, File::options().read(true).append(true).open(&pack_path)?);
        Ok((Self { folder, pack, pack_length, _lock: lock }, index))
    }

    pub fn append(&mut self, content: &[u8]) -> io::Result<Option<Place>> {
        let place = Place { offset: self.pack_length, length: content.len() as u64 };
        if place.offset + place.length > MAX_PACK_BYTES {
            return Ok(None);
        }
        self.pack.write_all(content)?;
        self.pack_length += place.length;
        Ok(Some(place))
    }

    pub fn close(self, index: &Index, has_changed: bool) -> io::Result<Pack> {
        let pack = self.pack.into_inner()?;
        if has_changed {
            // Not synced: an index that a power cut has torn is simply not used.
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&postcard::to_stdvec(index).map_err(io::Error::other)?)?;
            draft.persist(self.folder.join(INDEX))?;
            self.folder.parent().into_iter().for_each(evict);
        }
        Ok(Pack(pack))
    }
}

impl Pack {
    pub fn read(&self, place: Place) -> io::Result<Vec<u8>> {
        let (mut file, mut content) = (&self.0, Vec::new());
        file.seek(SeekFrom::Start(place.offset))?;
        file.take(place.length).read_to_end(&mut content)?;
        Ok(content)
    }
}

fn discard(folder: &Path) {
    for name in [INDEX, "pack"] {
        fs::remove_file(folder.join(name)).ok();
    }
}

fn evict(all: &Path) {
    let describe = |folder: PathBuf| {
        Some((
            folder.join("lock").metadata().ok()?.modified().ok()?,
            folder.join("pack").metadata().ok()?.len(),
            folder,
        ))
    };
    let mut caches: Vec<_> =
        fs::read_dir(all).into_iter().flatten().flatten().filter_map(|entry| describe(entry.path())).collect();
    caches.sort();
    let mut total = 0;
    for (rank, (_, size, folder)) in caches.into_iter().rev().enumerate() {
        total += size;
        let lock =
            (total > MAX_TOTAL_BYTES || rank >= MAX_WORKSPACES).then(|| File::open(folder.join("lock")).ok()).flatten();
        if let Some(_held) = lock.filter(|lock| lock.try_lock().is_ok()) {
            discard(&folder);
        }
    }
}
