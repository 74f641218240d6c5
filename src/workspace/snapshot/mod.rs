//! The state of a workspace's files at one moment.
//!
//! Git is never run, so nothing that a repository configures is either, and its index is untouched.
//! Only files whose metadata has changed since the last snapshot are read.

mod cache;
mod rules;
mod scan;
mod walk;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use cache::refresh_idle_caches;
pub use scan::Differences;

use super::bounds::Bounds;
use super::pack::{Pack, Place};
use super::scope::Scope;
use super::version::{self, Stamp, Version};
use crate::config::Home;
use crate::util::files::{self, Metadata};
use crate::util::private;
use crate::util::redact::Redactor;
use cache::Cache;
use rules::Rules;
use scan::Scan;
use walk::Layout;

/// Any file's content is kept until the pack is this large.
const SHARED_PACK_BYTES: u64 = 512 * 1024 * 1024;
/// Being small earns a file this much more room, and so does being in the scope. So data cannot crowd out sources.
const RESERVED_PACK_BYTES: u64 = 256 * 1024 * 1024;
const SMALL_FILE_BYTES: u64 = 256 * 1024;
const LAYOUT: &str = "layout.json";

pub struct Snapshot {
    root: PathBuf,
    /// This is left out, should it lie in the workspace.
    our_home: PathBuf,
    index: Index,
    pack: Pack,
    layout: Layout,
    rules: Rules,
    identities: OnceLock<HashSet<u64>>,
}

/// The keys are paths relative to the root.
type Index = IndexMap<OsString, Entry, foldhash::fast::RandomState>;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: Version,
    stamp: Stamp,
    /// This is `false` if the file was so fresh that it could change again without a new stamp.
    is_settled: bool,
    content: Content,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Content {
    Kept(Place),
    /// A later snapshot may have room, if its scope differs.
    NoRoom,
    /// The file is large or unreadable, or holds one of our keys.
    Withheld,
}

impl Content {
    fn place(self) -> Option<Place> {
        if let Self::Kept(place) = self { Some(place) } else { None }
    }
}

impl Snapshot {
    /// Takes a snapshot of `root`, and saves it in `folder`.
    pub fn take(root: &Path, home: &Home, redactor: &Redactor, bounds: &Bounds, folder: &Path) -> io::Result<Self> {
        let began = SystemTime::now();
        let our_home = files::resolve(home.path());
        let mut cache = Cache::open(&home.snapshots(), root)?;
        let scan = Scan::new(&cache.index);
        let named = bounds.scope().map(Scope::named_paths).unwrap_or_default();
        let (layout, _) = Layout::discover(root, &our_home, &named, &scan)?;
        let Differences { mut suspects, missing } = scan.into_differences();

        let has_removals = !missing.is_empty();
        for path in missing {
            cache.index.swap_remove(&path);
        }
        let room_for = |relative: &OsString, length: u64| {
            let merits =
                u64::from(length <= SMALL_FILE_BYTES) + u64::from(!bounds.scope_excludes(&root.join(relative)));
            SHARED_PACK_BYTES + merits * RESERVED_PACK_BYTES
        };
        for (path, entry) in cache.index.iter().filter(|(_, entry)| matches!(entry.content, Content::NoRoom)) {
            if cache.pack.length() + entry.stamp.length <= room_for(path, entry.stamp.length) {
                suspects.extend(files::file_or_link(&root.join(path)).map(|metadata| (path.clone(), metadata)));
            }
        }
        let has_changed = has_removals || !suspects.is_empty();
        let mut suspects: Vec<_> = suspects.into_iter().collect();
        suspects.sort_unstable_by_key(|(_, metadata)| metadata.len());
        for (path, metadata) in suspects {
            let (version, content) = read_without_secrets(&root.join(&path), &metadata, redactor);
            let same_content = cache.index.get(&path).filter(|earlier| earlier.version.digest == version.digest);
            let content = match (same_content.and_then(|earlier| earlier.content.place()), content) {
                (_, None) => Content::Withheld,
                (Some(place), _) => Content::Kept(place),
                (None, Some(content)) => {
                    cache.pack.append(&content, room_for(&path, metadata.len()))?.map_or(Content::NoRoom, Content::Kept)
                }
            };
            let is_settled = version::is_settled(&metadata, began);
            cache.index.insert(path, Entry { version, stamp: Stamp::of(&metadata), is_settled, content });
        }
        // What the user has deleted must not live on here. If this fails, the cache's next refresh drops it.
        if has_removals {
            cache.compact().ok();
        }

        private::create_dir(folder)?;
        let (index, pack) = cache.close(has_changed, folder)?;
        fs::write(folder.join(LAYOUT), serde_json::to_vec(&layout)?)?;
        Ok(Self::new(root, our_home, index, pack, layout))
    }

