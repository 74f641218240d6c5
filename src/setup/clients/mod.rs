//! Writing our entries into the clients' own configuration files, and taking them out again.

pub mod claude;
pub mod codex;
mod file_change;
mod invocation;
mod json_file;
mod profile;
pub mod snippets;
mod toml_file;

use std::path::PathBuf;

use anyhow::Result;

pub use file_change::FileChange;
pub use invocation::Invocation;
pub use profile::{Profile, ProfileState};

use crate::config::{BackendChoice, Home, Settings, ToolSet};
use crate::supervisor;
use crate::util::files;

const SERVER_NAME: &str = "cursor-relay";
const TOOL_TIMEOUT_SECONDS: i64 = 1200;
/// Leaves time to start a job and to reply within that timeout.
const MAX_WAIT_SECONDS: &str = "1140";

/// The clients whose configuration we write.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Client {
    /// The MCP server, and the profile `cursor`
    Codex,
    /// The MCP server, and a settings file for Cursor's models
    Claude,
}

impl Client {
    /// This is also its name on our command line.
    pub fn program(self) -> &'static str {
        self.into()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "Codex",
            Self::Claude => "Claude Code",
        }
    }

    pub fn profile_state(self, profile: &Profile) -> Result<ProfileState> {
        match self {
            Self::Codex => codex::Codex::locate()?.profile_state(profile),
            Self::Claude => claude::Claude::locate()?.profile_state(profile),
        }
    }

    /// Returns where the profile goes, and what a new one holds.
    pub fn profile_file(self, profile: &Profile) -> Result<(PathBuf, String)> {
        match self {
            Self::Codex => codex::Codex::locate().and_then(|it| Ok((it.profile_path(), it.profile_text(profile)?))),
            Self::Claude => claude::Claude::locate().and_then(|it| Ok((it.profile_path(), it.profile_text(profile)?))),
        }
    }

    /// Returns the command that runs the client on its profile, without our launcher.
    pub fn on_profile(self) -> Result<Invocation> {
        let args = match self {
            Self::Codex => ["-p".to_owned(), codex::PROFILE_NAME.to_owned()],
            Self::Claude => ["--settings".to_owned(), claude::Claude::locate()?.profile_path().display().to_string()],
        };
        Ok(Invocation { program: self.program().to_owned(), args: args.into() })
    }
}

/// Our MCP server as a client is to start it.
pub struct McpServer {
    pub invocation: Invocation,
    pub approve_tools: bool,
}

impl McpServer {
    /// Offers only the tools that none of the client's `plugins` does. `None` if that leaves none.
    pub fn unless_in_plugins(
        settings: &Settings,
        wanted: ToolSet,
        approve_tools: bool,
        plugins: &[String],
    ) -> Result<Option<Self>> {
        let is_missing =
            |set, plugin: &str| (wanted == set || wanted == ToolSet::All) && !plugins.iter().any(|name| name == plugin);
        let tools = match (is_missing(ToolSet::Worker, WORKER_PLUGIN), is_missing(ToolSet::Session, SESSION_PLUGIN)) {
            (true, true) => ToolSet::All,
            (true, false) => ToolSet::Worker,
            (false, true) => ToolSet::Session,
            (false, false) => return Ok(None),
        };
        let args = ["mcp", "--tools", &tools.to_string(), "--max-wait", MAX_WAIT_SECONDS];
        let mut invocation = Invocation::of(&settings.home, &args)?;
        // Whoever sets up a trial must not be billed for it.
        if settings.backend == BackendChoice::Fake {
            invocation.args.extend(["--backend", "fake"].map(str::to_owned));
        }
        Ok(Some(Self { invocation, approve_tools }))
    }
}

pub const WORKER_PLUGIN: &str = "cursor-worker";
pub const SESSION_PLUGIN: &str = "cursor-subagent";

/// Both clients write a plugin's id as `name@marketplace`.
fn plugin_name(id: &str) -> String {
    id.split('@').next().unwrap_or(id).to_owned()
}

/// Said when clients would be pointed at a file that `cargo clean` removes.
pub fn build_folder_warning() -> Option<String> {
    let program = supervisor::this_program().ok()?;
    program.components().any(|part| part.as_os_str() == "target").then(|| {
        format!(
            "{} lies under target/, which `cargo clean` removes. Run `uv tool install .`, then install again \
             with that program.",
            program.display()
        )
    })
}

/// The folder that the variable names, or the usual one in the user's home.
fn folder_from(variable: &str, usual: &str) -> Result<PathBuf> {
    match files::named_by(variable) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(Home::of_user()?.join(usual)),
    }
}
