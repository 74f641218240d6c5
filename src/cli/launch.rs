//! `cursor-relay codex` and `cursor-relay claude`: get everything ready, and become the client.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{background, login, note};
use crate::config::{Setting, Settings};
use crate::setup::clients::claude::Claude;
use crate::setup::clients::codex::Codex;
use crate::setup::clients::{Client, FileChange, Profile};
use crate::setup::gateways::{self, Fit, Outcome, RunningGateway, Status};
use crate::setup::keys;
use crate::types::failure::Code;

/// Returns the client's command, ready for [`become_client`].
pub async fn prepare(settings: Settings, client: Client, args: Vec<OsString>) -> Result<Command> {
    let program = which::which(client.program()).ok().with_context(|| not_installed(client))?;
    check_arguments(client, &program, &args)?;
    check_backend(&settings, client)?;
    let settings = with_saved_keys(settings).await?;
    let (gateway, outcome) = gateways::ensure_running(&settings, Fit::Exact).await?;
    if !matches!(outcome, Outcome::Found) {
        note(background::describe(&gateway, &outcome));
    }
    let status = gateway.status().await?;
    report(&status, client)?;

    let profile = Profile { settings: &settings, port: gateway.record.port, offer: &status.offer };
    let mut command = Command::new(program);
    command.args(client.on_profile()?.args);
    match client {
        Client::Codex => command.args(update_codex(&profile, &gateway, &args).await?),
        Client::Claude => {
            Claude::locate()?.install_profile(&profile)?.apply()?;
            &mut command
        }
    };
    // The client has no use for the keys, and would pass them on to its hooks and the model's shell.
    for key in Setting::KEYS {
        command.env_remove(key.name());
    }
    command.args(args);
    Ok(command)
}

/// The client gets our terminal, signals and exit status. This returns only if it could not be started.
#[cfg(unix)]
pub fn become_client(mut command: Command) -> anyhow::Error {
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    anyhow::Error::new(error).context(format!("cannot run {}", command.get_program().display()))
}

/// Windows cannot replace a process, so we wait for the client and leave Ctrl-C to it.
#[cfg(windows)]
pub fn become_client(command: Command) -> anyhow::Error {
    let cannot_run = format!("cannot run {}", command.get_program().display());
    let ended = super::block_on(async {
        let _ignored = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
        tokio::process::Command::from(command).status().await.context(cannot_run)
    });
    match ended {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

fn check_arguments(client: Client, program: &Path, args: &[OsString]) -> Result<()> {
    if client == Client::Claude && flag_value(args, &["--settings"]).is_some() {
        let ours = Claude::locate()?.profile_path();
        bail!("--settings would replace the file that points at the gateway. Add your entries to {}", ours.display());
    }
    // On Windows, npm installs a client as a batch file.
    let is_batch_file = program.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cmd"));
    if is_batch_file && args.iter().any(|arg| arg.to_string_lossy().contains(['\r', '\n'])) {
        bail!("{} cannot take an argument with a line break. Pipe the prompt in instead.", program.display());
    }
    Ok(())
}

/// A launcher reads no `./.env`, but whoever has `fake` in one does not expect a bill.
fn check_backend(settings: &Settings, client: Client) -> Result<()> {
    if settings.backend.reaches_cursor() && settings.would_be_fake_in(std::env::current_dir()?) {
        let word = client.program();
        bail!(
            "./.env sets CURSOR_BACKEND=fake, but this command does not read that file, and would be billed. Run \
             `cursor-relay --backend fake {word}`, or `cursor-relay --backend cursor {word}` for real answers."
        );
    }
    Ok(())
}

fn not_installed(client: Client) -> String {
    let package = match client {
        Client::Codex => "@openai/codex",
        Client::Claude => "@anthropic-ai/claude-code",
    };
    format!("`{}` is not on PATH. Install {} first: `npm install -g {package}`", client.program(), client.name())
}

/// The client's key command has to find the keys without our variables. A saved Cursor key is never replaced here.
async fn with_saved_keys(settings: Settings) -> Result<Settings> {
    let running = RunningGateway::on_port(&settings.home, settings.port);
    let is_users_own = running.is_some_and(|gateway| !gateway.record.is_background);
    if settings.lacks_cursor_key() && !is_users_own {
        if !std::io::stdin().is_terminal() {
            bail!(settings.missing_key_help());
        }
        note(login::ask(&settings).await?);
    }
    let has_saved_cursor_key = settings.of_client_child()?.cursor_key.is_some();
    for (key, value) in keys::unsaved(&settings)? {
        if key == Setting::CursorKey && (has_saved_cursor_key || !keys::is_accepted(&settings, &value).await?) {
            continue;
        }
        note(keys::save(&settings, key, &value)?);
    }
    Settings::load(&settings.sources)
}

/// Stops at what only the user can mend, since a client would bury the message. The rest may pass by itself.
fn report(status: &Status, client: Client) -> Result<()> {
    const LASTING: [Code; 3] = [Code::MissingCursorApiKey, Code::InvalidCursorApiKey, Code::BridgeUnavailable];
    match &status.problem {
        Some(problem) if LASTING.contains(&problem.code) => bail!("the gateway cannot answer. {problem}"),
        Some(problem) if problem.code != Code::Starting => note(problem),
        _ => {}
    }
    if let Some(obstacle) = &status.offer.tools_obstacle {
        note(format_args!("{} will answer in text, and cannot read or edit files. {obstacle}", client.name()));
    }
    Ok(())
}

/// Returns the flags that Codex needs in this project.
async fn update_codex(profile: &Profile<'_>, gateway: &RunningGateway, args: &[OsString]) -> Result<Vec<String>> {
    let project = std::env::current_dir()?.join(flag_value(args, &["-C", "--cd"]).unwrap_or_default());
    let mut codex = Codex::locate()?;
    let catalogue = if codex.needs_catalogue_file(Some(&project)) {
        gateway.codex_catalogue(profile.settings, profile.offer.compat()).await.ok()
    } else {
        None
    };
    codex.install_profile(profile, catalogue)?.iter().try_for_each(FileChange::apply)?;
    let flags = codex.flags_against_project(&project, profile.offer)?;
    // Some people keep this file read-only, and the profile works without it.
    if let Err(error) = codex.into_config_change().apply() {
        note(format_args!("To resume later, use `cursor-relay codex resume`: {error:#}"));
    }
    Ok(flags)
}

/// Finds the value of one of the client's own flags, written as `--flag value`, `--flag=value` or `-Fvalue`.
fn flag_value(args: &[OsString], names: &[&str]) -> Option<PathBuf> {
    let mut words = args.iter().map(|arg| arg.to_string_lossy()).take_while(|word| word != "--");
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => return Some(value.into()),
            None if names.contains(&&*word) => return words.next().map(|value| value.into_owned().into()),
            _ => {}
        }
        let mut short_names = names.iter().filter(|name| !name.starts_with("--"));
        if let Some(value) = short_names.find_map(|name| word.strip_prefix(name)) {
            return Some(value.into());
        }
    }
    None
}
