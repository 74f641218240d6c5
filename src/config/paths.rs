//! Paths as people write them in settings, and where the bridge is when no setting names it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::util::files;

const BRIDGE: &str = "cursor-sdk-bridge";

pub fn user_home() -> Result<PathBuf> {
    std::env::home_dir().context("cannot find your home folder; set HOME")
}

/// No shell has expanded a `~` that comes from a file, or that follows the `=` of a flag.
pub fn expand_tilde(path: &Path) -> Result<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Ok(user_home()?.join(rest)),
        Err(_) => Ok(path.to_owned()),
    }
}

/// A bare name is left to be looked up on `PATH`. A path is made absolute, as our processes change folders.
pub fn program(written: &str) -> Result<PathBuf> {
    let path = expand_tilde(Path::new(written))?;
    Ok(if path.components().count() > 1 { std::path::absolute(path)? } else { path })
}

/// The bridge that was installed together with this program is not on `PATH`, and goes before any that is.
pub fn default_bridge() -> PathBuf {
    let file_name = format!("{BRIDGE}{}", std::env::consts::EXE_SUFFIX);
    let mut candidates = own_folders().into_iter().map(|folder| folder.join(&file_name));
    candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| BRIDGE.into())
}

/// Returns the folders that this program may have been installed to.
fn own_folders() -> Vec<PathBuf> {
    let program = std::env::current_exe().and_then(|program| files::canonical(&program));
    let mut folders = Vec::from_iter(program.ok().and_then(|program| Some(program.parent()?.to_owned())));
    // On Windows uv puts a copy on `PATH`, so no link leads back to the environment.
    if cfg!(windows) {
        let usual = files::named_by("APPDATA").map(|data| [data.join(r"uv\tools"), data.join(r"uv\data\tools")]);
        let tool_folders = files::named_by("UV_TOOL_DIR").into_iter().chain(usual.into_iter().flatten());
        folders.extend(tool_folders.map(|tools| tools.join(env!("CARGO_PKG_NAME")).join("Scripts")));
    }
    folders
}
