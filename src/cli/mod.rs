//! The command line.

mod delegated;
mod doctor;
mod install;
mod job_output;
mod jobs;
mod serve;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use secrecy::ExposeSecret;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Setting, Settings, Sources};
use crate::jobs::process;
use crate::supervisor::{self, guard};

/// Room for the deepest JSON Schema that we accept. Windows gives the main thread only 1 MB.
const STACK_BYTES: usize = 128 * 1024 * 1024;

/// Use your own Cursor plan from Codex, Claude Code, curl or an OpenAI SDK. Unofficial.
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
    /// Run the gateway and its dashboard (the default)
    Serve,
    /// Print the key that clients use for this gateway
    Key,
    /// Set a client up to use cursor-relay
    Install(install::Install),
    /// Remove what `install` wrote
    Uninstall(install::Target),
    /// Check the set-up, and say how to fix what is wrong
    Doctor(doctor::Options),
    /// Run the MCP server on standard input and output, for Codex or Claude Code to start
    Mcp(delegated::Mcp),
    /// List the subagent definitions that apply in this folder
    Agents {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Jobs(jobs::Command),
    #[command(name = guard::COMMAND, hide = true)]
    Guard { tag: String },
    #[command(name = process::COMMAND, hide = true)]
    RunJob { job: String, owner: String },
}

pub fn main() -> ExitCode {
    supervisor::this_program().ok();
    let Cli { command, flags } = Cli::parse();
    let command = command.unwrap_or(Command::Serve);
    start_logging(if matches!(command, Command::Serve) { LevelFilter::INFO } else { LevelFilter::ERROR });
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command, flags));
    let result = thread.map_err(Into::into).and_then(|thread| thread.join().unwrap_or(Ok(ExitCode::FAILURE)));
    result.unwrap_or_else(|error| {
        writeln!(std::io::stderr(), "cursor-relay: {error:#}").ok();
        ExitCode::FAILURE
    })
}

fn run(command: Command, flags: Flags) -> Result<ExitCode> {
    // The others are started by clients, in folders that may be anyone's.
    let reads_folder_file = matches!(command, Command::Serve | Command::Install(_) | Command::Doctor(_));
    let is_dry_run = matches!(&command, Command::Install(options) if options.is_dry_run());
    let load = if is_dry_run { Settings::peek } else { Settings::load };
    let settings = || load(&flags.into_sources(reads_folder_file));
    match command {
        Command::Guard { tag } => guard::watch(&tag)?,
        Command::RunJob { job, owner } => block_on(delegated::run_job(&job, &owner))?,
        Command::Key => say(settings()?.relay_key.expose_secret()),
        Command::Serve => block_on(serve::serve(settings()?))?,
        Command::Install(options) => block_on(install::install(&settings()?, &options))?,
        Command::Uninstall(target) => install::uninstall(&target)?,
        Command::Mcp(options) => block_on(delegated::mcp(settings(), &options))?,
        Command::Agents { json } => delegated::agents(json)?,
        Command::Jobs(command) => return block_on(jobs::run(settings()?, command)),
        Command::Doctor(options) => return block_on(doctor::doctor(settings(), &options)),
    }
    Ok(ExitCode::SUCCESS)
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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A read of standard input may still be blocking a thread.
    runtime.shutdown_background();
    result
}

/// Only our own events: a library's could quote a header or a prompt.
fn start_logging(level: LevelFilter) {
    let output = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let output = output.with_ansi(std::io::stderr().is_terminal()).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(output)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
}

/// Unlike `println!`, this does not panic when the reader has gone.
fn say(line: impl std::fmt::Display) {
    writeln!(std::io::stdout(), "{line}").ok();
}
