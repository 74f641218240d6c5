//! Is everything set up? The same checks serve `doctor` and the Setup page.

pub mod live;

use serde::Serialize;
use tokio::sync::OnceCell;

use crate::config::{BackendChoice, Compat, Setting, Settings};
use crate::cursor::{acp, local};
use crate::model::ModelRequest;
use crate::relay::Relay;
use crate::setup::clients;
use crate::setup::clients::claude::Claude;
use crate::setup::clients::codex::{self, Codex, Profile, ProfileState};
use crate::supervisor;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Failure};
use crate::util::text;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Something optional does not work.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(rename = "status")]
    pub verdict: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn passed(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Ok, detail: detail.into(), fix: None }
    }

    pub fn warning(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Warn, detail: detail.into(), fix: Some(fix.into()) }
    }

    pub fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, ..Self::warning(name, detail, fix) }
    }

    fn required(name: &'static str, result: Result<String, Failure>) -> Self {
        match result {
            Ok(detail) => Self::passed(name, detail),
            Err(failure) => Self::failed(name, failure.cause(), failure.code.advice()),
        }
    }

    fn optional(name: &'static str, result: Result<String, Failure>) -> Self {
        let check = Self::required(name, result);
        Self { verdict: if check.fix.is_some() { Verdict::Warn } else { Verdict::Ok }, ..check }
    }
}

/// Asks Cursor afresh, and starts no run. `port` is where the gateway listens, or would.
pub async fn set_up(relay: &Relay, port: u16) -> Vec<Check> {
    let (key, catalogue, [bridge, sandbox], cli, profile) = tokio::join!(
        cursor_key(relay),
        catalogue(relay),
        bridge(&relay.settings),
        acp::inspect(&relay.settings),
        codex_profile(relay, port),
    );
    let default_model = match catalogue.verdict {
        Verdict::Ok => Check::required("Default model", default_models(relay).await),
        _ => Check::failed("Default model", "It cannot be checked without the catalogue.", "Fix the checks above."),
    };
    let database = relay.store.check().await.map(|()| relay.settings.home.database().display().to_string());
    vec![
        key,
        catalogue,
        default_model,
        Check::required("Database", database),
        bridge,
        sandbox,
        Check::optional("Cursor's CLI", cli.map(|version| format!("Version {version}. Sessions use it."))),
        program_on_path(),
        other_folders(&relay.settings),
        profile,
        mcp_server(),
    ]
}

async fn cursor_key(relay: &Relay) -> Check {
    const NAME: &str = "Cursor key";
    if !relay.settings.backend.reaches_cursor() {
        return Check::warning(
            NAME,
            "The backend is fake: every answer is an echo.",
            "Remove CURSOR_BACKEND=fake for real answers.",
        );
    }
    let origin = relay.settings.layers.origin(Setting::CursorKey);
    match relay.cursor.check_key().await {
        Err(failure) if failure.code == Code::MissingCursorApiKey => Check::failed(NAME, "Not set.", failure.message),
        result => Check::required(NAME, result.map(|_| format!("Cursor accepts the key from {origin}."))),
    }
}

async fn catalogue(relay: &Relay) -> Check {
    const NAME: &str = "Model catalogue";
    match relay.cursor.refresh_catalogue().await {
        Err(failure) if matches!(failure.code, Code::MissingCursorApiKey | Code::InvalidCursorApiKey) => {
            Check::failed(NAME, "It cannot be read without a working key.", "Fix the Cursor key.")
        }
        result => Check::required(NAME, result.map(|catalogue| format!("{} models.", catalogue.items.len()))),
    }
}

async fn default_models(relay: &Relay) -> Result<String, Failure> {
    let preferences = relay.store.preferences().await?;
    let gateway = relay.cursor.resolve(&ModelRequest::default(), &preferences.gateway_model).await?.model;
    let delegate = relay.cursor.resolve(&ModelRequest::default(), &preferences.delegate_model).await?.model;
    Ok(format!("{gateway} for the gateway, {delegate} for delegated work."))
}

/// The bridge, and its sandbox. Tried apart from the one in use, and only until that has worked once.
async fn bridge(settings: &Settings) -> [Check; 2] {
    static SANDBOX: OnceCell<local::Probe> = OnceCell::const_new();
    const NAMES: [&str; 2] = ["SDK Bridge", "Worker sandbox"];
    let probed = SANDBOX.get_or_try_init(|| local::probe(settings)).await;
    let found =
        probed.clone().map(|_| "It starts, and knows tool restrictions. Tool calls and the worker use it.".to_owned());
    let sandbox = match probed {
        _ if !settings.sandbox => Check::warning(
            NAMES[1],
            "It is switched off: a job's commands run unconfined.",
            "Remove CURSOR_RELAY_SANDBOX=off where Cursor's sandbox works.",
        ),
        Ok(probe) => {
            Check::optional(NAMES[1], probe.sandbox.clone().map(|()| "Cursor's sandbox works here.".to_owned()))
        }
        Err(_) => Check::warning(NAMES[1], "It cannot be checked without the bridge.", "Fix the SDK Bridge."),
    };
    [
        if settings.backend == BackendChoice::Local {
            Check::required(NAMES[0], found)
        } else {
            Check::optional(NAMES[0], found)
        },
        sandbox,
    ]
}

