//! Where delegated work may happen.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::{Home, Setting, Settings};
use crate::supervisor;
use crate::types::failure::{Code, Result};
use crate::util::{files, json};
use crate::workspace::copy;

/// A host delegates, and so may its delegate; that one's may not.
const MAX_DEPTH: usize = 2;
const HOOK_FILES: [&str; 3] = [".cursor/hooks.json", ".claude/settings.json", ".claude/settings.local.json"];
const MAX_HOOK_FILE_BYTES: u64 = 1024 * 1024;

/// Returns the project folder with its links resolved, or says why work cannot be done there.
pub fn resolve(settings: &Settings, cwd: &Path) -> Result<PathBuf> {
    let refuse = |why: String| Code::ScopeRejected.because(format!("`cwd` ({}) {why}.", cwd.display())).at("cwd");
    if !cwd.is_absolute() {
        return Err(refuse("must be an absolute path".to_owned()));
    }
    let root = files::canonical(cwd).ok().filter(|root| root.is_dir());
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

/// Cursor merges a folder's own policy into the sandbox, and no option turns that off.
pub fn refuse_own_sandbox_policy(settings: &Settings, root: &Path) -> Result<()> {
    let policy = copy::policy_file(root);
    if policy.symlink_metadata().is_ok() && !is_trusted(settings, root) {
        return Err(Code::UntrustedFolder.because(format!("{} could widen the sandbox.", policy.display())));
    }
    Ok(())
}

/// Cursor's CLI runs a folder's hooks without asking, even when it is told to ignore the folder's configuration.
pub fn refuse_own_hooks(settings: &Settings, root: &Path) -> Result<()> {
    let folders = files::folders_up_to_repository(root);
    let mut candidates = folders.iter().flat_map(|folder| HOOK_FILES.map(|name| folder.join(name)));
    match candidates.find(|file| may_have_hooks(file)).filter(|_| !is_trusted(settings, root)) {
        Some(file) => {
            Err(Code::UntrustedFolder.because(format!("{} has hooks, which would run unapproved.", file.display())))
        }
        None => Ok(()),
    }
}

/// A file that we cannot read as JSON may still be one that the CLI can.
fn may_have_hooks(file: &Path) -> bool {
    let Ok(metadata) = file.metadata() else { return false };
    let is_readable = metadata.is_file() && metadata.len() <= MAX_HOOK_FILE_BYTES;
    let Some(Ok(Some(text))) = is_readable.then(|| files::read_text(file)) else { return true };
    match json::parse::<Value>(&text).as_ref().map(|settings| &settings["hooks"]) {
        Ok(Value::Null) => false,
        Ok(Value::Object(events)) => {
            events.values().any(|hooks| hooks.as_array().is_none_or(|hooks| !hooks.is_empty()))
        }
        Ok(_) => true,
        Err(_) => text.contains("hooks") || text.contains("\\u"),
    }
}

fn is_trusted(settings: &Settings, root: &Path) -> bool {
    settings.trusted_folders.iter().any(|folder| root.starts_with(files::resolve(folder)))
}

pub fn refuse_runaway_delegation() -> Result<()> {
    if supervisor::depth() >= MAX_DEPTH {
        return Err(Code::DelegationTooDeep
            .because("This server was itself started by twice-delegated work, so it delegates no further."));
    }
    Ok(())
}