    /// Reads the snapshot that another process has saved in `folder`.
    pub fn load(root: &Path, home: &Home, folder: &Path) -> io::Result<Self> {
        let (index, pack) = cache::read(folder)?;
        let layout = serde_json::from_slice(&fs::read(folder.join(LAYOUT))?)?;
        Ok(Self::new(root, files::resolve(home.path()), index, pack, layout))
    }

    fn new(root: &Path, our_home: PathBuf, index: Index, pack: Pack, layout: Layout) -> Self {
        let rules = Rules::read(root, &layout, index.keys().map(Path::new));
        Self { root: root.to_owned(), our_home, index, pack, layout, rules, identities: OnceLock::new() }
    }

    /// Compares the files on disk with this snapshot, by their metadata alone.
    pub fn differences(&self) -> io::Result<Differences> {
        let scan = Scan::new(&self.index);
        self.layout.walk(&self.root, &self.our_home, &scan)?;
        let mut differences = scan.into_differences();
        let is_new_rule = |(path, metadata): (&OsString, &Metadata)| {
            Path::new(path).ends_with(".gitignore")
                && self.index.get(path).is_none_or(|entry| entry.stamp != Stamp::of(metadata))
        };
        if !differences.missing.is_empty() && differences.suspects.iter().any(is_new_rule) {
            differences.suspects.extend(self.moved_files());
        }
        Ok(differences)
    }

    /// Finds the files that have a new name, by the ignore rules of the start. New rules may hide where they went.
    fn moved_files(&self) -> Vec<(OsString, Metadata)> {
        let (mut folders, mut moved) = (vec![self.root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                let Some(metadata) = self.entry(&path).is_none().then(|| Metadata::of(&path).ok()).flatten() else {
                    continue;
                };
                if self.rules.hide(&path, metadata.is_dir()) || path == self.our_home {
                    continue;
                }
                if metadata.is_dir() {
                    folders.push(path);
                } else if let (true, Ok(relative)) = (self.had(&metadata), path.strip_prefix(&self.root)) {
                    moved.push((relative.into(), metadata));
                }
            }
        }
        moved
    }

    /// The paths are relative to the root.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.index.keys().map(Path::new)
    }

    /// This and the methods below take an absolute path.
    pub fn file(&self, path: &Path) -> Option<(Version, Stamp)> {
        self.entry(path).map(|entry| (entry.version, entry.stamp))
    }

    pub fn content(&self, path: &Path) -> Option<Vec<u8>> {
        let entry = self.entry(path)?;
        self.pack.read(entry.content.place()?, &entry.version.digest)
    }

    /// Whether the ignore rules of that moment kept this path out of sight.
    pub fn hides(&self, path: &Path) -> bool {
        !path.starts_with(&self.root) || self.entry(path).is_none() && self.rules.hide(path, false)
    }

    /// Whether this very file was there, under any name.
    pub fn had(&self, metadata: &Metadata) -> bool {
        let identities =
            self.identities.get_or_init(|| self.index.values().map(|entry| entry.stamp.identity).collect());
        identities.contains(&metadata.identity)
    }

    /// Returns the mode of each folder, by its relative path.
    pub fn folders(&self) -> &BTreeMap<String, u32> {
        &self.layout.folders
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        self.index.get(path.strip_prefix(&self.root).ok()?.as_os_str())
    }
}

/// The files that a snapshot would have, without their contents.
pub struct Listing {
    /// The keys are relative paths.
    pub files: HashMap<OsString, Metadata>,
    pub folders: Vec<String>,
    pub repositories: Vec<PathBuf>,
    /// Git ignores these folders, or all that is in them.
    pub dependency_candidates: Vec<PathBuf>,
}

impl Listing {
    pub fn of(root: &Path, home: &Home, named: &[PathBuf]) -> io::Result<Self> {
        let nothing = Index::default();
        let scan = Scan::new(&nothing);
        let (layout, mut dependency_candidates) = Layout::discover(root, &files::resolve(home.path()), named, &scan)?;
        // A virtual environment can ignore itself, from the inside.
        let folders = layout.folders.keys().map(|folder| root.join(folder));
        dependency_candidates.extend(folders.filter(|folder| folder != root && folder.join("pyvenv.cfg").is_file()));
        Ok(Self {
            files: scan.into_differences().suspects,
            repositories: layout.nested_repositories(root),
            folders: layout.folders.into_keys().collect(),
            dependency_candidates,
        })
    }
}

/// Returns the content too, if that may be kept.
pub fn read_without_secrets(path: &Path, metadata: &Metadata, redactor: &Redactor) -> (Version, Option<Vec<u8>>) {
    let (version, content) = Version::read(path, metadata);
    (version, content.filter(|content| !redactor.finds_secret_in(content)))
}
