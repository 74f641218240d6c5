//! The settings in effect, checked and typed.

mod env_file;
mod home;
mod layers;
mod paths;
mod setting;

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use reqwest::Url;
use secrecy::SecretString;
use serde::Serialize;
use strum::IntoEnumIterator;

pub use home::Home;
pub use layers::{Layers, Origin, Sources};
pub use setting::Setting;

use crate::util::redact::Redactor;
use crate::util::{files, trace};

pub const DEFAULT_PORT: u16 = 8787;
pub const CURSOR_KEY_PAGE: &str = "https://cursor.com/dashboard/integrations";
const CURSOR_API: &str = "https://api.cursor.com";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum BackendChoice {
    /// `local` if a usable bridge is installed, else `cloud`.
    Cursor,
    Local,
    Cloud,
    Fake,
}

impl BackendChoice {
    /// A client that was set up on `fake` sends this, so that a gateway which bills turns it away.
    pub const FAKE_ONLY_HEADER: &str = "x-relay-fake-only";

    /// Whether requests go to Cursor, and so need a key and cost money.
    pub fn reaches_cursor(self) -> bool {
        self != Self::Fake
    }

    pub fn may_use_bridge(self) -> bool {
        matches!(self, Self::Cursor | Self::Local)
    }
}

/// What happens to a request that declares tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Compat {
    /// Tools are served where the backend can call them, and refused elsewhere.
    Auto,
    Strict,
    CodexText,
    Tools,
}

impl Compat {
    /// Overrides the setting for one request.
    pub const HEADER: &str = "x-relay-compat";
    pub const CHOICES: &str = "auto, strict, codex-text or tools";
}

/// What the MCP server offers.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ToolSet {
    /// Bounded jobs that come back with evidence
    Worker,
    /// Interactive sessions with approvals
    Session,
    /// Both
    All,
}

#[derive(Clone)]
pub struct Settings {
    pub home: Home,
    pub cursor_key: Option<SecretString>,
    pub relay_key: SecretString,
    /// What sessions sign in with: `cursor_key`, else the key that Cursor's CLI has stored.
    pub cli_key: Option<SecretString>,
    pub backend: BackendChoice,
    pub compat: Compat,
    pub port: u16,
    /// `None` leaves it to the backend.
    pub max_runs: Option<NonZeroU16>,
    pub cursor_url: Url,
    pub bridge_program: PathBuf,
    pub agent_program: PathBuf,
    pub sandbox: bool,
    /// `None` allows any folder.
    pub allowed_roots: Option<Vec<PathBuf>>,
    /// In these, a repository's own sandbox policy and hooks are the user's.
    pub trusted_folders: Vec<PathBuf>,
    /// Delegated work sees these variables, although they look like credentials.
    pub passed_variables: Vec<String>,
    /// What passes between us and Cursor is recorded in this file.
    pub trace_file: Option<PathBuf>,
    pub trace_has_text: bool,
    /// The raw values, and where each came from.
    pub layers: Layers,
    pub sources: Sources,
}

impl Settings {
    pub fn load(sources: &Sources) -> Result<Self> {
        Self::load_without(sources, &[])
    }

    /// Leaves these settings in the home `.env` unread, for a command that has to work although they are wrong.
    pub fn load_without(sources: &Sources, unread: &[Setting]) -> Result<Self> {
        Self::load_with(sources, unread, Home::generated_relay_key)
    }

    /// Takes only the port from the home `.env`, and not even that if it is wrong.
    pub fn load_for_stopping(sources: &Sources) -> Result<Self> {
        let all_but_port: Vec<_> = Setting::iter().filter(|setting| *setting != Setting::Port).collect();
        let peek_without = |unread: &[Setting]| Self::load_with(sources, unread, |_| Ok(SecretString::default()));
        peek_without(&all_but_port).or_else(|_| peek_without(&Vec::from_iter(Setting::iter())))
    }

    /// Writes nothing, and so has no generated relay key.
    pub fn peek(sources: &Sources) -> Result<Self> {
        Self::load_with(sources, &[], |_| Ok(SecretString::default()))
    }

