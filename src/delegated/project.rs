//! Where delegated work may happen.

use std::path::{Path, PathBuf};

use crate::config::{Home, Setting, Settings};
use crate::supervisor;
use crate::types::failure::{Code, Result};
use crate::util::files;

/// A host delegates, and so may its delegate; that one's may not.
const MAX_DEPTH: usize = 2;

/// Returns the project folder with its links resolved, or says why work cannot be done there.
pub fn resolve(settings: &Settings, cwd: &Path) -> Result<PathBuf> {
    let refuse = |why: String| Code::ScopeRejected.because(format!("`cwd` ({}) {why}.", cwd.display())).at("cwd");
    if !cwd.is_absolute() {
        return Err(refuse("must be an absolute path".to_owned()));
    }
    let root = dunce::canonicalize(cwd).ok().filter(|root| root.is_dir());
    let root = root.ok_or_else(|| refuse("is not a folder that exists".to_owned()))?;
    if root.to_str().is_none() {
        return Err(refuse("leads to a path that is not valid Unicode".to_owned()));
    }
    if root.parent().is_none() || Home::of_user().is_ok_and(|home| files::resolve(&home).starts_with(&root)) {
        return Err(refuse("is the user's home folder or above it, which is too wide".to_owned()));
    }
    if root.starts_with(files::resolve(settings.home.path())) {
        return Err(refuse("lies in cursor-relay's own home folder".to_owned()));
    }
    match &settings.allowed_roots {
        Some(allowed) if !allowed.iter().any(|folder| root.starts_with(files::resolve(folder))) => {
            Err(refuse(format!("lies outside {} once its links are resolved", Setting::AllowedRoots)))
        }
        _ => Ok(root),
    }
}

pub fn refuse_runaway_delegation() -> Result<()> {
    static DEPTH: std::sync::LazyLock<usize> = std::sync::LazyLock::new(supervisor::depth);
    if *DEPTH >= MAX_DEPTH {
        return Err(Code::DelegationTooDeep
            .because("This server was itself started by twice-delegated work, so it delegates no further."));
    }
    Ok(())
}
