//! What a job's commands need, to run an ordinary test suite in the sandbox.
//!
//! The home folder is read-only there, and making a shared cache writable would let one job poison the user's builds.
//! So tools that insist on writing to their cache get one of the job's own.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::plan::Access;
use crate::config::Home;

const OWN_CACHES: [(&str, &str); 5] = [
    ("UV_CACHE_DIR", "uv"),
    ("npm_config_cache", "npm"),
    ("GOCACHE", "go"),
    ("CCACHE_DIR", "ccache"),
    ("YARN_CACHE_FOLDER", "yarn"),
];

/// The sandbox can write to `/tmp`, but not wherever `TMPDIR` points.
pub fn temporary_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let parent = if cfg!(unix) { PathBuf::from("/tmp") } else { std::env::temp_dir() };
    builder.prefix("cursor-relay-").tempdir_in(parent)
}

pub fn variables(access: Access, temporary: &Path) -> Vec<(&'static str, OsString)> {
    // Where git does not ignore them, compiled modules would count as the job's changes.
    let mut variables = vec![("PYTHONDONTWRITEBYTECODE", "1".into())];
    if access != Access::Sandboxed {
        return variables;
    }
    variables.extend(OWN_CACHES.map(|(name, folder)| (name, temporary.join(folder).into())));
    variables.push(("TMPDIR", temporary.into()));
    // An existing .venv is read-only, so uv has to use it as it is.
    variables.extend([("UV_NO_SYNC", "1".into()), ("npm_config_update_notifier", "false".into())]);
    if !has_users_policy() {
        // These would otherwise spend a long time on retries.
        variables.extend(["CARGO_NET_OFFLINE", "UV_OFFLINE", "npm_config_offline"].map(|name| (name, "true".into())));
    }
    variables
}

/// The user's own policy may allow the network.
pub fn has_users_policy() -> bool {
    Home::of_user().is_ok_and(|home| home.join(".cursor").join("sandbox.json").exists())
}
