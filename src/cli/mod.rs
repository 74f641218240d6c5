//! The command line.

mod background;
mod delegated;
mod doctor;
mod help;
mod install;
mod job_output;
mod jobs;
mod launch;
mod log;
mod login;
mod models;
mod serve;
mod table;
mod usage;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::config::{Setting, Settings, Sources};
use crate::jobs::process;
use crate::setup::clients::Client;
use crate::setup::clients::claude::{self, Claude};
use crate::setup::gateways;
use crate::supervisor::{self, guard};
use crate::util::json;

/// Room for the deepest JSON Schema that we accept. Windows gives the main thread only 1 MB.
const STACK_BYTES: usize = 128 * 1024 * 1024;

/// Use your own Cursor plan from Codex, Claude Code, a script or any OpenAI or Anthropic client. Unofficial.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
struct Flags {
    /// The gateway's port on 127.0.0.1 [default: 8787]
    #[arg(long, global = true)]
    port: Option<String>,
    /// cursor, local, cloud or fake [default: cursor]
    #[arg(long, global = true)]
    backend: Option<String>,
    /// What happens to requests with tools: auto, strict, codex-text or tools [default: auto]
    #[arg(long, global = true, value_name = "MODE")]
    compat: Option<String>,
    /// Where keys and history are kept [default: ~/.cursor-relay]
    #[arg(long, global = true, value_name = "FOLDER")]
    home: Option<String>,
    /// Read settings from this file instead of ./.env
    #[arg(long, global = true, value_name = "FILE")]
    env_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run Codex. All that follows the word goes to Codex
    #[command(override_usage = "cursor-relay [SETTINGS] codex [ARGS]...")]
    Codex(ClientArgs),
    /// Run Claude Code. All that follows the word goes to Claude Code
    #[command(override_usage = "cursor-relay [SETTINGS] claude [ARGS]...")]
    Claude(ClientArgs),
    #[command(flatten)]
    Jobs(jobs::Command),
    /// List the subagent definitions that apply in this folder
    Agents(Format),
    /// Run the MCP server, for Codex or Claude Code to start
    Mcp(delegated::Mcp),
    /// Start the gateway in the background, unless it runs
    Start,
    /// Stop the gateway. Runs get 3 s to finish
    Stop,
    /// Say whether the gateway runs, and exit with 0 only if so
    Status(Format),
    /// Open the dashboard in a browser, signed in
    Open,
    /// Run the gateway in this terminal (the default command)
    Serve,
    /// Print the key that clients use for the gateway
    Key {
        /// First start the gateway in the background, unless it runs
        #[arg(long)]
        start: bool,
    },
    /// Ask for your Cursor key or read it from a pipe, check it, and save it
    Login,
    /// List your account's models
    Models(Format),
    /// Show the runs, tokens and cost that the history has counted
    Usage(usage::Options),
    /// Set Codex or Claude Code up, to delegate to Cursor and to run on it
    Install(install::Install),
    /// Remove what `install` wrote
    Uninstall(install::Target),
    /// Check the set-up, and say how to fix what is wrong
    Doctor(doctor::Options),
    /// Print a script that completes commands in your shell
    Completions { shell: clap_complete::Shell },
    #[command(name = guard::COMMAND, hide = true)]
    Guard { tag: String },
    #[command(name = process::COMMAND, hide = true)]
    RunJob { job: String, owner: String },
    #[command(name = gateways::COMMAND, hide = true)]
    RunGateway,
    #[command(name = claude::HOOK_COMMAND, hide = true)]
    ClaudeHook,
}

#[derive(Args)]
struct ClientArgs {
    /// The client's own arguments. Our flags go before its name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

#[derive(Args)]
struct Format {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

pub fn main() -> ExitCode {
    supervisor::prepare();
    let Cli { command, flags } = parse(std::env::args_os().collect());
    let command = command.unwrap_or(Command::Serve);
    match command {
        Command::RunGateway => {}
        Command::Serve => log::to_standard_error(LevelFilter::INFO),
        _ => log::to_standard_error(LevelFilter::ERROR),
    }
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command, flags));
    let result = thread.map_err(Into::into).and_then(|thread| thread.join().unwrap_or(Ok(ExitCode::FAILURE)));
    result.unwrap_or_else(|error| {
        note(format_args!("cursor-relay: {error:#}"));
        ExitCode::FAILURE
    })
}

