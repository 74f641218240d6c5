//! What a gateway writes down about itself, for the commands that look for it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::config::{Setting, Settings};
use crate::supervisor;
use crate::util::{private, secrets};

/// A newer release reads this to replace an older gateway, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub pid: u32,
    pub port: u16,
    pub version: String,
    pub is_background: bool,
    pub reaches_cursor: bool,
    /// This opens the routes under `/control`. The relay key would not do, as the user may have changed it since.
    pub token: String,
    pub trace_file: Option<String>,
    flags: BTreeMap<String, String>,
    program: PathBuf,
    program_modified: SystemTime,
    /// The settings are kept as hashes, since some are keys.
    setting_hashes: BTreeMap<String, String>,
}

/// A gateway's claim to be running. Its lock ends with the process, however that ends.
pub struct Registration {
    pub record: Record,
    path: PathBuf,
    _lock: File,
}

impl Record {
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// An installer may keep a file's time, so at the same path any other time means another build.
    pub fn is_older_than_this_program(&self) -> bool {
        let Ok((program, modified)) = this_build() else { return false };
        if program == self.program { modified != self.program_modified } else { modified > self.program_modified }
    }

    /// Returns the flags that it was started with. No key is ever a flag.
    pub fn flags(&self) -> BTreeMap<Setting, String> {
        self.flags.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.clone()))).collect()
    }

    pub fn has(&self, setting: Setting) -> bool {
        self.setting_hashes.contains_key(setting.name())
    }

    /// Returns the settings that are given here, and that the gateway has otherwise. A default asks for nothing.
    pub fn differences(&self, settings: &Settings) -> Vec<Setting> {
        let differs = |setting: &Setting| {
            hash(settings, *setting).is_some_and(|hash| self.setting_hashes.get(setting.name()) != Some(&hash))
        };
        Setting::iter().filter(differs).collect()
    }

    /// Unlike [`Self::differences`], this also counts a setting that only the gateway has.
    pub fn differs_only_in(&self, exception: Setting, settings: &Settings) -> bool {
        let is_same = |setting: Setting| self.setting_hashes.get(setting.name()) == hash(settings, setting).as_ref();
        Setting::iter().filter(|setting| *setting != exception).all(is_same)
    }
}

impl Registration {
    /// The caller has to be listening on `port` already.
    pub fn new(settings: &Settings, port: u16, is_background: bool) -> Result<Self> {
        let (program, program_modified) = this_build()?;
        let hashes = Setting::iter().filter_map(|setting| Some((setting.to_string(), hash(settings, setting)?)));
        let record = Record {
            pid: std::process::id(),
            port,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            is_background,
            reaches_cursor: settings.backend.reaches_cursor(),
            token: secrets::random_token(),
            trace_file: settings.trace_file.as_ref().map(|file| file.display().to_string()),
            flags: settings.sources.flags.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
            program,
            program_modified,
            setting_hashes: hashes.collect(),
        };
        let folder = settings.home.gateways();
        let path = folder.join(secrets::random_token()).with_extension("json");
        let write = || -> Result<File> {
            private::create_dir(&folder)?;
            // Windows lets nobody read a locked file, so the lock is a file of its own.
            let lock = private::open(&lock_path(&path))?;
            lock.lock()?;
            private::replace(&path, serde_json::to_vec(&record)?)?;
            Ok(lock)
        };
        let lock = write().with_context(|| format!("cannot write to {}; make it writable", folder.display()))?;
        Ok(Self { record, path, _lock: lock })
    }

    /// This comes before the port is given up. The lock stays, so that `stop` can wait for the end.
    pub fn withdraw(&self) {
        std::fs::remove_file(&self.path).ok();
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Returns the record at this path if its gateway lives, and clears it away if not.
pub(super) fn read_if_alive(path: &Path) -> Option<Record> {
    if !is_alive(path) {
        remove(path);
        return None;
    }
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

pub(super) fn is_alive(path: &Path) -> bool {
    File::open(lock_path(path)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn remove(path: &Path) {
    std::fs::remove_file(path).ok();
    std::fs::remove_file(lock_path(path)).ok();
}

fn lock_path(record: &Path) -> PathBuf {
    record.with_extension("lock")
}

fn this_build() -> Result<(PathBuf, SystemTime)> {
    let program = supervisor::this_program()?;
    Ok((program.to_owned(), program.metadata()?.modified()?))
}

fn hash(settings: &Settings, setting: Setting) -> Option<String> {
    let value = match setting {
        // These two are how the gateway was found.
        Setting::Port | Setting::Home => return None,
        Setting::RelayKey => settings.relay_key.expose_secret(),
        _ => settings.layers.value(setting)?,
    };
    Some(blake3::hash(value.as_bytes()).to_string())
}
