//! Codex's configuration: our MCP server, and the profile `cursor`.
//!
//! The profile is a file of its own, so the user's default provider stays theirs.

use std::path::PathBuf;

use anyhow::{Result, bail};
use toml_edit::{Item, Value};

use super::toml_file::TomlFile;
use super::{FileChange, Invocation, McpServer, SERVER_NAME, TOOL_TIMEOUT_SECONDS};
use crate::config::{Compat, Home};
use crate::types::backend::Backend;

const PROVIDER: &str = "cursor_relay";
const HIDDEN_VARIABLES: &str = "shell_environment_policy.exclude";
const RECAPS: &str = "tui.auto_recap";
const OUR_VARIABLES: &str = "CURSOR_*";
/// Followed by the model that we wrote, to tell a later choice of the user's from ours.
const MODEL_COMMENT: &str = "# cursor-relay's default:";

pub struct Codex {
    folder: PathBuf,
}

pub struct Profile<'a> {
    pub home: &'a Home,
    pub port: u16,
    pub model: &'a str,
    pub compat: Compat,
}

/// How the installed profile compares with the one that `install` would write now.
#[derive(PartialEq)]
pub enum ProfileState {
    Missing,
    Current,
    /// Says in what way.
    Outdated(String),
}

/// The best mode that a backend can serve.
pub fn compat_for(backend: Backend) -> Compat {
    if backend == Backend::Local { Compat::Tools } else { Compat::CodexText }
}

impl Codex {
    pub fn locate() -> Result<Self> {
        Ok(Self { folder: super::folder_from("CODEX_HOME", ".codex")? })
    }

    pub fn profile_path(&self) -> PathBuf {
        self.folder.join("cursor.config.toml")
    }

    pub fn install_profile(&self, profile: &Profile) -> Result<FileChange> {
        let (mut file, config) = (TomlFile::read(self.profile_path())?, self.config()?);
        if config.get("profiles.cursor").is_some() {
            bail!(
                "{} has a [profiles.cursor] table, which makes `codex -p cursor` fail. Remove or rename it first.",
                config.path()
            );
        }
        if let Some(other) = file.text("model_provider").filter(|provider| *provider != PROVIDER) {
            bail!("{} is already a profile for the provider `{other}`. Rename that file first.", file.path());
        }
        // The profile's list replaces the one in config.toml, which may be hiding other secrets.
        profile.write_to(&mut file, config.texts(HIDDEN_VARIABLES))?;
        Ok(file.into_change())
    }

    /// The profile alone, without anything that the user has added to the file.
    pub fn profile_text(&self, profile: &Profile) -> Result<String> {
        let mut file = TomlFile::blank(self.profile_path());
        profile.write_to(&mut file, self.config()?.texts(HIDDEN_VARIABLES))?;
        Ok(file.into_change().after.unwrap_or_default())
    }

    pub fn uninstall_profile(&self) -> Result<FileChange> {
        let mut file = TomlFile::read(self.profile_path())?;
        if file.text("model_provider") == Some(PROVIDER) {
            let inherited = self.config()?.texts(HIDDEN_VARIABLES);
            let mut hidden = file.texts(HIDDEN_VARIABLES);
            hidden.retain(|pattern| pattern != OUR_VARIABLES);
            if hidden.iter().all(|pattern| inherited.contains(pattern)) {
                file.remove(HIDDEN_VARIABLES);
            } else {
                file.set(HIDDEN_VARIABLES, Value::from_iter(hidden))?;
            }
            if file.text("web_search") == Some("disabled") {
                file.remove("web_search");
            }
            if file.get(RECAPS).and_then(Item::as_bool) == Some(false) {
                file.remove(RECAPS);
            }
            for path in ["model", "model_provider", "features.unbounded_connection_retries", &provider("")] {
                file.remove(path.trim_end_matches('.'));
            }
        }
        Ok(file.into_change())
    }

    pub fn profile_state(&self, profile: &Profile) -> Result<ProfileState> {
        let file = TomlFile::read(self.profile_path())?;
        if file.text("model_provider") != Some(PROVIDER) {
            return Ok(ProfileState::Missing);
        }
        let key_command = Invocation::of(profile.home, &["key"])?;
        let differences = [
            ("mode", compat_header(), profile.compat.to_string()),
            ("address", provider("base_url"), profile.base_url()),
            ("model", "model".to_owned(), chosen_model(&file).unwrap_or(profile.model).to_owned()),
            ("program", provider("auth.command"), key_command.program),
        ];
        let difference = differences.into_iter().find(|(_, path, wanted)| file.text(path) != Some(wanted));
        Ok(match difference {
            Some((what, path, wanted)) => ProfileState::Outdated(format!(
                "its {what} is {}, and should be {wanted}",
                file.text(&path).unwrap_or("missing")
            )),
            None if file.texts(&provider("auth.args")) != key_command.args => {
                ProfileState::Outdated("it uses another home folder".to_owned())
            }
            None => ProfileState::Current,
        })
    }

