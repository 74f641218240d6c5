//! `cursor-relay login`: ask for the Cursor key, check it with Cursor, and save it.

use std::io::{IsTerminal, Read};

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};

use super::{note, say};
use crate::config::{self, CURSOR_KEY_PAGE, KEY_FORM, Origin, Setting, Settings};
use crate::setup::gateways::{self, Fit, RunningGateway};
use crate::setup::keys;
use crate::types::failure::Code;
use crate::util::text;

const MAX_ATTEMPTS: usize = 3;
const MAX_INPUT_BYTES: u64 = 4096;

pub async fn login(settings: &Settings) -> Result<()> {
    let said = if std::io::stdin().is_terminal() { ask(settings).await? } else { take_from_pipe(settings).await? };
    say(said);
    let settings = Settings::load(&settings.sources)?;
    let origin = settings.layers.origin(Setting::CursorKey);
    if *origin != Origin::File(settings.home.env_file()) {
        note(format_args!("CURSOR_API_KEY is also set in {origin}, and that one wins. Remove it there."));
        return Ok(());
    }
    for gateway in RunningGateway::all(&settings.home) {
        hand_key_to(&gateway, &settings).await?;
    }
    Ok(())
}

/// Returns a sentence that says what was saved.
pub async fn ask(settings: &Settings) -> Result<String> {
    note(format_args!("Create a Cursor API key at {CURSOR_KEY_PAGE}"));
    for _ in 0..MAX_ATTEMPTS {
        let typed = rpassword::prompt_password("Paste it here (it is not shown): ").context("cannot read the key")?;
        if typed.trim().is_empty() {
            break;
        }
        match check_and_save(settings, &typed).await {
            Ok(said) => return Ok(said),
            Err(error) => note(format_args!("{error:#}")),
        }
    }
    bail!("no key was saved.")
}

async fn take_from_pipe(settings: &Settings) -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes).context("cannot read the key")?;
    let piped = encoding_rs::UTF_8.decode(&bytes).0;
    if piped.trim().is_empty() {
        bail!("no key came on standard input. Run this in a terminal, or pipe the key in.");
    }
    check_and_save(settings, &piped).await
}

async fn check_and_save(settings: &Settings, pasted: &str) -> Result<String> {
    let key = parse(pasted).with_context(|| format!("That is no key, and was not saved. Give {KEY_FORM}."))?;
    let identity = match keys::check_cursor_key(settings, &key).await {
        Ok(identity) => identity,
        Err(failure) if failure.code == Code::InvalidCursorApiKey => {
            bail!("Cursor does not accept that key, so it was not saved. Create a user key at {CURSOR_KEY_PAGE}")
        }
        Err(failure) => bail!("The key could not be checked, so it was not saved. {failure}"),
    };
    settings.home.save_setting(Setting::CursorKey, key.expose_secret())?;
    let owner = identity.user_email.map(|email| format!(" of {}", text::excerpt(&email, 200))).unwrap_or_default();
    Ok(format!("Cursor accepts the key{owner}. It is saved in {}", settings.home.env_file().display()))
}

/// People also paste the whole line of a `.env` file.
fn parse(pasted: &str) -> Option<SecretString> {
    let pasted = pasted.trim();
    let value = pasted.split_once(&format!("{}=", Setting::CursorKey)).map_or(pasted, |(_, value)| value);
    config::key(value.trim_matches(['"', '\''])).filter(|key| !key.expose_secret().is_empty())
}

/// A gateway reads its key only when it starts.
async fn hand_key_to(gateway: &RunningGateway, settings: &Settings) -> Result<()> {
    let record = &gateway.record;
    if !record.reaches_cursor || !record.differences(settings).contains(&Setting::CursorKey) {
        return Ok(());
    }
    let mut sources = settings.sources.clone();
    sources.flags = record.flags();
    sources.flags.insert(Setting::Port, record.port.to_string());
    sources.flags.insert(Setting::Home, settings.home.path().display().to_string());
    let renewed = Settings::load(&sources)?;
    // Its starter may have had variables or an `--env-file` that this command lacks.
    let loses_nothing = record.differs_only_in(Setting::CursorKey, &renewed);
    if record.is_background && loses_nothing && gateway.stop_if_idle().await? {
        gateways::ensure_running(&renewed, Fit::Exact).await?;
        say(format_args!("Restarted the gateway at {} with it.", record.address()));
    } else {
        note(format_args!("The gateway at {} gets the key when you restart it.", record.address()));
    }
    Ok(())
}
