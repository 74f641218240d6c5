//! A file's metadata, with two facts that the standard library gives only on Unix.

use std::ops::Deref;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

#[derive(Clone)]
pub struct Metadata {
    standard: fs::Metadata,
    /// The file last changed in any way at this time. Setting its modification time back does not hide that.
    pub changed_at: SystemTime,
    /// The file keeps this number when it is renamed or written to.
    pub identity: u64,
}

impl Metadata {
    /// A link is not followed.
    #[cfg(unix)]
    pub fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        let standard = path.symlink_metadata()?;
        let since_epoch = std::time::Duration::new(standard.ctime().unsigned_abs(), standard.ctime_nsec() as u32);
        let changed_at = SystemTime::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Self { changed_at, identity: standard.ino(), standard })
    }

    /// A link is not followed.
    #[cfg(windows)]
    pub fn of(path: &Path) -> io::Result<Self> {
        use super::win32;
        use std::os::windows::fs::MetadataExt;
        // Some files cannot be opened at all, and some file systems lack either fact.
        let file = win32::open_for_metadata(path).ok();
        let standard = file.as_ref().map_or_else(|| path.symlink_metadata(), fs::File::metadata)?;
        let changed_at = file.as_ref().and_then(win32::change_time).map_or_else(|| standard.modified(), Ok)?;
        let identity = file.as_ref().and_then(win32::file_index).unwrap_or_else(|| standard.creation_time());
        Ok(Self { standard, changed_at, identity })
    }
}

impl Deref for Metadata {
    type Target = fs::Metadata;

    fn deref(&self) -> &fs::Metadata {
        &self.standard
    }
}
