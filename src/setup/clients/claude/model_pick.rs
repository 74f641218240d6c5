//! Keeping a pick in `/model` away from plain `claude`.
//!
//! Claude Code saves the pick in the user's own settings, even when it runs on ours. Plain `claude` would then ask
//! Anthropic for one of Cursor's models. So one hook notes the user's model before the pick, and another puts it back
//! and moves the pick to our file.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Claude, DEFAULT_MODEL_VARIABLE};
use crate::setup::clients::json_file::JsonFile;
use crate::util::json;

/// Claude Code saves while the second hook runs. It saves nothing if the pick is for this session only.
const SAVE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
pub enum Hook {
    PreModelSwitch,
    PostModelSwitch {
        /// This is null for the row "Default".
        #[serde(default)]
        requested_model: Value,
    },
}

impl Claude {
    pub fn run_hook(&self, hook: &Hook) -> Result<()> {
        // The lock keeps a second pick from taking the first for the user's own model.
        let mut note = File::options().read(true).write(true).create(true).truncate(false).open(self.note_path())?;
        note.lock()?;
        let noted = std::io::read_to_string(&note)?;
        note.set_len(0)?;
        note.rewind()?;
        match hook {
            Hook::PreModelSwitch => Ok(write!(note, "{}", self.user_settings()?.get("model"))?),
            // Claude Code has changed the model by itself, and saves nothing.
            Hook::PostModelSwitch { .. } if noted.is_empty() => Ok(()),
            Hook::PostModelSwitch { requested_model } => self.move_pick(requested_model, json::parse(noted)?),
        }
    }

    fn move_pick(&self, pick: &Value, users_model: Value) -> Result<()> {
        let Some(mut settings) = self.settings_once_they_have(pick) else { return Ok(()) };
        settings.set("model", users_model)?;
        settings.into_change()?.apply()?;

        let mut profile = JsonFile::read(self.profile_path())?;
        let model = if pick.is_null() { profile.get("env")[DEFAULT_MODEL_VARIABLE].clone() } else { pick.clone() };
        profile.set("model", model)?;
        profile.into_change()?.apply()
    }

    fn settings_once_they_have(&self, model: &Value) -> Option<JsonFile> {
        let began = Instant::now();
        while began.elapsed() < SAVE_TIMEOUT {
            // A file that cannot be read may be half written.
            if let Some(settings) = self.user_settings().ok().filter(|settings| settings.get("model") == *model) {
                return Some(settings);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    }
}
