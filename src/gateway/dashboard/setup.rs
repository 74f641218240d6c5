//! Setup: the checklist, and the configuration for each client.

use std::path::PathBuf;

use askama::Template;
use axum::Router;
use axum::extract::{RawQuery, State};
use axum::response::Html;
use axum::routing::get;
use tokio::sync::oneshot;

use super::page::{Page, render};
use crate::config::{Settings, ToolSet};
use crate::gateway::state::Gateway;
use crate::setup::Offer;
use crate::setup::checks::{self, Check};
use crate::setup::clients::codex::Codex;
use crate::setup::clients::snippets::{self, Snippet};
use crate::setup::clients::{self, Client, Invocation, McpServer, Profile, ProfileState};
use crate::types::failure::{Code, Failure, Result};

#[derive(Template)]
#[template(path = "setup.html")]
struct Checklist {
    page: Page,
    checks: Option<Vec<Check>>,
    sample_request: String,
}

#[derive(Template)]
#[template(path = "setup_client.html")]
struct ClientPage {
    page: Page,
    client: Client,
    state: ProfileState,
    launch_command: Invocation,
    install_command: Invocation,
    tools_obstacle: Option<String>,
    build_folder_warning: Option<String>,
    server: Option<(PathBuf, String)>,
    profile_path: PathBuf,
    profile_text: String,
}

#[derive(Template)]
#[template(path = "setup_snippets.html")]
struct SnippetsPage {
    page: Page,
    snippets: Vec<Snippet>,
    tools_obstacle: Option<String>,
}

pub fn routes() -> Router<Gateway> {
    let page_of = |client| get(move |gateway, page| client_page(gateway, page, client));
    Router::new()
        .route("/setup", get(checklist))
        .route("/setup/codex", page_of(Client::Codex))
        .route("/setup/claude", page_of(Client::Claude))
        .route("/setup/clients", get(other_clients))
}

/// The checks ask Cursor, so the page comes without them, and its script asks again with `?wait`.
async fn checklist(State(gateway): State<Gateway>, page: Page, RawQuery(query): RawQuery) -> Result<Html<String>> {
    let checks = if query.as_deref() == Some("wait") { run_checks(&gateway).await } else { None };
    let sample_request = snippets::sample_request(&gateway.relay.settings.home, gateway.port).map_err(unusable)?;
    render(&Checklist { page, checks, sample_request })
}

/// They run to their end even if the reader leaves, or they would leave temporary folders behind.
async fn run_checks(gateway: &Gateway) -> Option<Vec<Check>> {
    let (sender, checks) = oneshot::channel();
    let (relay, port) = (gateway.relay.clone(), gateway.port);
    gateway.relay.runs.spawn(async move {
        sender.send(checks::set_up(&relay, port).await).ok();
    });
    checks.await.ok()
}

async fn client_page(State(gateway): State<Gateway>, page: Page, client: Client) -> Result<Html<String>> {
    let offer = Offer::of(&gateway.relay).await?;
    let profile = Profile { settings: &gateway.relay.settings, port: gateway.port, offer: &offer };
    render(&ClientPage::new(page, client, &profile).map_err(unusable)?)
}

impl ClientPage {
    fn new(page: Page, client: Client, profile: &Profile) -> anyhow::Result<Self> {
        let (profile_path, profile_text) = client.profile_file(profile)?;
        Ok(Self {
            page,
            client,
            state: client.profile_state(profile)?,
            launch_command: profile.launcher(client.program())?,
            install_command: profile.command(&["install", client.program()])?,
            tools_obstacle: profile.offer.tools_obstacle.clone(),
            build_folder_warning: clients::build_folder_warning(),
            server: if client == Client::Codex { codex_server(profile.settings)? } else { None },
            profile_path,
            profile_text,
        })
    }
}

/// Returns the MCP server's entry and its file, unless a plugin provides the server.
fn codex_server(settings: &Settings) -> anyhow::Result<Option<(PathBuf, String)>> {
    let codex = Codex::locate()?;
    let server = McpServer::unless_in_plugins(settings, ToolSet::Worker, false, &codex.plugins())?;
    server.map(|server| Ok((codex.config_path(), codex.server_text(&server)?))).transpose()
}

async fn other_clients(State(gateway): State<Gateway>, page: Page) -> Result<Html<String>> {
    let offer = Offer::of(&gateway.relay).await?;
    let profile = Profile { settings: &gateway.relay.settings, port: gateway.port, offer: &offer };
    let snippets = snippets::all(&profile).map_err(unusable)?;
    render(&SnippetsPage { page, snippets, tools_obstacle: offer.tools_obstacle })
}

fn unusable(error: anyhow::Error) -> Failure {
    Code::Conflict.because(format!("{error:#}"))
}
