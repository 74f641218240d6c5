//! The state of a workspace's files at one moment.
//!
//! Git is never run, so nothing that a repository configures is either, and its index is untouched.
//! Only files whose metadata has changed since the last snapshot are read.

mod cache;
mod version;
mod walk;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use version::{Digest, Version};

use crate::config::Home;
use crate::failure::{Code, Result};
use crate::files;
use crate::redact::Redactor;
use cache::{Cache, Pack, Place};

/// Where snapshots of one workspace are taken.
#[derive(Clone)]
pub struct Camera {
    pub root: PathBuf,
    pub home: Home,
    pub redactor: Redactor,
}

pub struct Snapshot {
    /// By path relative to the root.
    files: Index,
    pack: Pack,
    root: PathBuf,
    rules: walk::Rules,
}

type Index = HashMap<OsString, Entry>;

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    version: Version,
    stamp: (SystemTime, u64),
    /// `false` if the file was so fresh that it could change again without a new stamp.
    is_settled: bool,
    /// `None` if its content is not kept.
    place: Option<Place>,
}

impl Camera {
    pub fn take(&self) -> Result<Snapshot> {
        self.try_take().map_err(|error| {
            Code::SnapshotFailed.because(format!("Cannot take a snapshot of {}: {error}.", self.root.display()))
        })
    }

    fn try_take(&self) -> std::io::Result<Snapshot> {
        let began = SystemTime::now();
        let (mut cache, mut known) = Cache::open(&self.home.snapshots(), &self.root)?;
        let (listing, rules) = walk::list(&self.root, &files::resolve(self.home.path()))?;
        let mut files = Index::with_capacity(known.len());
        let mut has_changed = false;
        for (path, metadata) in listing {
            let stamp = (files::changed_at(&metadata), metadata.len());
            let entry = match known.remove(&path) {
                Some(entry)
                    if entry.is_settled && entry.stamp == stamp && entry.version.mode == files::mode(&metadata) =>
                {
                    entry
                }
                earlier => {
                    has_changed = true;
                    let (version, content) = self.read(&self.root.join(&path), &metadata);
                    let place = match (earlier.filter(|earlier| earlier.version.digest == version.digest), content) {
                        (Some(Entry { place: Some(place), .. }), _) => Some(place),
                        (_, Some(content)) => cache.append(&content)?,
                        (_, None) => None,
                    };
                    Entry { version, stamp, is_settled: version::is_settled(&metadata, began), place }
                }
            };
            files.insert(path, entry);
        }
        Ok(Snapshot {
            pack: cache.close(&files, has_changed || !known.is_empty())?,
            files,
            root: self.root.clone(),
            rules,
        })
    }

    /// The file as it is now, with its content if that may be kept. `None` if it is no file or link.
    pub fn look(&self, path: &Path) -> Option<(Version, Option<Vec<u8>>)> {
        let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_file() || metadata.is_symlink())?;
        Some(self.read(path, &metadata))
    }

    fn read(&self, path: &Path, metadata: &Metadata) -> (Version, Option<Vec<u8>>) {
        let (version, content) = Version::read(path, metadata);
        (version, content.filter(|content| !self.redactor.finds_secret_in(content)))
    }
}

impl Snapshot {
    pub fn version(&self, relative: &Path) -> Option<Version> {
        self.files.get(relative.as_os_str()).map(|entry| entry.version)
    }

    pub fn content(&self, relative: &Path) -> Option<Vec<u8>> {
        let entry = self.files.get(relative.as_os_str())?;
        self.pack.read(entry.place?).ok().filter(|content| blake3::hash(content) == entry.version.digest)
    }

    /// Whether the ignore rules of that moment kept this path out of sight.
    pub fn hides(&self, relative: &Path) -> bool {
        relative.is_absolute() || self.version(relative).is_none() && self.rules.hide(&self.root.join(relative))
    }

    /// The paths that were written, added or removed between this snapshot and a later one.
    pub fn touched_until<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a Path> {
        let is_touched = |(path, entry): &(&OsString, &Entry)| {
            self.files.get(*path).is_none_or(|earlier| (earlier.version, earlier.stamp) != (entry.version, entry.stamp))
        };
        let removed = self.files.keys().filter(|path| !later.files.contains_key(*path));
        later.files.iter().filter(is_touched).map(|(path, _)| path).chain(removed).map(Path::new)
    }

    /// The files that are gone by then, not merely ignored.
    pub fn missing_from<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Version> {
        let is_gone =
            |path: &OsString| !later.files.contains_key(path) && self.root.join(path).symlink_metadata().is_err();
        self.files.iter().filter(move |(path, _)| is_gone(path)).map(|(_, entry)| entry.version)
    }
}
