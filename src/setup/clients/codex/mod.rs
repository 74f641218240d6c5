//! Codex's configuration: our MCP server, and the profile `cursor`.
//!
//! The profile is a file of its own, so the user's default provider stays theirs.

mod overrides;
mod profile;
mod provider;
mod proxy;

use std::path::PathBuf;

use anyhow::Result;
use toml_edit::{Item, Value};

use super::toml_file::TomlFile;
use super::{FileChange, Invocation, McpServer, SERVER_NAME, TOOL_TIMEOUT_SECONDS};

pub const PROFILE_NAME: &str = "cursor";

/// Edits to `config.toml` gather in this, since the profile and the MCP server both make some.
pub struct Codex {
    folder: PathBuf,
    config: TomlFile,
}

impl Codex {
    pub fn locate() -> Result<Self> {
        let folder = super::folder_from("CODEX_HOME", ".codex")?;
        Ok(Self { config: TomlFile::read(folder.join("config.toml"))?, folder })
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.join("config.toml")
    }

    pub fn profile_path(&self) -> PathBuf {
        self.folder.join(format!("{PROFILE_NAME}.config.toml"))
    }

    fn catalogue_path(&self) -> PathBuf {
        self.folder.join(format!("{PROFILE_NAME}.models.json"))
    }

    /// The names of the enabled plugins, without their marketplace.
    pub fn plugins(&self) -> Vec<String> {
        let plugins = self.config.get("plugins").and_then(Item::as_table_like);
        let plugins = plugins.into_iter().flat_map(|plugins| plugins.iter());
        let enabled = plugins.filter(|(_, plugin)| plugin.get("enabled").and_then(Item::as_bool) != Some(false));
        enabled.map(|(id, _)| super::plugin_name(id)).collect()
    }

    /// Returns the command of our MCP server, as it is registered.
    pub fn server(&self) -> Option<Invocation> {
        let program = self.config.text(&format!("mcp_servers.{SERVER_NAME}.command"))?.to_owned();
        Some(Invocation { program, args: self.config.texts(&format!("mcp_servers.{SERVER_NAME}.args")) })
    }

    /// The server goes in `config.toml`, so that plain `codex` has it. `None` removes it.
    pub fn set_server(&mut self, server: Option<&McpServer>) -> Result<()> {
        write_server(&mut self.config, server)
    }

    pub fn server_text(&self, server: &McpServer) -> Result<String> {
        let mut config = TomlFile::blank(self.config_path());
        write_server(&mut config, Some(server))?;
        Ok(config.into_change().after.unwrap_or_default())
    }

    pub fn into_config_change(self) -> FileChange {
        self.config.into_change()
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
