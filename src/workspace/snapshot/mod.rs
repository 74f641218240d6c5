//! The state of a workspace's files at one moment.
//!
//! Git is never run, so nothing that a repository configures is either, and its index is untouched.
//! Only files whose metadata has changed since the last snapshot are read.

mod cache;
mod rules;
mod survey;
mod version;
mod walk;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use version::{Digest, Version};

use crate::config::Home;
use crate::types::failure::{Code, Failure, Result};
use crate::util::files;
use crate::util::redact::Redactor;
use cache::{Cache, Pack, Place};
use rules::Rules;
use survey::{Drift, Survey};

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
    rules: Rules,
}

/// What has happened between a snapshot and now.
pub struct Movements {
    /// Written, added, removed or newly ignored. Relative to the root.
    pub touched: Vec<PathBuf>,
    /// The contents of the files that are gone, not merely ignored.
    pub vanished: HashSet<Digest>,
}

type Index = IndexMap<OsString, Entry, foldhash::fast::RandomState>;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: Version,
    stamp: (SystemTime, u64),
    /// `false` if the file was so fresh that it could change again without a new stamp.
    is_settled: bool,
    /// `None` if its content is not kept.
    place: Option<Place>,
}

impl Entry {
    fn matches(&self, metadata: &Metadata) -> bool {
        (self.stamp, self.version.mode) == (stamp(metadata), files::mode(metadata))
    }
}

impl Camera {
    pub fn take(&self) -> Result<Snapshot> {
        self.try_take().map_err(|error| self.failure(&error))
    }

    pub fn movements_since(&self, snapshot: &Snapshot) -> Result<Movements> {
        let (Drift { suspects, missing }, _) =
            self.drift_from(&snapshot.files).map_err(|error| self.failure(&error))?;
        let is_touched = |(path, metadata): &(OsString, Metadata)| {
            let has_version = |entry: &Entry| self.read(&self.root.join(path), metadata).0 == entry.version;
            !snapshot.files.get(path).is_some_and(|entry| entry.matches(metadata) && has_version(entry))
        };
        let gone = missing.iter().filter(|path| self.root.join(path).symlink_metadata().is_err());
        let vanished = gone.filter_map(|path| Some(snapshot.files.get(path)?.version.digest)).collect();
        let touched = suspects.into_iter().filter(is_touched).map(|(path, _)| path).chain(missing);
        Ok(Movements { touched: touched.map(PathBuf::from).collect(), vanished })
    }

    fn try_take(&self) -> io::Result<Snapshot> {
        let began = SystemTime::now();
        let (mut cache, mut files) = Cache::open(&self.home.snapshots(), &self.root)?;
        let (Drift { suspects, missing }, repository) = self.drift_from(&files)?;
        let has_changed = !suspects.is_empty() || !missing.is_empty();
        for path in missing {
            files.swap_remove(&path);
        }
        for (path, metadata) in suspects {
            let (version, content) = self.read(&self.root.join(&path), &metadata);
            let same_content = files.get(&path).filter(|earlier| earlier.version.digest == version.digest);
            let place = match (same_content.and_then(|earlier| earlier.place), content) {
                (None, Some(content)) => cache.append(&content)?,
                (place, _) => place,
            };
            let is_settled = version::is_settled(&metadata, began);
            files.insert(path, Entry { version, stamp: stamp(&metadata), is_settled, place });
        }
        let rules = Rules::read(&self.root, repository, files.keys().map(Path::new));
        Ok(Snapshot { pack: cache.close(&files, has_changed)?, files, root: self.root.clone(), rules })
    }

    /// With the top of the repository.
    fn drift_from(&self, known: &Index) -> io::Result<(Drift, Option<&Path>)> {
        let survey = Survey::new(known);
        let repository = walk::survey(&self.root, &files::resolve(self.home.path()), &survey)?;
        Ok((survey.into_drift(), repository))
    }

    fn failure(&self, error: &io::Error) -> Failure {
        Code::SnapshotFailed.because(format!("Cannot take a snapshot of {}: {error}.", self.root.display()))
    }

    /// The file as it is now, with its content if that may be kept. `None` if it is no file or link.
    pub fn look(&self, path: &Path) -> Option<(Version, Option<Vec<u8>>)> {
        Some(self.read(path, &file_or_link(path)?))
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
}

fn file_or_link(path: &Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file() || metadata.is_symlink())
}

fn stamp(metadata: &Metadata) -> (SystemTime, u64) {
    (files::changed_at(metadata), metadata.len())
}
