//! Writing our entries into the clients' own configuration files, and taking them out again.

pub mod claude;
pub mod codex;
mod file_change;
mod toml_file;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use file_change::FileChange;

use crate::config::{BackendChoice, Home, Settings, ToolSet};
use crate::supervisor;
use crate::util::files;

const SERVER_NAME: &str = "cursor-relay";
const TOOL_TIMEOUT_SECONDS: i64 = 1200;
/// Leaves time to start a job and to reply within that timeout.
const MAX_WAIT_SECONDS: &str = "1140";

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

/// How a client starts one of our commands, from any folder and with none of our variables.
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
}

impl Invocation {
    pub fn of(home: &Home, args: &[&str]) -> Result<Self> {
        let text = |path: &std::path::Path| {
            path.to_str().map(str::to_owned).with_context(|| format!("{} is not valid Unicode", path.display()))
        };
        let mut args: Vec<String> = args.iter().map(|arg| (*arg).to_owned()).collect();
        if !home.is_default() {
            args.extend(["--home".to_owned(), text(home.path())?]);
        }
        Ok(Self { program: text(supervisor::this_program()?)?, args })
    }
}

/// Shows it as it would be typed in a shell.
impl std::fmt::Display for Invocation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = [&self.program].into_iter().chain(&self.args).map(String::as_str);
        f.write_str(&shlex::try_join(words).map_err(|_| std::fmt::Error)?)
    }
}

/// Said when clients would be pointed at a file that `cargo clean` removes.
pub fn build_folder_warning() -> Option<String> {
    let program = supervisor::this_program().ok()?;
    program.components().any(|part| part.as_os_str() == "target").then(|| {
        format!(
            "{} lies under target/, which `cargo clean` removes. Run `cargo install --locked --path .`, \
             then install again with that binary.",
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
