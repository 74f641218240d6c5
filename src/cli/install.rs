//! `cursor-relay install` and `uninstall`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::say;
use crate::config::{BackendChoice, DEFAULT_PORT, Setting, Settings, ToolSet};
use crate::cursor::local;
use crate::setup::clients::claude::Claude;
use crate::setup::clients::codex::{self, Codex, Profile};
use crate::setup::clients::{self, FileChange, McpServer};
use crate::store::{Preferences, Store};
use crate::types::backend::Backend;
use crate::types::failure::Failure;

const PLUGIN_HAS_IT: &str = "  A plugin already provides the MCP server, so it is not registered a second time.";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    /// The MCP server, and the profile `cursor`
    Codex,
    /// The MCP server, for Claude Code
    Claude,
}

#[derive(Args)]
pub struct Target {
    client: Client,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    target: Target,
    /// Which tools the MCP server offers
    #[arg(long, default_value = "worker")]
    tools: ToolSet,
    /// Let the client call them without asking. `codex exec` refuses the writing ones otherwise
    #[arg(long)]
    approve_tools: bool,
}

impl Install {
    pub fn is_dry_run(&self) -> bool {
        self.target.dry_run
    }
}

/// Everything is worked out before anything is written.
pub async fn install(settings: &Settings, options: &Install) -> Result<()> {
    // Only Codex's profile and the worker use the bridge, and trying it takes a second.
    let uses_bridge = options.target.client == Client::Codex || options.tools != ToolSet::Session;
    let bridge =
        if uses_bridge && settings.backend.reaches_cursor() { Some(local::probe(settings).await) } else { None };
    let server =
        |plugins: Vec<String>| McpServer::unless_in_plugins(settings, options.tools, options.approve_tools, &plugins);
    let (changes, server, gateway_advice) = match options.target.client {
        Client::Claude => {
            let claude = Claude::locate()?;
            let server = server(claude.plugins()?)?;
            (claude.set_server(server.as_ref())?, server, None)
        }
        Client::Codex => {
            let codex = Codex::locate()?;
            let server = server(codex.plugins()?)?;
            let (profile, advice) = plan_profile(
                &codex,
                settings,
                bridge.as_ref().and_then(|bridge| bridge.as_ref().err()),
                options.target.dry_run,
            )
            .await?;
            (vec![codex.set_server(server.as_ref())?, profile], server, Some(advice))
        }
    };

    save_keys(settings, options.target.dry_run)?;
    options.target.apply(&changes)?;
    let worker_obstacle = bridge
        .and_then(|bridge| bridge.and_then(|probe| probe.sandbox).err())
        .filter(|_| options.tools != ToolSet::Session);
    warn(settings, worker_obstacle, options.target.dry_run)?;
    say(delegation_advice(options, server.as_ref()));
    gateway_advice.into_iter().for_each(say);
    Ok(())
}

pub fn uninstall(target: &Target) -> Result<()> {
    target.apply(&match target.client {
        Client::Codex => {
            let codex = Codex::locate()?;
            vec![codex.set_server(None)?, codex.uninstall_profile()?]
        }
        Client::Claude => Claude::locate()?.set_server(None)?,
    })?;
    say("Your keys and history stay in cursor-relay's home folder.");
    Ok(())
}

impl Target {
    fn apply(&self, changes: &[FileChange]) -> Result<()> {
        for change in changes.iter().filter(|change| change.is_needed() || change.before.is_some()) {
            let verb = match (change.is_needed(), &change.after, self.dry_run) {
                (false, ..) => "Nothing to change in",
                (true, Some(_), false) => "Wrote",
                (true, Some(_), true) => "Would write",
                (true, None, false) => "Removed",
                (true, None, true) => "Would remove",
            };
            if !self.dry_run {
                change.apply()?;
            }
            say(format_args!("{verb} {}", change.path.display()));
        }
        Ok(())
    }
}

fn delegation_advice(options: &Install, server: Option<&McpServer>) -> String {
    let client = if options.target.client == Client::Codex { "codex" } else { "claude" };
    let how = match server {
        None if options.approve_tools => {
            format!("{PLUGIN_HAS_IT}\n  So --approve-tools has no effect: approve the plugin's tools in the client.")
        }
        None => PLUGIN_HAS_IT.to_owned(),
        Some(server) if server.approve_tools => {
            format!("  It starts `{}`, and calls its tools without asking.", server.invocation)
        }
        Some(server) => format!(
            "  It starts `{}`. Approvals are left as they are; scripts need --approve-tools.",
            server.invocation
        ),
    };
    format!(
        "\nTo delegate work to Cursor (recommended; needs no gateway): run `{client}` as usual, and ask it to.\n{how}"
    )
}

/// Returns the change to the profile, and what to type next.
async fn plan_profile(
    codex: &Codex,
    settings: &Settings,
    bridge_failure: Option<&Failure>,
    show: bool,
) -> Result<(FileChange, String)> {
    let obstacle = match settings.backend {
        BackendChoice::Cursor | BackendChoice::Local => bridge_failure.map(ToString::to_string),
        other => Some(format!("For tool calls, remove CURSOR_BACKEND={other} and run `{}`.", local::INSTALL_COMMAND)),
    };
    let database = settings.home.database();
    let preferences =
        if database.exists() { Store::open(&database).await?.preferences().await? } else { Preferences::default() };
    let compat = codex::compat_for(if obstacle.is_none() { Backend::Local } else { Backend::Cloud });
    let profile = Profile { home: &settings.home, port: settings.port, model: &preferences.gateway_model.id, compat };

    let port_flag = if settings.port == DEFAULT_PORT { String::new() } else { format!(" --port {}", settings.port) };
    let mode = obstacle.map_or("Codex can run commands and edit files.".to_owned(), |why| {
        format!("Codex answers in text, and cannot read or edit files.\n  {why} Then install again.")
    });
    let text = if show { format!("\n\nThe profile:\n{}", codex.profile_text(&profile)?) } else { String::new() };
    let advice = format!(
        "
To run Codex itself on Cursor's models:
  1. Start the gateway and keep it running:  cursor-relay{port_flag}
  2. In another terminal:                    codex -p cursor
  Resuming needs the profile again:          codex -p cursor resume
  Mode: {compat}. {mode}{text}"
    );
    Ok((codex.install_profile(&profile)?, advice))
}

/// Clients start our commands in other folders and without our variables.
fn save_keys(settings: &Settings, dry_run: bool) -> Result<()> {
    for key in settings.lost_on_client_children()?.into_iter().filter(|setting| Setting::KEYS.contains(setting)) {
        let Some(value) = settings.layers.value(key) else { continue };
        if !dry_run {
            settings.home.save_setting(key, value)?;
        }
        let (verb, origin) = (if dry_run { "Would save" } else { "Saved" }, settings.layers.origin(key));
        say(format_args!(
            "{verb} {key} from {origin} to {}, so that it works from any folder",
            settings.home.env_file().display()
        ));
    }
    Ok(())
}

fn warn(settings: &Settings, worker_obstacle: Option<Failure>, dry_run: bool) -> Result<()> {
    let needs_key = settings.cursor_key.is_none() && settings.backend.reaches_cursor();
    let warnings = [
        clients::build_folder_warning(),
        needs_key.then(|| settings.missing_key_help()),
        worker_obstacle.map(|obstacle| format!("the worker cannot do jobs yet. {obstacle}")),
        if dry_run { None } else { crate::setup::checks::settings_mismatch(settings)? },
    ];
    warnings.into_iter().flatten().for_each(|warning| say(format_args!("\nWarning: {warning}")));
    Ok(())
}
