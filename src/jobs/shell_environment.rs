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
use crate::util::files;
use crate::workspace::copy::Relocation;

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

pub fn variables(access: Access, temporary: &Path) -> Vec<(OsString, OsString)> {
    for_sandbox(access, temporary).into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Whatever leads to the project, such as an activated virtual environment, has to lead to the copy.
pub fn relocated(relocation: &Relocation, hidden: &[OsString]) -> Vec<(OsString, OsString)> {
    let moved = |(name, value): (OsString, OsString)| {
        let text = value.to_str()?;
        Some(relocation.text(text)).filter(|moved| moved != text).map(|moved| (name, moved.into()))
    };
    let is_for_commands = |name: &OsString| !hidden.contains(name) && !name.to_string_lossy().starts_with("CURSOR_");
    let mut variables: Vec<_> =
        std::env::vars_os().filter(|(name, _)| is_for_commands(name)).filter_map(moved).collect();
    // With one target folder for all, cargo would take another tree's build for this one's.
    if has_shared_cargo_target(&relocation.original) {
        let own_target = relocation.copy.join("target");
        variables
            .extend(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name.into(), own_target.clone().into())));
    }
    variables
}

fn has_shared_cargo_target(project: &Path) -> bool {
    let cargo_home = files::named_by("CARGO_HOME").or_else(|| Some(Home::of_user().ok()?.join(".cargo")));
    let folders = project.ancestors().map(|folder| folder.join(".cargo")).chain(cargo_home);
    let mut configurations = folders
        .flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)))
        .filter(|file| file.is_file());
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"]
        .into_iter()
        .any(|name| files::named_by(name).is_some())
        || configurations.any(|file| {
            std::fs::read_to_string(file).is_ok_and(|text| text.contains("target-dir") || text.contains("build-dir"))
        })
}

fn for_sandbox(access: Access, temporary: &Path) -> Vec<(&'static str, OsString)> {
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