fn parse(mut words: Vec<OsString>) -> Cli {
    // After a launcher's word, clap would still take `--help` and our global flags for itself.
    if let Some(position) = launcher_position(&words) {
        words.insert(position + 1, "--".into());
    }
    let matches = help::with_groups(Cli::command()).get_matches_from(words);
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn launcher_position(words: &[OsString]) -> Option<usize> {
    let mut position = 1;
    loop {
        match words.get(position)?.to_string_lossy().as_ref() {
            "codex" | "claude" => return Some(position),
            flag if flag.starts_with("--") && flag.contains('=') => position += 1,
            // Each of our global flags takes a value.
            flag if flag.starts_with("--") => position += 2,
            _ => return None,
        }
    }
}

fn run(command: Command, flags: Flags) -> Result<ExitCode> {
    // The others run in folders that may be anyone's, or start a gateway that serves every folder.
    let reads_folder_file = matches!(command, Command::Serve | Command::Install(_) | Command::Doctor(_));
    let is_dry_run = matches!(&command, Command::Install(options) if options.is_dry_run());
    let load = if is_dry_run { Settings::peek } else { Settings::load };
    let sources = flags.into_sources(reads_folder_file);
    let settings = || load(&sources);
    let launch = |client, args| Err(launch::become_client(block_on(launch::prepare(settings()?, client, args))?));
    match command {
        Command::Codex(ClientArgs { args }) => return launch(Client::Codex, args),
        Command::Claude(ClientArgs { args }) => return launch(Client::Claude, args),
        Command::Jobs(command) => return block_on(jobs::run(settings()?, command)),
        Command::Agents(format) => delegated::agents(format.json)?,
        Command::Mcp(options) => block_on(delegated::mcp(settings(), &options))?,
        Command::Start => block_on(background::start(&settings()?))?,
        Command::Stop => block_on(background::stop(&Settings::load_for_stopping(&sources)?))?,
        Command::Status(format) => return block_on(background::status(&settings()?, format.json)),
        Command::Open => block_on(background::open(&settings()?))?,
        Command::Serve => block_on(serve::in_foreground(settings()?))?,
        Command::Key { start } => block_on(background::key(&settings()?, start))?,
        Command::Login => block_on(login::login(&Settings::load_without(&sources, &[Setting::CursorKey])?))?,
        Command::Models(format) => block_on(models::models(&settings()?, format.json))?,
        Command::Usage(options) => block_on(usage::usage(settings()?, &options))?,
        Command::Install(options) => block_on(install::install(&settings()?, &options))?,
        Command::Uninstall(target) => install::uninstall(&target)?,
        Command::Doctor(options) => return block_on(doctor::doctor(settings(), &options)),
        Command::Completions { shell } => print_completions(shell),
        Command::Guard { tag } => guard::watch(&tag)?,
        Command::RunJob { job, owner } => block_on(delegated::run_job(&job, &owner))?,
        Command::RunGateway => block_on(serve::in_background(settings()?))?,
        Command::ClaudeHook => Claude::locate()?.run_hook(&json::parse(std::io::read_to_string(std::io::stdin())?)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) {
    // The generator would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Flags::augment_args(clap::Command::new(env!("CARGO_PKG_NAME"))).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
}

impl Flags {
    fn into_sources(self, reads_folder_file: bool) -> Sources {
        let flags = [
            (Setting::Port, self.port),
            (Setting::Backend, self.backend),
            (Setting::Compat, self.compat),
            (Setting::Home, self.home),
        ];
        Sources {
            flags: flags.into_iter().filter_map(|(setting, value)| Some((setting, value?))).collect(),
            environment: Sources::process_environment(),
            env_file: self.env_file,
            folder: std::env::current_dir().ok().filter(|_| reads_folder_file),
        }
    }
}

/// One thread is plenty for waiting on Cursor, and spares every event a hop between threads.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let result = runtime.block_on(work);
    // A read of standard input may still be blocking a thread.
    runtime.shutdown_background();
    result
}

/// Unlike `println!`, this does not panic when the reader has gone.
fn say(line: impl std::fmt::Display) {
    writeln!(std::io::stdout(), "{line}").ok();
}

/// Tells the user something that is not the command's result.
fn note(line: impl std::fmt::Display) {
    writeln!(std::io::stderr(), "{line}").ok();
}