    fn load_with(
        sources: &Sources,
        unread: &[Setting],
        default_relay_key: fn(&Home) -> Result<SecretString>,
    ) -> Result<Self> {
        let (home, layers) = Layers::read(sources, unread)?;
        let program = |setting| layers.value(setting).map(paths::program).transpose();
        let relay_key = match layers.parse(Setting::RelayKey, KEY_FORM, key)? {
            Some(key) => key,
            None => default_relay_key(&home)?,
        };
        let cursor_url = layers.parse(Setting::CursorUrl, "an http or https address", web_address)?;
        let cursor_key = layers.parse(Setting::CursorKey, KEY_FORM, key)?;
        Ok(Self {
            cli_key: cursor_key.clone().or_else(key_stored_by_cli),
            cursor_key,
            relay_key,
            backend: layers
                .parse(Setting::Backend, "cursor, local, cloud or fake", parsed)?
                .unwrap_or(BackendChoice::Cursor),
            compat: layers.parse(Setting::Compat, Compat::CHOICES, parsed)?.unwrap_or(Compat::Auto),
            port: layers.parse(Setting::Port, "a port number up to 65535", parsed)?.unwrap_or(DEFAULT_PORT),
            max_runs: layers.parse(Setting::MaxRuns, "a whole number from 1 to 65535", parsed)?,
            cursor_url: cursor_url.or_else(|| web_address(CURSOR_API)).context("no address for Cursor")?,
            bridge_program: program(Setting::BridgeProgram)?.unwrap_or_else(paths::default_bridge),
            agent_program: program(Setting::AgentProgram)?.unwrap_or_else(|| "cursor-agent".into()),
            sandbox: layers.parse(Setting::Sandbox, "on or off", switch)?.unwrap_or(true),
            allowed_roots: layers.parse(Setting::AllowedRoots, ROOTS_FORM, absolute_folders)?,
            trusted_folders: layers.parse(Setting::TrustedFolders, ROOTS_FORM, absolute_folders)?.unwrap_or_default(),
            passed_variables: layers.parse(Setting::PassedVariables, NAMES_FORM, variable_names)?.unwrap_or_default(),
            trace_file: layers.parse(Setting::Trace, FILE_FORM, |path| absolute(path.as_ref()))?,
            trace_has_text: layers.parse(Setting::TraceText, "on or off", switch)?.unwrap_or(false),
            home,
            layers,
            sources: sources.clone(),
        })
    }

    /// Returns the settings that a program gets which a client has started, from another folder.
    pub fn of_client_child(&self) -> Result<Self> {
        Self::peek(&Sources::of_client_child(&self.home))
    }

    /// Whether the folder's `.env` would choose `fake`, if this command read it.
    pub fn would_be_fake_in(&self, folder: PathBuf) -> bool {
        let origin = self.layers.origin(Setting::Backend);
        let is_overridable = *origin == Origin::Default || *origin == Origin::File(self.home.env_file());
        let file = Sources { folder: Some(folder), ..self.sources.clone() }.folder_file(&self.home);
        let others: Vec<_> = Setting::iter().filter(|setting| *setting != Setting::Backend).collect();
        let backend = file.and_then(|file| env_file::read_without(&file, &others).ok()??.remove(&Setting::Backend));
        is_overridable && backend.as_deref().and_then(parsed) == Some(BackendChoice::Fake)
    }

    /// Whether requests would be refused for want of a Cursor key.
    pub fn lacks_cursor_key(&self) -> bool {
        self.cursor_key.is_none() && self.backend.reaches_cursor()
    }

    /// Returns what another process of ours needs, to run with the same settings.
    pub fn export(&self) -> BTreeMap<String, String> {
        let given =
            Setting::iter().filter_map(|setting| Some((setting.to_string(), self.layers.value(setting)?.into())));
        given.chain([(Setting::Home.to_string(), self.home.path().to_string_lossy().into_owned())]).collect()
    }

