//! Telling living processes from dead ones. Process ids get reused; a file lock ends with its holder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::config::Home;
use crate::util::{private, secrets};

/// This process, as the owner of its runs, its agents and a scratch folder.
pub struct Owner {
    id: String,
    folder: PathBuf,
    _lock: File,
}

impl Owner {
    pub fn register(home: &Home) -> io::Result<Self> {
        let (id, folder) = (secrets::random_token(), home.owners());
        private::create_dir(&folder)?;
        // Locked before it gets its name, so that nobody sees it unlocked.
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.as_file().lock()?;
        Ok(Self { _lock: draft.persist(lock_file(&folder, &id))?, id, folder })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// This folder is wiped when this process ends, or is found dead.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join(&self.id)
    }

    /// Everyone who has left a lock file or a scratch folder.
    pub(super) fn known(&self) -> Vec<String> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let ids = paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
        ids.filter(|id| is_owner_id(id)).collect()
    }

    /// When in doubt, an owner is alive.
    pub(super) fn has_outlived(&self, other: &str) -> bool {
        match File::open(lock_file(&self.folder, other)) {
            _ if other == self.id => false,
            Ok(lock) => lock.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// Whatever cannot be removed now is tried again by a later sweep.
    pub(super) fn remove_files_of(&self, owner: &str) {
        if is_owner_id(owner) {
            fs::remove_dir_all(self.folder.join(owner)).ok();
            fs::remove_file(lock_file(&self.folder, owner)).ok();
        }
    }

    /// Leaves whatever is unfinished to the next sweep.
    pub fn resign(&self) {
        self.remove_files_of(&self.id);
    }
}

fn lock_file(folder: &Path, owner: &str) -> PathBuf {
    folder.join(format!("{owner}.lock"))
}

fn is_owner_id(name: &str) -> bool {
    uuid::Uuid::try_parse(name).is_ok()
}
