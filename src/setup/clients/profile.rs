//! What a client has to know to run on a gateway. Codex and Claude Code each get it as a file of their own.

use anyhow::Result;

use super::invocation::Invocation;
use crate::config::{BackendChoice, DEFAULT_PORT, Origin, Setting, Settings};
use crate::setup::Offer;

/// After this long a client runs its key command again, and so starts a gateway that has been stopped meanwhile.
pub(super) const KEY_REFRESH_MS: i64 = 5000;
/// Both clients would send the prompt and the relay key to a proxy, unless this address is exempt.
pub(super) const LOOPBACK: &str = "127.0.0.1";

pub struct Profile<'a> {
    pub settings: &'a Settings,
    /// This differs from the setting if that is 0.
    pub port: u16,
    pub offer: &'a Offer,
}

/// How the installed profile compares with the one that `install` would write now.
#[derive(PartialEq)]
pub enum ProfileState {
    Missing,
    Current,
    /// The text says in what way.
    Outdated(String),
}

impl Profile<'_> {
    pub fn address(&self) -> String {
        format!("http://{LOOPBACK}:{}", self.port)
    }

    /// OpenAI's clients want this, and Anthropic's the bare address.
    pub fn base_url(&self) -> String {
        self.address() + "/v1"
    }

    /// It always names the port, so that the gateway starts where the client will look for it.
    pub fn key_command(&self) -> Result<Invocation> {
        self.invocation(&["key", "--start"], true)
    }

    /// Returns the command for the user to type, with the flags that make it mean this gateway.
    pub fn command(&self, args: &[&str]) -> Result<Invocation> {
        let is_usual = self.port == DEFAULT_PORT && *self.settings.layers.origin(Setting::Port) == Origin::Default;
        self.invocation(args, !is_usual)
    }

    /// A launcher hands all that follows its word to the client, so our flags go first.
    pub fn launcher(&self, word: &str) -> Result<Invocation> {
        let mut launcher = self.command(&[])?;
        launcher.args.push(word.to_owned());
        Ok(launcher)
    }

    fn invocation(&self, args: &[&str], names_port: bool) -> Result<Invocation> {
        let (port, backend) = (self.port.to_string(), self.settings.backend.to_string());
        let mut args = args.to_vec();
        if names_port {
            args.extend(["--port", &port]);
        }
        // Even the default has to be named if the home `.env` chooses another backend.
        let is_default = |settings: &Settings| settings.backend == BackendChoice::Cursor;
        if !is_default(self.settings) || self.settings.of_client_child().is_ok_and(|child| !is_default(&child)) {
            args.extend(["--backend", &backend]);
        }
        Invocation::of(&self.settings.home, &args)
    }
}

impl ProfileState {
    /// Takes what each entry is about, with its installed and its wanted value, and reports the first that differs.
    pub(super) fn comparing(entries: &[(&str, Option<&str>, &str)]) -> Option<Self> {
        let (what, installed, wanted) = entries.iter().find(|(_, installed, wanted)| *installed != Some(wanted))?;
        Some(Self::Outdated(format!("its {what} is {}, and should be {wanted}", installed.unwrap_or("missing"))))
    }
}
