//! Private copies of a project, for agents that must not touch the user's own files.
//!
//! A copy is only ever a cache. A job's changes are in the database, so any idle copy can be reused or removed.

mod outside_imports;
mod relocation;
mod sync;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use outside_imports::OutsideImports;
pub use relocation::Relocation;

use crate::config::Home;
use crate::util::{files, private, secrets};

/// Beyond this many copies of a project, one whose patch is waiting is reused.
const MAX_COPIES_PER_PROJECT: usize = 8;
const MAX_IDLE_COPIES: usize = 16;
const MAX_IDLE_BYTES: u64 = 20 * 1024 * 1024 * 1024;
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// This file has the id of the last job that worked in the copy.
const HOLDER: &str = "holder";
const MANIFEST: &str = "manifest-1";
const SIZE: &str = "size";
const TRASH_PREFIX: &str = "trash-";

/// What the last job in a copy still needs of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The new job goes on from it.
    Continued,
    None,
    PatchWaiting,
    Running,
}

/// A copy that this process has to itself.
pub struct ProjectCopy {
    pub relocation: Relocation,
    /// It is as the job that the new one continues has left it.
    pub is_continued: bool,
    folder: PathBuf,
    lock: File,
}

/// The sandbox policy of a copy is ours, and never part of its patch.
pub fn policy_file(root: &Path) -> PathBuf {
    root.join(".cursor").join("sandbox.json")
}

/// Returns the id of the last job in each copy.
pub fn holders(home: &Home) -> Vec<String> {
    folders(home).filter_map(|folder| holder_of(&folder)).collect()
}

impl ProjectCopy {
    /// Picks a copy of the repository at `top`. It is not yet up to date.
    pub fn claim(home: &Home, top: &Path, job_id: &str, need_of: impl Fn(&str) -> Need) -> io::Result<Self> {
        private::create_dir(&home.copies())?;
        let all = files::resolve(&home.copies());
        if all.starts_with(top) {
            return Err(io::Error::other("cursor-relay's home folder lies inside it"));
        }
        let project = blake3::hash(top.as_os_str().as_encoded_bytes()).to_hex()[..12].to_owned();
        let numbered = |number: usize| all.join(format!("{project}-{number}"));
        let rank = |folder: PathBuf| {
            let need = holder_of(&folder).map_or(Need::None, |holder| need_of(&holder));
            // A new copy comes after a free one, and before one that a follow-up might want.
            (need, !folder.exists(), used_at(&folder), folder)
        };
        let mut usual: Vec<_> = (1..=MAX_COPIES_PER_PROJECT).map(numbered).map(rank).collect();
        usual.sort();
        let further = (MAX_COPIES_PER_PROJECT + 1..).map(numbered).map(rank);

        for (need, _, _, folder) in usual.into_iter().chain(further).filter(|(need, ..)| *need != Need::Running) {
            let Some(lock) = try_lock(&folder)? else { continue };
            let is_continued =
                need == Need::Continued && holder_of(&folder).is_some_and(|holder| need_of(&holder) == need);
            private::create_dir(&folder)?;
            fs::write(folder.join(HOLDER), job_id)?;
            let copy_top = folder.join("files").join(top.file_name().unwrap_or("project".as_ref()));
            return Ok(Self { relocation: Relocation::new(top, &copy_top), is_continued, folder, lock });
        }
        Err(io::Error::other("no copy is free"))
    }

    /// Makes the copy equal to the project. Returns notes on where it could not.
    pub fn sync(&self, home: &Home, named: &[PathBuf]) -> io::Result<Vec<String>> {
        let synced = sync::sync(&self.relocation, home, named, &self.folder.join(MANIFEST));
        if synced.is_err() {
            // It may be what the next job would stumble over too, or what has filled the disk.
            remove(&self.folder);
        }
        synced
    }

    /// Returns the files that `is_meant` picks, and that are no longer as they were copied.
    pub fn changed_files(&self, is_meant: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        sync::changed_files(&self.relocation.copy, &self.folder.join(MANIFEST), is_meant)
    }

    /// The copy is free as soon as its job's end is on record.
    pub fn unlock(&self) {
        self.lock.unlock().ok();
    }

    /// Notes its size, for [`remove_surplus`].
    pub fn measure(&self) {
        fs::write(self.folder.join(SIZE), sync::size_of(&self.folder).to_string()).ok();
    }
}

/// Removes the idle copies beyond the limits.
pub fn remove_surplus(home: &Home, need_of: impl Fn(&str) -> Need) {
    let mut copies: Vec<_> = folders(home).map(|folder| (used_at(&folder), folder)).collect();
    copies.sort();
    let mut total = 0;
    for (rank, (used_at, folder)) in copies.into_iter().rev().enumerate() {
        total += fs::read_to_string(folder.join(SIZE)).ok().and_then(|size| size.parse::<u64>().ok()).unwrap_or(0);
        let is_stale = used_at.is_none_or(|used_at| used_at + KEPT_FOR < SystemTime::now());
        let is_surplus = rank >= MAX_IDLE_COPIES || rank > 0 && total > MAX_IDLE_BYTES || is_stale;
        let is_idle = holder_of(&folder).is_none_or(|holder| need_of(&holder) != Need::Running);
        if folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TRASH_PREFIX)) {
            fs::remove_dir_all(folder).ok();
        } else if is_surplus
            && is_idle
            && let Ok(Some(_lock)) = try_lock(&folder)
        {
            remove(&folder);
        }
    }
}

/// The lock lies beside the copy, so that it outlasts the copy's removal.
fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let lock = private::open(&folder.with_extension("lock"))?;
    Ok(lock.try_lock().is_ok().then_some(lock))
}

/// No link is followed. The rename comes first, so that nobody finds half a copy.
fn remove(folder: &Path) {
    let trash = folder.with_file_name(format!("{TRASH_PREFIX}{}", secrets::random_token()));
    fs::rename(folder, &trash).and_then(|()| fs::remove_dir_all(trash)).ok();
}

fn folders(home: &Home) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(home.copies()).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn holder_of(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(HOLDER)).ok()
}

fn used_at(folder: &Path) -> Option<SystemTime> {
    folder.join(HOLDER).metadata().ok()?.modified().ok()
}