    pub fn import(exported: BTreeMap<String, String>) -> Result<Self> {
        let flags = exported.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value))).collect();
        Self::load(&Sources { flags, ..Sources::default() })
    }

    /// This is set only to point at a stand-in for Cursor.
    pub fn custom_cursor_url(&self) -> Option<&Url> {
        self.layers.value(Setting::CursorUrl).map(|_| &self.cursor_url)
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.cli_key.iter().chain([&self.relay_key]))
    }

    /// Starts this process's trace, if one is asked for.
    pub fn start_trace(&self) -> Result<()> {
        let Some(file) = &self.trace_file else { return Ok(()) };
        trace::start(file, self.redactor(), self.trace_has_text)
            .with_context(|| format!("cannot write to {}; correct or remove {}", file.display(), Setting::Trace))
    }

    /// Each setting as it is in effect, for showing. Secrets are masked.
    pub fn effective(&self, setting: Setting) -> String {
        let masked = |is_set: bool| if is_set { "••••••••" } else { "not set" }.to_owned();
        let on_or_off = |is_on: bool| if is_on { "on" } else { "off" }.to_owned();
        match setting {
            Setting::CursorKey => masked(self.cursor_key.is_some()),
            Setting::RelayKey => masked(true),
            Setting::Backend => self.backend.to_string(),
            Setting::Compat => self.compat.to_string(),
            Setting::Port => self.port.to_string(),
            Setting::Home => self.home.path().display().to_string(),
            Setting::MaxRuns => self.max_runs.map_or("4 on cloud, else 8".to_owned(), |runs| runs.to_string()),
            Setting::Sandbox => on_or_off(self.sandbox),
            Setting::TraceText => on_or_off(self.trace_has_text),
            // The rest of an address can hold a password.
            Setting::CursorUrl => self.cursor_url.origin().ascii_serialization(),
            Setting::BridgeProgram => self.bridge_program.display().to_string(),
            Setting::AgentProgram => self.agent_program.display().to_string(),
            Setting::AllowedRoots => self.layers.value(setting).unwrap_or("any folder").to_owned(),
            Setting::TrustedFolders | Setting::PassedVariables | Setting::Trace => {
                self.layers.value(setting).unwrap_or("none").to_owned()
            }
        }
    }

    /// The settings that would differ for `key` or `mcp`, which a client starts from another folder.
    pub fn lost_on_client_children(&self) -> Result<Vec<Setting>> {
        let theirs = self.of_client_child()?;
        let differs = |setting: &Setting| match setting {
            Setting::CursorKey | Setting::RelayKey => self.layers.value(*setting) != theirs.layers.value(*setting),
            // Only the gateway reads these.
            Setting::Compat | Setting::Port => false,
            _ => self.effective(*setting) != theirs.effective(*setting),
        };
        Ok(Setting::iter().filter(differs).collect())
    }

    /// This is said by start-up, the pages and every error that a missing key causes.
    pub fn missing_key_help(&self) -> String {
        format!(
            "No Cursor API key is set. Create one at {CURSOR_KEY_PAGE} and run `cursor-relay login`, which saves it \
             in {}. To look around without a key, set CURSOR_BACKEND=fake or pass `--backend fake`.",
            self.home.env_file().display()
        )
    }
}

impl Layers {
    /// The message leaves the value out, since a secret may have been pasted on the wrong line.
    fn parse<T>(&self, setting: Setting, form: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let wrong = || anyhow!("{setting} (from {}) must be {form}.", self.origin(setting));
        self.value(setting).map(|value| parse(value).ok_or_else(wrong)).transpose()
    }
}

pub const KEY_FORM: &str = "the key alone, without spaces, quotes or non-ASCII characters";
const ROOTS_FORM: &str = r#"a JSON array of absolute folders, in single quotes in a .env file: '["/srv/code"]'"#;

const FILE_FORM: &str = "the absolute path of a file, such as ~/trace.jsonl";
const NAMES_FORM: &str = "names of variables with commas between them, such as NPM_TOKEN,DATABASE_URL";

fn variable_names(value: &str) -> Option<Vec<String>> {
    let names = value.split([',', ' ']).filter(|name| !name.is_empty());
    names.map(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| name.to_owned())).collect()
}

fn parsed<T: FromStr>(value: &str) -> Option<T> {
    value.parse().ok()
}

/// Returns the key, if the text has the form of one.
pub fn key(value: &str) -> Option<SecretString> {
    value.chars().all(|c| c.is_ascii_graphic() && !"\"'\\".contains(c)).then(|| value.into())
}

fn key_stored_by_cli() -> Option<SecretString> {
    let text = files::read_text(&Home::of_user().ok()?.join(".cursor").join("auth.json")).ok()??;
    key(serde_json::from_str::<serde_json::Value>(&text).ok()?["apiKey"]
        .as_str()
        .filter(|stored| !stored.is_empty())?)
}

fn web_address(value: &str) -> Option<Url> {
    Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn switch(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    }
}

fn absolute_folders(value: &str) -> Option<Vec<PathBuf>> {
    let written: Vec<PathBuf> = serde_json::from_str(value).ok()?;
    written.iter().map(|folder| absolute(folder)).collect()
}

fn absolute(path: &Path) -> Option<PathBuf> {
    paths::expand_tilde(path).ok().filter(|path| path.is_absolute())
}
