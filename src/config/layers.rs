//! Where settings come from, and which source wins.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use strum::IntoEnumIterator;

use super::setting::{Setting, Values};
use super::{Home, env_file, paths};

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Flag,
    Environment,
    File(PathBuf),
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("the command line"),
            Self::Environment => f.write_str("the environment"),
            Self::File(path) => path.display().fmt(f),
            Self::Default => f.write_str("the default"),
        }
    }
}

/// Everything outside the home folder that a command takes settings from.
#[derive(Clone, Default)]
pub struct Sources {
    pub flags: Values,
    pub environment: Values,
    /// The user has named it, so it is trusted with every setting.
    pub env_file: Option<PathBuf>,
    /// The folder whose `.env` is read when no file is named.
    pub folder: Option<PathBuf>,
}

impl Sources {
    pub fn process_environment() -> Values {
        let value = |setting: Setting| Some((setting, std::env::var_os(setting.name())?.to_string_lossy().into()));
        Setting::iter().filter_map(value).collect()
    }

    /// Returns the flags that give another process of ours the same sources.
    pub fn arguments(&self) -> Vec<String> {
        let flags = self.flags.iter().filter_map(|(setting, value)| Some(format!("--{}={value}", setting.flag()?)));
        flags.chain(self.env_file.iter().map(|path| format!("--env-file={}", path.display()))).collect()
    }

    /// Returns the `.env` that is read only because it lies in the folder.
    pub fn folder_file(&self, home: &Home) -> Option<PathBuf> {
        let path = self.folder.as_ref().filter(|_| self.env_file.is_none())?.join(".env");
        // Python projects often call their virtual environment `.env`.
        (path.is_file() && path.canonicalize().ok() != home.env_file().canonicalize().ok()).then_some(path)
    }

    /// What a program that Codex starts can see: no variables of ours and no `.env` but the home one.
    pub fn of_client_child(home: &Home) -> Self {
        let flags = Values::from([(Setting::Home, home.path().to_string_lossy().into())]);
        Self { flags, ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Layers(BTreeMap<Setting, (String, Origin)>);

impl Layers {
    pub(super) fn read(sources: &Sources, unread_in_home: &[Setting]) -> Result<(Home, Self)> {
        let mut layers = Self::default();
        layers.fill(&sources.flags, &Origin::Flag);
        layers.fill(&sources.environment, &Origin::Environment);
        if let Some(path) = &sources.env_file {
            let path = std::path::absolute(paths::expand_tilde(path)?)?;
            let missing = || format!("--env-file: {} does not exist.", path.display());
            layers.fill(&env_file::read(&path)?.with_context(missing)?, &Origin::File(path.clone()));
        }

        let home = Home::open(layers.value(Setting::Home).map(Path::new))?;
        let home_file = home.env_file();
        let home_values = env_file::read_without(&home_file, unread_in_home)?.unwrap_or_default();
        if home_values.contains_key(&Setting::Home) {
            bail!(
                "{} cannot set {}, as that is how the file is found. Set it in the environment or pass --home.",
                home_file.display(),
                Setting::Home
            );
        }

        if let Some(path) = sources.folder_file(&home) {
            let values = env_file::read(&path)?.unwrap_or_default();
            check_folder_file(&path, &values, &home_file, &home_values)?;
            layers.fill(&values, &Origin::File(path));
        }
        layers.fill(&home_values, &Origin::File(home_file));
        Ok((home, layers))
    }

    pub fn value(&self, setting: Setting) -> Option<&str> {
        self.0.get(&setting).map(|(value, _)| value.as_str())
    }

    pub fn origin(&self, setting: Setting) -> &Origin {
        self.0.get(&setting).map_or(&Origin::Default, |(_, origin)| origin)
    }

    /// Adds the values that no stronger source has set.
    fn fill(&mut self, values: &Values, origin: &Origin) {
        for (setting, value) in values.iter().filter(|(_, value)| !value.trim().is_empty()) {
            self.0.entry(*setting).or_insert_with(|| (value.trim().to_owned(), origin.clone()));
        }
    }
}

fn check_folder_file(path: &Path, values: &Values, home_file: &Path, home_values: &Values) -> Result<()> {
    let (path, home_file) = (path.display(), home_file.display());
    for (setting, value) in values {
        if !setting.is_allowed_in_folder_file() {
            bail!(
                "{path} sets {setting}, which a .env in the current folder may not do, since it could be \
                 someone else's. If the file is yours, pass `--env-file .env`, or move the setting to the \
                 environment or to {home_file}."
            );
        }
        if Setting::KEYS.contains(setting) && home_values.get(setting).is_some_and(|saved| saved != value) {
            bail!(
                "{setting} in {path} differs from the one in {home_file}. Remove the wrong one, or pass \
                 `--env-file .env` to use this folder's. `cursor-relay login` replaces the saved Cursor key."
            );
        }
    }
    Ok(())
}
