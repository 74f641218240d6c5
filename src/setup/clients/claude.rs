//! Claude Code's configuration: our MCP server, for the user in all projects.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{FileChange, McpServer, SERVER_NAME, TOOL_TIMEOUT_SECONDS};
use crate::config::Home;
use crate::util::files;

const PERMISSION: &str = "mcp__cursor-relay";

pub struct Claude {
    servers_file: PathBuf,
    settings_file: PathBuf,
}

impl Claude {
    pub fn locate() -> Result<Self> {
        let folder = super::folder_from("CLAUDE_CONFIG_DIR", ".claude")?;
        // This one lies beside the usual folder, but inside a chosen one.
        let is_chosen = files::named_by("CLAUDE_CONFIG_DIR").is_some();
        let servers_file = if is_chosen { folder.clone() } else { Home::of_user()? }.join(".claude.json");
        Ok(Self { servers_file, settings_file: folder.join("settings.json") })
    }

    /// The names of the enabled plugins, without their marketplace.
    pub fn plugins(&self) -> Result<Vec<String>> {
        let (_, settings) = read(&self.settings_file)?;
        let plugins = settings.get("enabledPlugins").and_then(Value::as_object).into_iter().flatten();
        Ok(plugins.filter(|(_, is_enabled)| **is_enabled == true).map(|(id, _)| super::plugin_name(id)).collect())
    }

    pub fn has_server(&self) -> Result<bool> {
        Ok(read(&self.servers_file)?.1.get("mcpServers").is_some_and(|servers| servers.get(SERVER_NAME).is_some()))
    }

    /// `None` removes it.
    pub fn set_server(&self, server: Option<&McpServer>) -> Result<Vec<FileChange>> {
        let servers = edit(&self.servers_file, |root| {
            let Some(McpServer { invocation, .. }) = server else {
                root.get_mut("mcpServers").and_then(|servers| servers.as_object_mut()?.shift_remove(SERVER_NAME));
                return Some(());
            };
            let entry = table(table(root, "mcpServers")?, SERVER_NAME)?;
            let ours = [
                ("type", json!("stdio")),
                ("command", json!(invocation.program)),
                ("args", json!(invocation.args)),
                ("timeout", json!(TOOL_TIMEOUT_SECONDS * 1000)),
            ];
            entry.extend(ours.map(|(key, value)| (key.to_owned(), value)));
            Some(())
        })?;
        let settings = edit(&self.settings_file, |root| {
            match server.map(|server| server.approve_tools) {
                Some(true) => {
                    let allowed = table(root, "permissions")?.entry("allow").or_insert(json!([])).as_array_mut()?;
                    allowed.extend((!allowed.contains(&json!(PERMISSION))).then(|| json!(PERMISSION)));
                }
                Some(false) => {}
                None => {
                    let allowed = root
                        .get_mut("permissions")
                        .and_then(|permissions| permissions.get_mut("allow")?.as_array_mut());
                    allowed.into_iter().for_each(|allowed| allowed.retain(|rule| rule != PERMISSION));
                }
            }
            Some(())
        })?;
        Ok(vec![servers, settings])
    }
}

fn read(path: &std::path::Path) -> Result<(FileChange, Map<String, Value>)> {
    let file = FileChange::read(path.to_owned())?;
    let text = file.before.as_deref().filter(|text| !text.trim().is_empty()).unwrap_or("{}");
    let root = serde_json::from_str(text).map_err(|error| {
        anyhow::anyhow!(
            "{}, line {}, is not a valid JSON object. Mend it first; nothing was changed.",
            path.display(),
            error.line()
        )
    })?;
    Ok((file, root))
}

/// `change` gives `None` if the file is not laid out as Claude Code does it.
fn edit(path: &std::path::Path, change: impl FnOnce(&mut Map<String, Value>) -> Option<()>) -> Result<FileChange> {
    let (file, mut root) = read(path)?;
    let untouched = root.clone();
    change(&mut root).with_context(|| format!("{} has an unexpected layout; nothing was changed", path.display()))?;
    Ok(if root == untouched {
        file
    } else {
        FileChange { after: Some(format!("{:#}\n", Value::Object(root))), ..file }
    })
}

fn table<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Option<&'a mut Map<String, Value>> {
    parent.entry(key).or_insert(json!({})).as_object_mut()
}
