//! The user's files, and what differs between platforms about them: modes, links and change times.

mod metadata;
#[cfg(windows)]
pub mod win32;

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

pub use metadata::Metadata;

/// Reads a file that a person may have saved in any editor. A missing file is `None`.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The path in an environment variable. An empty one counts as unset.
pub fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The permission bits, or on Windows the nearest thing.
pub fn mode(metadata: &fs::Metadata) -> u32 {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::mode(metadata) & 0o777;
    #[cfg(windows)]
    return if metadata.permissions().readonly() { 0o444 } else { 0o644 };
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    // A file system without modes refuses to set even the one that it shows.
    if self::mode(&path.metadata()?) == mode {
        return Ok(());
    }
    #[cfg(unix)]
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
    #[cfg(windows)]
    let mut permissions = path.metadata()?.permissions();
    #[cfg(windows)]
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

/// Runs what replaces or removes the file. Windows would refuse that while the file is marked read-only.
pub fn despite_read_only(path: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if cfg!(unix) {
        return change();
    }
    let is_read_only = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().readonly());
    if is_read_only {
        set_mode(path, 0o644)?;
    }
    change().map_err(|error| {
        const ACCESS_DENIED: i32 = 5;
        const SHARING_VIOLATION: i32 = 32;
        if is_read_only {
            set_mode(path, 0o444).ok();
        }
        match error.raw_os_error() {
            Some(ACCESS_DENIED | SHARING_VIOLATION) => {
                io::Error::other("it is open in another program, or not yours to change; close it and try again")
            }
            _ => error,
        }
    })
}

/// Returns how long ago it was modified. A link is not followed.
pub fn age(path: &Path) -> Option<Duration> {
    Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

pub fn file_or_link(path: &Path) -> Option<Metadata> {
    Metadata::of(path).ok().filter(|metadata| metadata.is_file() || metadata.is_symlink())
}

/// This works like [`file_or_link`], but finds nothing through a link, or in another letter case below `root`.
pub fn exactly_at(root: &Path, path: &Path) -> Option<Metadata> {
    let mut below_root = path.ancestors().take_while(|above| *above != root && above.starts_with(root));
    file_or_link(path).filter(|_| !is_behind_link(path) && below_root.all(has_exact_name))
}

fn has_exact_name(path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return true };
    let text = name.to_string_lossy();
    let other_case = [text.to_lowercase(), text.to_uppercase()].into_iter().find(|other| *other != text);
    let may_ignore_case = other_case.is_some_and(|other| folder.join(other).symlink_metadata().is_ok());
    let is_listed = |entries: fs::ReadDir| entries.flatten().any(|entry| entry.file_name() == name);
    !may_ignore_case || fs::read_dir(folder).map_or(true, is_listed)
}

/// Whether the way to this absolute path leads through a link.
pub fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}

/// `target` is what [`link_target`] gave.
pub fn make_link(target: &[u8], link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(target), link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(String::from_utf8_lossy(target).as_ref(), link);
}

/// Windows has to be told whether a link leads to a folder, as `model` does or does not.
pub fn make_link_like(model: &Path, target: &Path, link: &Path) -> io::Result<()> {
    if cfg!(windows) && model.is_dir() {
        return link_folder(&link.with_file_name("").join(target), link);
    }
    make_link(target.as_os_str().as_encoded_bytes(), link)
}

pub fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// Returns `root` and, if it lies in a repository below the user's home folder, the folders up to that one's top.
pub fn folders_up_to_repository(root: &Path) -> Vec<PathBuf> {
    let home = std::env::home_dir().map(|home| resolve(&home)).unwrap_or_default();
    let mut below_home = root.ancestors().take_while(|folder| !home.starts_with(folder));
    let levels = below_home.position(is_repository).unwrap_or(0);
    root.ancestors().take(levels + 1).map(Path::to_owned).collect()
}

/// Returns the last of [`folders_up_to_repository`].
pub fn top_of(root: &Path) -> PathBuf {
    folders_up_to_repository(root).pop().unwrap_or_default()
}

/// Treats a file that is not there as no error.
pub fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn link_target(link: &Path) -> io::Result<Vec<u8>> {
    Ok(fs::read_link(link)?.into_os_string().into_encoded_bytes())
}

/// A junction on Windows, where a symbolic link would need privileges.
pub fn link_folder(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return junction::create(target, link);
}

/// This works like [`fs::canonicalize`], but gives one form on Windows, however long the path and wherever it lies.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path)?;
    Ok(match path.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
        Some(on_drive) if on_drive.get(1..2) == Some(":") => on_drive.into(),
        Some(shared) if shared.starts_with(r"UNC\") => shared.replacen("UNC", r"\", 1).into(),
        _ => path,
    })
}

/// An absolute path with its links and `..` resolved, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                resolved.pop();
            }
            Component::CurDir => {}
            Component::Normal(name) => {
                resolved.push(name);
                resolved = canonical(&resolved).unwrap_or(resolved);
            }
            root => resolved.push(root),
        }
    }
    resolved
}

/// This works like [`resolve`], but a link at the very end stays the link.
pub fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => resolve(path),
    }
}

/// Returns the path in lower case on Windows and macOS, whose usual file systems ignore case.
pub fn comparable(path: &Path) -> PathBuf {
    if cfg!(any(windows, target_os = "macos")) { path.to_string_lossy().to_lowercase().into() } else { path.to_owned() }
}

/// Returns the path with forward slashes, on every platform.
pub fn show(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
