//! The table that tells Codex where the gateway is, and how to get its key.

use anyhow::Result;
use toml_edit::Value;

use crate::config::{BackendChoice, Compat};
use crate::setup::clients::profile::KEY_REFRESH_MS;
use crate::setup::clients::toml_file::TomlFile;
use crate::setup::clients::{Invocation, Profile, ProfileState};

pub const ID: &str = "cursor_relay";
/// The key command may have to replace a gateway, for which Codex's own 5 s are too few.
const KEY_TIMEOUT_MS: i64 = 30_000;

pub fn write(file: &mut TomlFile, profile: &Profile) -> Result<()> {
    file.set_default(&path("name"), "Cursor Relay")?;
    file.set(&path("base_url"), profile.base_url())?;
    file.set(&path("wire_api"), "responses")?;
    file.set(&path("model_catalog_url"), profile.base_url() + "/models")?;
    // Each repeated request would be a billed run.
    file.set(&path("request_max_retries"), 0)?;
    file.set(&path("stream_max_retries"), 0)?;
    file.set(&compat_header(), profile.offer.compat().to_string())?;
    let fake_only = path(&format!("http_headers.{}", BackendChoice::FAKE_ONLY_HEADER));
    if profile.settings.backend.reaches_cursor() {
        file.remove(&fake_only);
    } else {
        file.set(&fake_only, "1")?;
    }
    // Codex refuses a key command beside any of these.
    for other_way in ["env_key", "experimental_bearer_token", "requires_openai_auth"] {
        file.remove(&path(other_way));
    }
    let Invocation { program, args } = profile.key_command()?;
    file.set(&path("auth.command"), program)?;
    file.set(&path("auth.args"), Value::from_iter(args))?;
    file.set_default(&path("auth.timeout_ms"), KEY_TIMEOUT_MS)?;
    file.set_default(&path("auth.refresh_interval_ms"), KEY_REFRESH_MS)
}

pub fn remove(file: &mut TomlFile) {
    file.remove(&format!("model_providers.{ID}"));
}

/// Returns the first way in which the table does not fit this gateway.
pub fn difference(file: &TomlFile, profile: &Profile) -> Result<Option<ProfileState>> {
    let program = file.text(&path("auth.command")).unwrap_or_default().to_owned();
    let key_command = Invocation { program, args: file.texts(&path("auth.args")) };
    Ok(ProfileState::comparing(&[
        ("mode", file.text(&compat_header()), &profile.offer.compat().to_string()),
        ("address", file.text(&path("base_url")), &profile.base_url()),
        ("key command", Some(&key_command.to_string()), &profile.key_command()?.to_string()),
    ]))
}

fn compat_header() -> String {
    path(&format!("http_headers.{}", Compat::HEADER))
}

fn path(key: &str) -> String {
    format!("model_providers.{ID}.{key}")
}
