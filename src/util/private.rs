//! Files and folders that only their owner can read.
//!
//! On Windows they inherit the access list of the user's profile, which is already private.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut folders = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = fs::metadata(path)?.permissions().mode();
        if mode & 0o077 != 0 {
            fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o700))?;
        }
    }
    Ok(())
}

/// Opens a file for writing, creating it if need be and keeping what it holds.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).truncate(false).write(true).open(path)
}

/// Waits for an exclusive lock, which ends when the file is dropped.
pub async fn lock(path: &Path) -> io::Result<File> {
    let file = open(path)?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

/// Replaces a file in one step, so that a crash leaves the old or the new one.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    // Dotfile managers make configuration files links: write through them.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    draft_beside(&path, contents.as_ref())?.persist(&path)?;
    Ok(())
}

/// Creates a file in one step, unless another process was first.
pub fn create_if_missing(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    match draft_beside(path, contents.as_ref())?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

fn draft_beside(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
