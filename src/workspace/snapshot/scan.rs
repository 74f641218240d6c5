//! Comparing the files on disk with an index, by their metadata alone.
//!
//! Nearly all are unchanged, so those cost one look-up, and nothing is kept of them but a tick.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::Index;
use crate::util::files::Metadata;
use crate::workspace::version::Stamp;

/// Several threads fill this at once. Its paths are relative.
pub struct Scan<'a> {
    known: &'a Index,
    /// This has a flag for each entry of `known`.
    was_seen: Vec<AtomicBool>,
    suspects: Mutex<HashMap<OsString, Metadata>>,
    count: AtomicUsize,
}

pub struct Differences {
    /// These files are new, or may have changed.
    pub suspects: HashMap<OsString, Metadata>,
    /// These files are gone, or are ignored now.
    pub missing: Vec<OsString>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(known: &'a Index) -> Self {
        let was_seen = known.iter().map(|_| AtomicBool::new(false)).collect();
        Self { known, was_seen, suspects: Mutex::default(), count: AtomicUsize::new(0) }
    }

    pub fn add(&self, path: &OsStr, metadata: Metadata) {
        self.count.fetch_add(1, Relaxed);
        let known = self.known.get_full(path).inspect(|(place, ..)| self.was_seen[*place].store(true, Relaxed));
        if !known.is_some_and(|(.., entry)| entry.is_settled && entry.stamp == Stamp::of(&metadata)) {
            self.suspects.lock().insert(path.to_owned(), metadata);
        }
    }

    pub fn has(&self, path: &OsStr) -> bool {
        match self.known.get_index_of(path) {
            Some(place) => self.was_seen[place].load(Relaxed),
            None => self.suspects.lock().contains_key(path),
        }
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub fn into_differences(self) -> Differences {
        let missing = self.known.keys().zip(self.was_seen).filter(|(_, was_seen)| !was_seen.load(Relaxed));
        Differences { missing: missing.map(|(path, _)| path.clone()).collect(), suspects: self.suspects.into_inner() }
    }
}
