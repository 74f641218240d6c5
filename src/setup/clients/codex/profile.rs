//! Writing the profile `cursor`, and taking it out again. What the user adds to it or changes in it stays.

use anyhow::{Result, bail};
use toml_edit::{Item, Value};

use super::overrides::{self, CATALOGUE, Ours, REMEDIES};
use super::{Codex, provider, proxy};
use crate::setup::clients::toml_file::TomlFile;
use crate::setup::clients::{FileChange, Profile, ProfileState};

/// This is followed by the value that we wrote, to tell a later choice of the user's from ours.
const OUR_COMMENT: &str = "# cursor-relay's default:";
const HIDDEN_VARIABLES: &str = "shell_environment_policy.exclude";
const OUR_PATTERN: &str = "CURSOR_*";

impl Codex {
    /// `catalogue` is the gateway's, if [`Self::needs_catalogue_file`].
    pub fn install_profile(&mut self, profile: &Profile, catalogue: Option<String>) -> Result<Vec<FileChange>> {
        let mut file = TomlFile::read(self.profile_path())?;
        if self.config.get("profiles.cursor").is_some() {
            bail!(
                "{} has a [profiles.cursor] table, which makes `codex -p cursor` fail. Remove or rename it first.",
                self.config.path()
            );
        }
        if let Some(other) = file.text("model_provider").filter(|provider| *provider != provider::ID) {
            bail!("{} is already a profile for the provider `{other}`. Rename that file first.", file.path());
        }
        let mut catalogue_file = FileChange::read(self.catalogue_path())?;
        catalogue_file.after = catalogue.or(catalogue_file.after);
        self.write_profile(&mut file, profile, catalogue_file.after.is_some())?;
        // The `codex resume ID` that Codex prints names no profile, and finds the session's provider only here.
        provider::write(&mut self.config, profile)?;
        Ok(vec![catalogue_file, file.into_change(), proxy::set_exemption(&self.folder, true)?])
    }

    /// Returns the profile alone, without anything that the user has added to the file.
    pub fn profile_text(&self, profile: &Profile) -> Result<String> {
        let mut file = TomlFile::blank(self.profile_path());
        self.write_profile(&mut file, profile, true)?;
        Ok(file.into_change().after.unwrap_or_default())
    }

    pub fn uninstall_profile(&mut self) -> Result<Vec<FileChange>> {
        let mut file = TomlFile::read(self.profile_path())?;
        if file.text("model_provider") == Some(provider::ID) {
            self.remove_our_pattern(&mut file)?;
            for (path, value) in overrides::switches().into_iter().chain(blanked_keys()) {
                if file.get(path).and_then(Item::as_value).is_some_and(|found| plain(found) == plain(&value)) {
                    file.remove(path);
                }
            }
            for (path, _) in REMEDIES {
                set_unless_chosen(&mut file, path, None)?;
            }
            for path in ["model", "model_provider", CATALOGUE] {
                file.remove(path);
            }
            provider::remove(&mut file);
        }
        if self.config.text("model_provider") != Some(provider::ID) {
            provider::remove(&mut self.config);
        }
        let catalogue_file = FileChange::read(self.catalogue_path())?.removing();
        Ok(vec![file.into_change(), catalogue_file, proxy::set_exemption(&self.folder, false)?])
    }

    pub fn profile_state(mut self, profile: &Profile) -> Result<ProfileState> {
        let file = TomlFile::read(self.profile_path())?;
        if file.text("model_provider") != Some(provider::ID) {
            return Ok(ProfileState::Missing);
        }
        let wanted_model = &profile.offer.default_model;
        let model = if is_chosen(&file, "model") { Some(wanted_model.as_str()) } else { file.text("model") };
        let other_model = ProfileState::comparing(&[("model", model, wanted_model)]);
        if let Some(outdated) = provider::difference(&file, profile)?.or(other_model) {
            return Ok(outdated);
        }
        if self.needs_catalogue_file(None) && !self.catalogue_path().exists() {
            return Ok(ProfileState::Outdated(format!("`{CATALOGUE}` in config.toml replaces our catalogue")));
        }
        let changes = self.install_profile(profile, None)?;
        Ok(match changes.into_iter().chain([self.into_config_change()]).find(FileChange::is_needed) {
            Some(change) => ProfileState::Outdated(format!("{} lacks entries that it needs", change.path.display())),
            None => ProfileState::Current,
        })
    }

    fn write_profile(&self, file: &mut TomlFile, profile: &Profile, has_catalogue_file: bool) -> Result<()> {
        set_unless_chosen(file, "model", Some(profile.offer.default_model.as_str().into()))?;
        file.set("model_provider", provider::ID)?;
        provider::write(file, profile)?;
        for (path, value) in overrides::switches().into_iter().chain(blanked_keys()) {
            file.set_default(path, value)?;
        }
        self.remove_our_pattern(file)?;

        let catalogue_file = self.catalogue_path();
        let ours = Ours { offer: profile.offer, catalogue_file: has_catalogue_file.then_some(&catalogue_file) };
        for (path, remedy) in REMEDIES {
            set_unless_chosen(file, path, self.config.get(path).and_then(|theirs| remedy(theirs, &ours)))?;
        }
        Ok(())
    }

    /// Release 0.1 hid our keys with a list, which replaces whatever the user hides in `config.toml`.
    fn remove_our_pattern(&self, file: &mut TomlFile) -> Result<()> {
        let listed = file.texts(HIDDEN_VARIABLES);
        if !listed.iter().any(|pattern| pattern == OUR_PATTERN) {
            return Ok(());
        }
        let filters = self.config.get("shell_environment_policy.filters").and_then(Item::as_table_like);
        let filters = filters.into_iter().flat_map(|filters| filters.iter());
        let mut hidden = self.config.texts(HIDDEN_VARIABLES);
        hidden.extend(filters.filter(|(_, rule)| rule.as_str() == Some("exclude")).map(|(name, _)| name.to_owned()));

        let only_here: Vec<_> = listed.iter().filter(|it| *it != OUR_PATTERN && !hidden.contains(it)).collect();
        if only_here.is_empty() {
            file.remove(HIDDEN_VARIABLES);
            return Ok(());
        }
        let others = hidden.iter().filter(|pattern| *pattern != OUR_PATTERN);
        file.set(HIDDEN_VARIABLES, Value::from_iter(others.chain(only_here)))
    }
}

/// Unlike a list of variables to hide, these add to the user's and the project's own rules, and outlast them.
fn blanked_keys() -> [(&'static str, Value); 2] {
    ["shell_environment_policy.set.CURSOR_API_KEY", "shell_environment_policy.set.CURSOR_RELAY_API_KEY"]
        .map(|path| (path, "".into()))
}

/// `None` removes our value.
fn set_unless_chosen(file: &mut TomlFile, path: &str, value: Option<Value>) -> Result<()> {
    match value {
        _ if is_chosen(file, path) => Ok(()),
        Some(value) => {
            let comment = format!(" {OUR_COMMENT} {}", plain(&value));
            file.set(path, value.decorated(" ", comment))
        }
        None => {
            file.remove(path);
            Ok(())
        }
    }
}

/// Whether the file has a value there that is not the one that we wrote.
fn is_chosen(file: &TomlFile, path: &str) -> bool {
    let ours = file.comment(path).strip_prefix(OUR_COMMENT).map(str::trim);
    file.get(path).is_some_and(|item| item.as_value().map(plain).as_deref() != ours || ours.is_none())
}

/// Returns the value without quotes or comments, on one line.
fn plain(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.escape_default().to_string(),
        None => value.clone().decorated("", "").to_string(),
    }
}
