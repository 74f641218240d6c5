//! `cursor-relay install` and `uninstall`.

use anyhow::{Result, bail};
use clap::Args;

use super::say;
use crate::config::{Setting, Settings, ToolSet};
use crate::cursor::local;
use crate::setup::clients::claude::Claude;
use crate::setup::clients::codex::Codex;
use crate::setup::clients::{self, Client, FileChange, McpServer, Profile};
use crate::setup::gateways::{self, Fit};
use crate::setup::{Offer, checks, keys};
use crate::types::failure::Failure;

const PLUGIN_HAS_IT: &str = "  A plugin already provides the MCP server, so it is not registered a second time.";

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
    let Target { client, dry_run } = options.target;
    if settings.port == 0 {
        bail!("a profile needs a fixed port. Pass --port with the one that the gateway is to use.");
    }
    let probe = if settings.backend.reaches_cursor() { Some(local::probe(settings).await) } else { None };
    let offer = Offer::expected(settings, probe.as_ref().and_then(|probe| probe.as_ref().err())).await?;
    let profile = Profile { settings, port: settings.port, offer: &offer };
    let (changes, server) = plan(&profile, options)?;
    changes.iter().try_for_each(FileChange::check)?;

    let mut warnings = Vec::from_iter(save_keys(settings, dry_run).await?);
    options.target.apply(&changes)?;
    if client == Client::Codex && !dry_run {
        warnings.extend(save_codex_catalogue(&profile).await.err().map(|error| {
            format!("`model_catalog_json` in config.toml replaces our catalogue until you install again: {error:#}")
        }));
    }
    let worker_obstacle = probe.and_then(|probe| probe.and_then(|probe| probe.sandbox).err());
    warnings.extend(other_warnings(settings, options, worker_obstacle)?);
    warnings.iter().for_each(|warning| say(format_args!("\nWarning: {warning}")));

    say(gateway_advice(&profile, client)?);
    say(delegation_advice(options, server.as_ref()));
    if dry_run {
        say(format_args!("\nThe profile:\n{}", client.profile_file(&profile)?.1));
    }
    Ok(())
}

pub fn uninstall(target: &Target) -> Result<()> {
    let changes = match target.client {
        Client::Codex => {
            let mut codex = Codex::locate()?;
            codex.set_server(None)?;
            let mut changes = codex.uninstall_profile()?;
            changes.push(codex.into_config_change());
            changes
        }
        Client::Claude => {
            let claude = Claude::locate()?;
            let mut changes = claude.set_server(None)?;
            changes.extend(claude.uninstall_profile()?);
            changes
        }
    };
    changes.iter().try_for_each(FileChange::check)?;
    target.apply(&changes)?;
    say("Your keys and history stay in cursor-relay's home folder. `cursor-relay stop` ends a gateway that runs.");
    Ok(())
}

/// Returns the changes, and the MCP server unless a plugin provides it.
fn plan(profile: &Profile, options: &Install) -> Result<(Vec<FileChange>, Option<McpServer>)> {
    let server = |plugins: Vec<String>| {
        McpServer::unless_in_plugins(profile.settings, options.tools, options.approve_tools, &plugins)
    };
    match options.target.client {
        Client::Claude => {
            let claude = Claude::locate()?;
            let server = server(claude.plugins()?)?;
            let mut changes = claude.set_server(server.as_ref())?;
            changes.push(claude.install_profile(profile)?);
            Ok((changes, server))
        }
        Client::Codex => {
            let mut codex = Codex::locate()?;
            let server = server(codex.plugins())?;
            codex.set_server(server.as_ref())?;
            let mut changes = codex.install_profile(profile, None)?;
            changes.push(codex.into_config_change());
            Ok((changes, server))
        }
    }
}

impl Target {
    fn apply(&self, changes: &[FileChange]) -> Result<()> {
        for change in changes.iter().filter(|change| change.is_needed() || change.before.is_some()) {
            let verb = match (change.is_needed(), change.is_removal(), self.dry_run) {
                (false, ..) => "Nothing to change in",
                (true, false, false) => "Wrote",
                (true, false, true) => "Would write",
                (true, true, false) => "Removed",
                (true, true, true) => "Would remove",
            };
            if !self.dry_run {
                change.apply()?;
            }
            say(format_args!("{verb} {}", change.path.display()));
        }
        Ok(())
    }
}

/// Returns a warning if the Cursor key could not be checked.
async fn save_keys(settings: &Settings, dry_run: bool) -> Result<Option<String>> {
    let mut warning = None;
    for (key, value) in keys::unsaved(settings)? {
        if key == Setting::CursorKey && !keys::is_accepted(settings, &value).await? {
            warning = Some(format!("Cursor could not be asked about {key}, so it was not saved. Install again later."));
        } else if dry_run {
            say(format_args!("Would save {}", keys::describe_saving(settings, key)));
        } else {
            say(keys::save(settings, key, &value)?);
        }
    }
    Ok(warning)
}

/// Only a gateway has the catalogue in Codex's form, so this starts one if the user's settings call for the file.
async fn save_codex_catalogue(profile: &Profile<'_>) -> Result<()> {
    let mut codex = Codex::locate()?;
    if codex.needs_catalogue_file(None) {
        let (gateway, _) = gateways::ensure_running(profile.settings, Fit::Usable).await?;
        let catalogue = gateway.codex_catalogue(profile.settings, profile.offer.compat()).await?;
        codex.install_profile(profile, Some(catalogue))?.iter().try_for_each(FileChange::apply)?;
    }
    Ok(())
}

fn other_warnings(settings: &Settings, options: &Install, worker_obstacle: Option<Failure>) -> Result<Vec<String>> {
    let worker_obstacle = worker_obstacle.filter(|_| options.tools != ToolSet::Session);
    let has_hooks_off = options.target.client == Client::Claude && Claude::locate()?.has_hooks_off()?;
    let warnings = [
        clients::build_folder_warning(),
        settings.lacks_cursor_key().then(|| settings.missing_key_help()),
        worker_obstacle.map(|obstacle| format!("the worker cannot do jobs yet. {obstacle}")),
        checks::proxy(settings).map(|check| format!("{} {}", check.detail, check.fix.unwrap_or_default())),
        has_hooks_off.then(|| {
            "with `disableAllHooks`, Enter in /model saves the pick for plain `claude` too. Press s there.".to_owned()
        }),
        if options.target.dry_run { None } else { checks::settings_mismatch(settings)? },
    ];
    Ok(warnings.into_iter().flatten().collect())
}

fn gateway_advice(profile: &Profile, client: Client) -> Result<String> {
    let (name, launcher, plain) = (client.name(), profile.launcher(client.program())?.by_name(), client.on_profile()?);
    let mode = match &profile.offer.tools_obstacle {
        None => format!("{name} can run commands and edit files."),
        Some(why) => format!("{name} answers in text, and cannot read or edit files.\n  {why} Then install again."),
    };
    let resuming = if client == Client::Codex { format!("\n  To resume: {plain} resume") } else { String::new() };
    Ok(format!(
        "
To run {name} on Cursor's models: {launcher}
  Or: {plain}{resuming}
  Each starts the gateway if need be.
  Mode: {}. {mode}",
        profile.offer.compat()
    ))
}

fn delegation_advice(options: &Install, server: Option<&McpServer>) -> String {
    let client = options.target.client.program();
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
    format!("\nTo delegate work to Cursor, which needs no gateway: run `{client}` as usual, and ask it to.\n{how}")
}
