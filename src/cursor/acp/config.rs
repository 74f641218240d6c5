//! A private copy of the CLI's configuration for one process.
//!
//! The CLI saves each choice of model there, which must not change the user's own default. And
//! its deny rules are the only thing that binds the file tools.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::SpawnOptions;
use crate::config::Home;
use crate::util::{files, json, private};

const CONFIG_FILE: &str = "cli-config.json";
const SESSIONS: &str = "acp-sessions";

pub fn prepare(spawn: &SpawnOptions) -> Result<TempDir> {
    private::create_dir(spawn.scratch)?;
    let folder = tempfile::tempdir_in(spawn.scratch)?;
    let (users, home) = (users_folder()?, &spawn.settings.home);
    std::fs::write(
        folder.path().join(CONFIG_FILE),
        restricted(&users.join(CONFIG_FILE), home.path(), spawn.may_write)?.to_string(),
    )?;

    // Our sessions are kept in our home folder. One that the user began elsewhere can be resumed too.
    let is_users = spawn.resume.is_some_and(|id| users.join(SESSIONS).join(id).exists());
    let sessions = if is_users { users.join(SESSIONS) } else { home.acp_sessions() };
    std::fs::create_dir_all(&sessions)?;
    files::link_folder(&sessions, &folder.path().join(SESSIONS))?;
    Ok(folder)
}

fn users_folder() -> Result<PathBuf> {
    let chosen =
        files::named_by("CURSOR_CONFIG_DIR").or_else(|| Some(files::named_by("XDG_CONFIG_HOME")?.join("cursor")));
    chosen.map_or_else(|| Ok(Home::of_user()?.join(".cursor")), |folder| Ok(std::path::absolute(folder)?))
}

/// A file that cannot be read is an error, since the user's own deny rules would be lost.
fn restricted(users_file: &Path, our_home: &Path, may_write: bool) -> Result<Value> {
    let unreadable = || format!("{} is not a JSON object; mend or remove it", users_file.display());
    let text = files::read_text(users_file)?
        .filter(|text| !text.trim().is_empty())
        .unwrap_or_else(|| r#"{"version": 1}"#.to_owned());
    let mut config = Value::Object(json::parse(&text).ok().with_context(unreadable)?);
    let rules = |name: &str| config["permissions"][name].as_array().cloned().unwrap_or_default();
    let (mut allow, mut deny) = (rules("allow"), rules("deny"));

    let mut spellings = vec![our_home.to_owned(), files::resolve(our_home)];
    spellings.dedup();
    for home in spellings {
        deny.extend(["Read", "Write"].map(|tool| json!(format!("{tool}({})", home.join("**").display()))));
    }
    if !may_write {
        // Deny rules do not bind commands, so each of those has to be asked for.
        allow.clear();
        deny.push(json!("Write(**)"));
    }
    config["permissions"] = json!({"allow": allow, "deny": deny});
    config["approvalMode"] = "allowlist".into();
    Ok(config)
}
