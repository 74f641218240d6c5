//! Claude Code's configuration: our MCP server, for the user in all projects, and a settings file of its own that
//! runs it on Cursor's models.

pub mod model_pick;
mod profile;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::json_file::{JsonFile, replace_in_list};
use super::{FileChange, Invocation, McpServer, SERVER_NAME, TOOL_TIMEOUT_SECONDS};
use crate::config::Home;
use crate::util::files;

const PERMISSION: &str = "mcp__cursor-relay";
/// The hidden subcommand that Claude Code runs before and after a change of model.
pub const HOOK_COMMAND: &str = "claude-hook";
/// This tells which model is our default, and so whether a model in the same file is the user's own choice.
const DEFAULT_MODEL_VARIABLE: &str = "CURSOR_RELAY_DEFAULT_MODEL";

pub struct Claude {
    folder: PathBuf,
    servers_file: PathBuf,
}

impl Claude {
    pub fn locate() -> Result<Self> {
        let folder = super::folder_from("CLAUDE_CONFIG_DIR", ".claude")?;
        // This one lies beside the usual folder, but inside a chosen one.
        let is_chosen = files::named_by("CLAUDE_CONFIG_DIR").is_some();
        let servers_file = if is_chosen { folder.clone() } else { Home::of_user()? }.join(".claude.json");
        Ok(Self { folder, servers_file })
    }

    /// Claude Code reads this file only when `--settings` names it.
    pub fn profile_path(&self) -> PathBuf {
        self.folder.join("cursor.settings.json")
    }

    /// The names of the enabled plugins, without their marketplace.
    pub fn plugins(&self) -> Result<Vec<String>> {
        let plugins = self.user_settings()?.get("enabledPlugins");
        let enabled = plugins.as_object().into_iter().flatten().filter(|(_, is_enabled)| **is_enabled == true);
        Ok(enabled.map(|(id, _)| super::plugin_name(id)).collect())
    }

    /// Returns the command of our MCP server, as it is registered.
    pub fn server(&self) -> Result<Option<Invocation>> {
        let entry = &JsonFile::read(self.servers_file.clone())?.get("mcpServers")[SERVER_NAME];
        let args = serde_json::from_value(entry["args"].clone()).unwrap_or_default();
        Ok(entry["command"].as_str().map(|program| Invocation { program: program.to_owned(), args }))
    }

    /// `None` removes it.
    pub fn set_server(&self, server: Option<&McpServer>) -> Result<Vec<FileChange>> {
        let mut servers_file = JsonFile::read(self.servers_file.clone())?;
        servers_file.edit("mcpServers", |servers| {
            let Some(McpServer { invocation, .. }) = server else {
                servers.shift_remove(SERVER_NAME);
                return Some(());
            };
            let ours = [
                ("type", json!("stdio")),
                ("command", json!(invocation.program)),
                ("args", json!(invocation.args)),
                ("timeout", json!(TOOL_TIMEOUT_SECONDS * 1000)),
            ];
            let entry = servers.entry(SERVER_NAME).or_insert(json!({})).as_object_mut()?;
            entry.extend(ours.map(|(key, value)| (key.to_owned(), value)));
            Some(())
        })?;

        let mut settings = self.user_settings()?;
        // An approval that is there stays while the server does: it may be the user's own.
        if server.is_none_or(|server| server.approve_tools) {
            let rule = server.map(|_| Value::from(PERMISSION));
            settings.edit("permissions", |rules| replace_in_list(rules, "allow", |rule| rule == PERMISSION, rule))?;
        }
        Ok(vec![servers_file.into_change()?, settings.into_change()?])
    }

    /// Holds the user's own model while a pick in `/model` is under way. It is the hooks' lock too.
    fn note_path(&self) -> PathBuf {
        self.folder.join("cursor.pick")
    }

    fn user_settings(&self) -> Result<JsonFile> {
        JsonFile::read(self.folder.join("settings.json"))
    }
}
