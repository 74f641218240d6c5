//! The checks of what clients will meet: their configuration, and our program as they start it.

use super::check::Check;
use crate::config::{Setting, Settings};
use crate::setup::clients::claude::Claude;
use crate::setup::clients::codex::Codex;
use crate::setup::clients::{self, Client, Invocation, Profile, ProfileState};
use crate::supervisor;
use crate::util::text;

pub fn profile(client: Client, profile: &Profile) -> Check {
    let name = match client {
        Client::Codex => "Codex profile",
        Client::Claude => "Claude Code profile",
    };
    let fix = format!("Run `{}`.", command(profile, &["install", client.program()]));
    match client.profile_state(profile) {
        Ok(ProfileState::Current) => Check::passed(name, "It fits this gateway."),
        Ok(ProfileState::Missing) if which::which(client.program()).is_err() => {
            Check::passed(name, format!("None is needed: `{}` is not on PATH.", client.program()))
        }
        Ok(ProfileState::Missing) => Check::warning(name, "Not installed.", fix),
        Ok(ProfileState::Outdated(how)) => Check::warning(name, format!("It does not fit this gateway: {how}."), fix),
        Err(error) => Check::warning(name, format!("{error:#}"), fix),
    }
}

pub fn mcp_server(profile: &Profile) -> Check {
    const NAME: &str = "MCP server";
    let has_plugin = |plugins: Vec<String>| {
        plugins.iter().any(|name| [clients::WORKER_PLUGIN, clients::SESSION_PLUGIN].contains(&name.as_str()))
    };
    let in_codex = Codex::locate().map(|codex| (codex.server(), codex.plugins()));
    let in_claude = Claude::locate().and_then(|claude| Ok((claude.server()?, claude.plugins().unwrap_or_default())));
    let mut hosts = Vec::new();
    for (client, found) in [(Client::Codex, in_codex), (Client::Claude, in_claude)] {
        let (server, plugins) = found.unwrap_or_default();
        if let Some(fault) = server.as_ref().and_then(|server| server_fault(server, profile.settings)) {
            let fix = format!("Run `{}`.", command(profile, &["install", client.program()]));
            return Check::warning(NAME, format!("In {}, {fault}.", client.name()), fix);
        }
        if server.is_some() || has_plugin(plugins) {
            hosts.push(client.name());
        }
    }
    if hosts.is_empty() {
        let [codex, claude] = ["codex", "claude"].map(|client| command(profile, &["install", client]));
        return Check::warning(NAME, "No client has it.", format!("To delegate work, run `{codex}` or `{claude}`."));
    }
    Check::passed(NAME, format!("{} can delegate to Cursor.", text::join(hosts, " and ")))
}

fn server_fault(server: &Invocation, settings: &Settings) -> Option<String> {
    let names_fake = server.args.join("=").contains("--backend=fake");
    let is_billed = !names_fake && settings.of_client_child().is_ok_and(|child| child.backend.reaches_cursor());
    let wants_cursor = settings.backend.reaches_cursor();
    if which::which(&server.program).is_err() {
        Some(format!("its program `{}` is missing", server.program))
    } else if names_fake && wants_cursor {
        Some("it has `--backend fake`, so its jobs do nothing".to_owned())
    } else if is_billed && !wants_cursor {
        Some("it lacks `--backend fake`, so its jobs are billed".to_owned())
    } else {
        None
    }
}

pub fn program_on_path() -> Check {
    const NAME: &str = "Program on PATH";
    let fix = clients::build_folder_warning().unwrap_or_else(|| {
        "Add this program's folder to PATH, as `uv tool update-shell` does: the plugins start it by name.".to_owned()
    });
    match which::which("cursor-relay") {
        Ok(found) if is_this_program(&found) => Check::passed(NAME, found.display().to_string()),
        Ok(found) => Check::warning(NAME, format!("`cursor-relay` on PATH is another file: {}", found.display()), fix),
        Err(_) => Check::warning(NAME, "`cursor-relay` is not on PATH.", fix),
    }
}

fn is_this_program(path: &std::path::Path) -> bool {
    let this = supervisor::this_program().ok().and_then(|this| this.canonicalize().ok());
    this.is_some() && path.canonicalize().ok() == this
}

pub fn other_folders(settings: &Settings) -> Check {
    const NAME: &str = "From other folders";
    let fix = "`cursor-relay install` saves the keys there; add any other setting by hand.";
    match settings_mismatch(settings) {
        Ok(None) => Check::passed(NAME, "`key` and `mcp` get the same settings wherever a client starts them."),
        Ok(Some(mismatch)) => Check::warning(NAME, mismatch, fix),
        Err(error) => Check::warning(NAME, format!("{error:#}"), "Correct that setting."),
    }
}

pub fn settings_mismatch(settings: &Settings) -> anyhow::Result<Option<String>> {
    let mut lost = settings.lost_on_client_children()?;
    // What `install` writes names `fake` itself, and that needs no key.
    if !settings.backend.reaches_cursor() {
        lost.retain(|setting| ![Setting::Backend, Setting::CursorKey].contains(setting));
    }
    let (names, file) = (text::join(&lost, ", "), settings.home.env_file());
    let file = file.display();
    Ok((!lost.is_empty()).then(|| {
        format!("Started from another folder, cursor-relay gets a different {names}, as it then reads only {file}.")
    }))
}

/// Returns a command of ours with the flags that make it mean this gateway.
pub fn command(profile: &Profile, args: &[&str]) -> String {
    profile.command(args).map_or_else(|_| format!("cursor-relay {}", args.join(" ")), |it| it.by_name().to_string())
}