fn mcp_server() -> Check {
    const NAME: &str = "MCP server";
    let has_plugin = |plugins: Vec<String>| {
        plugins.iter().any(|name| [clients::WORKER_PLUGIN, clients::SESSION_PLUGIN].contains(&name.as_str()))
    };
    let in_codex = Codex::locate().and_then(|codex| Ok(codex.has_server()? || has_plugin(codex.plugins()?)));
    let in_claude = Claude::locate().and_then(|claude| Ok(claude.has_server()? || has_plugin(claude.plugins()?)));
    let hosts =
        [("Codex", in_codex), ("Claude Code", in_claude)].into_iter().filter(|(_, has_it)| matches!(has_it, Ok(true)));
    match text::join(hosts.map(|(host, _)| host), " and ") {
        none if none.is_empty() => Check::warning(
            NAME,
            "No client has it.",
            "Run `cursor-relay install codex`, or `cursor-relay install claude`.",
        ),
        hosts => Check::passed(NAME, format!("{hosts} can delegate to Cursor.")),
    }
}

fn program_on_path() -> Check {
    const NAME: &str = "Program on PATH";
    let canonical = |path: &std::path::Path| path.canonicalize().ok();
    let this = supervisor::this_program().ok().and_then(canonical);
    let fix = clients::build_folder_warning()
        .unwrap_or_else(|| "Add this program's folder to PATH: the plugins start it by name.".to_owned());
    match which::which("cursor-relay") {
        Ok(found) if canonical(&found) == this => Check::passed(NAME, found.display().to_string()),
        Ok(found) => Check::warning(NAME, format!("`cursor-relay` on PATH is another file: {}", found.display()), fix),
        Err(_) => Check::warning(NAME, "`cursor-relay` is not on PATH.", fix),
    }
}

fn other_folders(settings: &Settings) -> Check {
    const NAME: &str = "From other folders";
    let fix = "`cursor-relay install` saves the keys there; add any other setting by hand.";
    match settings_mismatch(settings) {
        Ok(None) => Check::passed(NAME, "`key` and `mcp` get the same settings wherever a client starts them."),
        Ok(Some(mismatch)) => Check::warning(NAME, mismatch, fix),
        Err(error) => Check::warning(NAME, format!("{error:#}"), "Correct that setting."),
    }
}

pub fn settings_mismatch(settings: &Settings) -> anyhow::Result<Option<String>> {
    let lost = settings.lost_on_client_children()?;
    let (names, file) = (text::join(&lost, ", "), settings.home.env_file());
    let file = file.display();
    Ok((!lost.is_empty()).then(|| {
        format!("Started from another folder, cursor-relay gets a different {names}, as it then reads only {file}.")
    }))
}

async fn codex_profile(relay: &Relay, port: u16) -> Check {
    const NAME: &str = "Codex profile";
    const FIX: &str = "Run `cursor-relay install codex`.";
    match CodexSetup::find(relay, port).await.map(|setup| setup.state) {
        Ok(ProfileState::Current) => Check::passed(NAME, "`codex -p cursor` uses this gateway."),
        Ok(ProfileState::Missing) => Check::warning(NAME, "Not installed.", FIX),
        Ok(ProfileState::Outdated(how)) => Check::warning(NAME, format!("It does not fit this gateway: {how}."), FIX),
        Err(error) => Check::warning(NAME, format!("{error:#}"), FIX),
    }
}

/// The profile that fits this gateway, and how the installed one compares.
pub struct CodexSetup {
    pub path: std::path::PathBuf,
    pub text: String,
    pub compat: Compat,
    pub state: ProfileState,
}

impl CodexSetup {
    pub async fn find(relay: &Relay, port: u16) -> anyhow::Result<Self> {
        let codex = Codex::locate()?;
        let model = relay.store.preferences().await?.gateway_model.id;
        let compat = codex::compat_for(relay.cursor.backend().await.unwrap_or(Backend::Cloud));
        let profile = Profile { home: &relay.settings.home, port, model: &model, compat };
        Ok(Self {
            path: codex.profile_path(),
            text: codex.profile_text(&profile)?,
            compat,
            state: codex.profile_state(&profile)?,
        })
    }
}