    /// The names of the enabled plugins, without their marketplace.
    pub fn plugins(&self) -> Result<Vec<String>> {
        let config = self.config()?;
        let plugins =
            config.get("plugins").and_then(Item::as_table_like).into_iter().flat_map(|plugins| plugins.iter());
        let enabled = plugins.filter(|(_, plugin)| plugin.get("enabled").and_then(Item::as_bool) != Some(false));
        Ok(enabled.map(|(id, _)| super::plugin_name(id)).collect())
    }

    pub fn has_server(&self) -> Result<bool> {
        Ok(self.config()?.get(&format!("mcp_servers.{SERVER_NAME}")).is_some())
    }

    /// The server goes in `config.toml`, so that plain `codex` has it. `None` removes it.
    pub fn set_server(&self, server: Option<&McpServer>) -> Result<FileChange> {
        let mut config = self.config()?;
        write_server(&mut config, server)?;
        Ok(config.into_change())
    }

    pub fn server_text(&self, server: &McpServer) -> Result<String> {
        let mut config = TomlFile::blank(self.config_path());
        write_server(&mut config, Some(server))?;
        Ok(config.into_change().after.unwrap_or_default())
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.join("config.toml")
    }

    fn config(&self) -> Result<TomlFile> {
        TomlFile::read(self.config_path())
    }
}

impl Profile<'_> {
    fn base_url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    fn write_to(&self, file: &mut TomlFile, inherited_hidden: Vec<String>) -> Result<()> {
        if chosen_model(file).is_none() {
            let comment = format!(" {MODEL_COMMENT} {}", self.model.escape_default());
            file.set("model", Value::from(self.model).decorated(" ", comment))?;
        }
        file.set("model_provider", PROVIDER)?;
        file.set_default("web_search", "disabled")?;
        file.set_default(&provider("name"), "Cursor Relay")?;
        file.set(&provider("base_url"), self.base_url())?;
        file.set(&provider("wire_api"), "responses")?;
        file.set(&provider("model_catalog_url"), self.base_url() + "/models")?;
        // Each repeated request would be a billed run.
        file.set(&provider("request_max_retries"), 0)?;
        file.set(&provider("stream_max_retries"), 0)?;
        file.set(&compat_header(), self.compat.to_string())?;
        // Codex refuses command auth beside either of these.
        file.remove(&provider("env_key"));
        file.remove(&provider("experimental_bearer_token"));
        let Invocation { program, args } = Invocation::of(self.home, &["key"])?;
        file.set(&provider("auth.command"), program)?;
        file.set(&provider("auth.args"), Value::from_iter(args))?;
        // Else Codex waits for ever while the gateway is not running.
        file.set("features.unbounded_connection_retries", false)?;
        // Else Codex starts a billed run whenever its terminal is left alone for a while.
        file.set_default(RECAPS, false)?;

        let mut hidden = file.texts(HIDDEN_VARIABLES);
        for pattern in inherited_hidden.into_iter().chain([OUR_VARIABLES.to_owned()]) {
            if !hidden.contains(&pattern) {
                hidden.push(pattern);
                file.set(HIDDEN_VARIABLES, Value::from_iter(&hidden))?;
            }
        }
        Ok(())
    }
}

fn write_server(config: &mut TomlFile, server: Option<&McpServer>) -> Result<()> {
    let table = format!("mcp_servers.{SERVER_NAME}");
    let Some(McpServer { invocation, approve_tools }) = server else {
        config.remove(&table);
        return Ok(());
    };
    config.set(&format!("{table}.command"), &invocation.program)?;
    config.set(&format!("{table}.args"), Value::from_iter(&invocation.args))?;
    config.set(&format!("{table}.tool_timeout_sec"), TOOL_TIMEOUT_SECONDS)?;
    // An approval that is there stays: it may be the user's own.
    if *approve_tools {
        config.set(&format!("{table}.default_tools_approval_mode"), "approve")?;
    }
    Ok(())
}

/// The profile's model, if the user has changed it from the one that we wrote.
fn chosen_model(file: &TomlFile) -> Option<&str> {
    let ours = file.comment("model").strip_prefix(MODEL_COMMENT).map(str::trim);
    file.text("model").filter(|model| Some(*model) != ours)
}

fn compat_header() -> String {
    provider(&format!("http_headers.{}", Compat::HEADER))
}

fn provider(key: &str) -> String {
    format!("model_providers.{PROVIDER}.{key}")
}
