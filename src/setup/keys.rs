//! Saving keys in the home folder, where our commands find them from any folder and without any variable.

use anyhow::{Result, bail};
use secrecy::{ExposeSecret, SecretString};

use crate::config::{BackendChoice, Origin, Setting, Settings};
use crate::cursor::Cursor;
use crate::cursor::cloud::Identity;
use crate::types::failure::{Code, Failure};
use crate::util::files;

/// Asks Cursor whether it accepts the key, whatever the backend is.
pub async fn check_cursor_key(settings: &Settings, key: &SecretString) -> Result<Identity, Failure> {
    let key = Some(key.clone());
    let trial = Settings { backend: BackendChoice::Cloud, cursor_key: key.clone(), cli_key: key, ..settings.clone() };
    Cursor::without_bridge(&trial).cloud()?.identity().await
}

/// A key that Cursor refuses is an error. `false` means that Cursor could not be asked.
pub async fn is_accepted(settings: &Settings, key: &SecretString) -> Result<bool> {
    match check_cursor_key(settings, key).await {
        Ok(_) => Ok(true),
        Err(failure) if failure.code == Code::InvalidCursorApiKey => bail!(
            "Cursor does not accept the CURSOR_API_KEY from {}, so nothing was changed. Correct it there, or remove \
             it and run `cursor-relay login`.",
            settings.layers.origin(Setting::CursorKey)
        ),
        Err(_) => Ok(false),
    }
}

/// Returns the keys in effect that a program which a client starts would not get.
pub fn unsaved(settings: &Settings) -> Result<Vec<(Setting, SecretString)>> {
    check_relay_key(settings)?;
    let lost = settings.lost_on_client_children()?.into_iter().filter(|setting| Setting::KEYS.contains(setting));
    // On `fake` nothing may reach Cursor, so its key could not be checked.
    let wanted = lost.filter(|key| *key != Setting::CursorKey || settings.backend.reaches_cursor());
    Ok(wanted.filter_map(|key| Some((key, settings.layers.value(key)?.into()))).collect())
}

/// A folder's `.env` may be a stranger's, who would then know the key that opens the gateway.
fn check_relay_key(settings: &Settings) -> Result<()> {
    let (key, own_file) = (Setting::RelayKey, settings.home.relay_key_file());
    let Some(folder_file) = settings.sources.folder_file(&settings.home) else { return Ok(()) };
    let origin = settings.layers.origin(key);
    let is_saved = settings.of_client_child()?.layers.value(key).is_some();
    if *origin != Origin::File(folder_file) || is_saved {
        return Ok(());
    }
    if files::read_text(&own_file)?.is_some_and(|own| own.trim() != settings.relay_key.expose_secret()) {
        bail!(
            "{key} in {origin} would replace your relay key in {}, so nothing was changed. If that .env is yours, \
             pass `--env-file .env`. Otherwise run this in another folder.",
            own_file.display()
        );
    }
    Ok(())
}

/// Returns a sentence that tells the user.
pub fn save(settings: &Settings, key: Setting, value: &SecretString) -> Result<String> {
    settings.home.save_setting(key, value.expose_secret())?;
    Ok(format!("Saved {}", describe_saving(settings, key)))
}

pub fn describe_saving(settings: &Settings, key: Setting) -> String {
    let (origin, file) = (settings.layers.origin(key), settings.home.env_file());
    format!("{key} from {origin} to {}, so that it works from any folder", file.display())
}
