//! Setup: the checklist, and the configuration for Codex.

use std::path::PathBuf;
use std::time::Duration;

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::Html;

use super::page::{Page, render};
use crate::config::{Compat, DEFAULT_PORT, ToolSet};
use crate::gateway::state::Gateway;
use crate::setup::checks::{self, Check, CodexSetup};
use crate::setup::clients::codex::{Codex, ProfileState};
use crate::setup::clients::{self, Invocation, McpServer};
use crate::types::failure::{Code, Result};

/// After this the page is shown as loading, and its script asks again with `?wait`.
const FIRST_LOAD_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Template)]
#[template(path = "setup.html")]
struct Checklist {
    page: Page,
    checks: Option<Vec<Check>>,
}

#[derive(Template)]
#[template(path = "setup_codex.html")]
struct CodexPage {
    page: Page,
    setup: CodexSetup,
    install_command: String,
    build_folder_warning: Option<String>,
    config_path: PathBuf,
    /// `None` if a plugin provides it.
    server_text: Option<String>,
}

pub async fn checklist(State(gateway): State<Gateway>, page: Page, RawQuery(query): RawQuery) -> Result<Html<String>> {
    let max_wait = if query.as_deref() == Some("wait") { Duration::MAX } else { FIRST_LOAD_TIMEOUT };
    let checks = tokio::time::timeout(max_wait, checks::set_up(&gateway.relay, gateway.port)).await.ok();
    render(&Checklist { page, checks })
}

pub async fn codex(State(Gateway { relay, port, .. }): State<Gateway>, page: Page) -> Result<Html<String>> {
    let unusable = |error: anyhow::Error| Code::Conflict.because(format!("{error:#}"));
    let port_text = port.to_string();
    let port_flag: &[&str] = if port == DEFAULT_PORT { &[] } else { &["--port", &port_text] };
    let install =
        Invocation::of(&relay.settings.home, &[&["install", "codex"], port_flag].concat()).map_err(unusable)?;
    let setup = CodexSetup::find(&relay, port).await.map_err(unusable)?;
    let codex = Codex::locate().map_err(unusable)?;
    let server = codex
        .plugins()
        .and_then(|plugins| McpServer::unless_in_plugins(&relay.settings, ToolSet::Worker, false, &plugins));
    let server_text =
        server.and_then(|server| server.map(|server| codex.server_text(&server)).transpose()).map_err(unusable)?;
    render(&CodexPage {
        config_path: codex.config_path(),
        server_text,
        page,
        setup,
        install_command: install.to_string(),
        build_folder_warning: clients::build_folder_warning(),
    })
}
