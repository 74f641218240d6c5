//! `cursor-relay install` and `uninstall`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::say;
use crate::clients::codex::{self, Codex, Profile};
use crate::clients::{self, FileChange};
use crate::config::{BackendChoice, Compat, Setting, Settings};
use crate::cursor::Backend;
use crate::cursor::local::Local;
use crate::store::{Preferences, Store};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    Codex,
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
}

pub async fn install(settings: &Settings, options: &Install) -> Result<()> {
    let target = &options.target;
    let codex = Codex::locate()?;
    let (compat, why_text_only) = choose_compat(settings).await;
    let model = preferences(settings).await?.gateway_model.id;
    let profile = Profile { home: &settings.home, port: settings.port, model: &model, compat };
    // Everything is worked out before anything is written.
    let changes = [codex.install_profile(&profile)?];

    save_keys(settings, target.dry_run)?;
    target.apply(&changes)?;
    if target.dry_run {
        say(format_args!("\n{}", codex.profile_text(&profile)?));
    }
    warn(settings, target.dry_run)?;
    let port_flag =
        if settings.port == crate::config::DEFAULT_PORT { String::new() } else { format!(" --port {}", settings.port) };
    say(format_args!(
        "
To run Codex on Cursor's models:
  1. Start the gateway and keep it running:  cursor-relay{port_flag}
  2. In another terminal:                    codex -p cursor
  Resuming needs the profile again:          codex -p cursor resume
"
    ));
    match why_text_only {
        None => say("Mode: tools. Codex can run commands and edit files."),
        Some(why) => say(format_args!(
            "Mode: codex-text. Codex answers in text, and cannot read or edit files.\n{why} Then run `cursor-relay install codex` again."
        )),
    }
    Ok(())
}

pub fn uninstall(target: &Target) -> Result<()> {
    target.apply(&[Codex::locate()?.uninstall_profile()?])?;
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

/// With what stands in the way of `tools`.
async fn choose_compat(settings: &Settings) -> (Compat, Option<String>) {
    let obstacle = match settings.backend {
        BackendChoice::Cursor | BackendChoice::Local => {
            Local::probe(settings).await.err().map(|failure| failure.message)
        }
        other => Some(format!(
            "For tool calls, remove CURSOR_BACKEND={other} and run `{}`.",
            crate::cursor::local::INSTALL_COMMAND
        )),
    };
    (codex::compat_for(if obstacle.is_none() { Backend::Local } else { Backend::Cloud }), obstacle)
}

async fn preferences(settings: &Settings) -> Result<Preferences> {
    let database = settings.home.database();
    Ok(if database.exists() { Store::open(&database).await?.preferences().await? } else { Preferences::default() })
}

/// Clients start our commands in other folders and without our variables.
fn save_keys(settings: &Settings, dry_run: bool) -> Result<()> {
    for key in settings.lost_on_client_children()?.into_iter().filter(|setting| Setting::KEYS.contains(setting)) {
        let Some(value) = settings.layers.value(key) else { continue };
        if !dry_run {
            settings.home.save_setting(key, value)?;
        }
        let (verb, file) = (if dry_run { "Would save" } else { "Saved" }, settings.home.env_file());
        say(format_args!(
            "{verb} {key} from {} to {}, so that it works from any folder",
            settings.layers.origin(key),
            file.display()
        ));
    }
    Ok(())
}

fn warn(settings: &Settings, dry_run: bool) -> Result<()> {
    let missing_key =
        (settings.cursor_key.is_none() && settings.backend != BackendChoice::Fake).then(|| settings.missing_key_help());
    let mismatch = if dry_run { None } else { crate::checks::settings_mismatch(settings)? };
    for warning in [clients::build_folder_warning(), missing_key, mismatch].into_iter().flatten() {
        say(format_args!("\nWarning: {warning}"));
    }
    Ok(())
}
