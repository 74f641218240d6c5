//! The home folder and what lies in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use secrecy::SecretString;

use super::{Setting, env_file, paths};
use crate::util::{files, private, secrets};

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub(super) fn open(chosen: Option<&Path>) -> Result<Self> {
        let path = match chosen {
            Some(path) => std::path::absolute(paths::expand_tilde(path)?)?,
            None => Self::default_path()?,
        };
        private::create_dir(&path).with_context(|| {
            format!("cannot use {} as the home folder; set {} to a writable one", path.display(), Setting::Home)
        })?;
        Ok(Self(path))
    }

    /// The user's own home folder, which ours lies in by default.
    pub fn of_user() -> Result<PathBuf> {
        paths::user_home()
    }

    fn default_path() -> Result<PathBuf> {
        Ok(Self::of_user()?.join(".cursor-relay"))
    }

    pub fn is_default(&self) -> bool {
        Self::default_path().is_ok_and(|default| default == self.0)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn env_file(&self) -> PathBuf {
        self.0.join(".env")
    }

    /// Holds the relay key, unless a setting gives one.
    pub fn relay_key_file(&self) -> PathBuf {
        self.0.join("relay-key")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("relay.db")
    }

    /// Holds a lock file and a scratch folder for each running process.
    pub fn owners(&self) -> PathBuf {
        self.0.join("owners")
    }

    /// A cache of each workspace's files, to tell what a job changed.
    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// Holds a folder for each delegated run that is going on, with what it has done so far.
    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    /// Holds the private copies of projects that jobs work in.
    pub fn copies(&self) -> PathBuf {
        self.0.join("copies")
    }

    /// Holds what `undo` and `apply` overwrote.
    pub fn undone(&self) -> PathBuf {
        self.0.join("undone")
    }

    /// The CLI's own record of the sessions that we started.
    pub fn acp_sessions(&self) -> PathBuf {
        self.0.join("acp-sessions")
    }

    /// This is locked while a job is admitted.
    pub fn jobs_lock(&self) -> PathBuf {
        self.0.join("jobs.lock")
    }

    /// Holds a record and a lock file for each running gateway.
    pub fn gateways(&self) -> PathBuf {
        self.0.join("gateways")
    }

    /// A gateway in the background writes here what one in a terminal prints.
    pub fn gateway_log(&self) -> PathBuf {
        self.0.join("gateway.log")
    }

    /// Holds the trace of the latest `doctor --live`.
    pub fn doctor_trace(&self) -> PathBuf {
        self.0.join("doctor-trace.jsonl")
    }

    pub fn save_setting(&self, setting: Setting, value: &str) -> Result<()> {
        env_file::set(&self.env_file(), setting, value)
    }

    pub(super) fn generated_relay_key(&self) -> Result<SecretString> {
        let path = self.relay_key_file();
        let unusable = || format!("cannot use {}; make the folder writable, or delete the file", path.display());
        if !path.exists() {
            private::create_if_missing(&path, format!("relay_{}\n", secrets::random_token())).with_context(unusable)?;
        }
        let text = files::read_text(&path).with_context(unusable)?.unwrap_or_default();
        Some(text.trim()).filter(|key| !key.is_empty()).map(SecretString::from).with_context(unusable)
    }
}
