//! `cursor-relay doctor`: the Setup page's checks in a terminal, as a report that is safe to share.

use std::path::MAIN_SEPARATOR;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::say;
use crate::config::{Home, Setting, Settings};
use crate::relay::Relay;
use crate::setup::checks::{self, Check, Verdict};
use crate::util::files;

#[derive(Args)]
pub struct Options {
    /// Also run a few tiny real turns, which are billed to your plan, and save a trace of them
    #[arg(long)]
    live: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn doctor(settings: Result<Settings>, options: &Options) -> Result<ExitCode> {
    let mut report = Vec::new();
    let mut add = |check: Check| {
        let check = anonymise(check);
        if !options.json {
            print(&check);
        }
        report.push(check);
    };
    let (version, system) = (env!("CARGO_PKG_VERSION"), format!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    if !options.json {
        say(format_args!("cursor-relay {version} on {system}\n"));
    }

    let mut trace = None;
    match settings {
        Ok(settings) if options.live => {
            let traced = with_trace(&settings)?;
            trace = traced.trace_file.as_ref().map(|file| without_user_name(file.display().to_string()));
            examine(settings, Some(&traced), &mut add).await;
        }
        Ok(settings) => examine(settings, None, &mut add).await,
        Err(error) => add(Check::failed("Settings", format!("{error:#}"), "Correct that setting.")),
    }

    let is_healthy = report.iter().all(|check| check.verdict != Verdict::Fail);
    if options.json {
        let all = json!({"ok": is_healthy, "version": version, "system": system, "checks": report, "trace": trace});
        say(format_args!("{all:#}"));
    } else if is_healthy && !options.live {
        say("\nNo run was started. `cursor-relay doctor --live` spends a few tokens to try real ones.");
    } else if options.live {
        say("\nThis report holds no key and no account name, so it is safe to paste into a bug report.");
        trace.into_iter().for_each(|file| say(format_args!("What passed between us and Cursor is in {file}")));
    }
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Starts a trace, and returns settings that make the jobs' own processes write to it too.
fn with_trace(settings: &Settings) -> Result<Settings> {
    let mut sources = settings.sources.clone();
    if settings.trace_file.is_none() {
        let file = settings.home.doctor_trace();
        files::unless_missing(std::fs::remove_file(&file))?;
        sources.flags.insert(Setting::Trace, file.display().to_string());
    }
    let traced = Settings::load(&sources)?;
    traced.start_trace()?;
    Ok(traced)
}

/// `live` has the settings for real turns, if those are wanted.
async fn examine(settings: Settings, live: Option<&Settings>, add: &mut impl FnMut(Check)) {
    let relay = match Relay::start(settings.clone()).await {
        Ok(relay) => relay,
        Err(error) => {
            return add(Check::failed("Database", format!("{error:#}"), "The other checks need it: mend that first."));
        }
    };
    let checks = checks::set_up(&relay, settings.port).await;
    relay.stop(Duration::ZERO).await;
    let is_worth_trying = checks.iter().all(|check| check.verdict != Verdict::Fail);
    checks.into_iter().for_each(&mut *add);
    match (live, is_worth_trying) {
        (Some(settings), true) => checks::live::all(settings, add).await,
        (Some(_), false) => add(Check::warning(
            "Live turns",
            "Not tried, since a required check failed.",
            "Fix that, and run this again.",
        )),
        (None, _) => {}
    }
}

fn anonymise(check: Check) -> Check {
    Check { detail: without_user_name(check.detail), fix: check.fix.map(without_user_name), ..check }
}

/// Paths would give the user's name away.
fn without_user_name(text: String) -> String {
    let Some(home) = Home::of_user().ok().filter(|home| home.parent().is_some()) else { return text };
    text.replace(&format!("{}{MAIN_SEPARATOR}", home.display()), &format!("~{MAIN_SEPARATOR}"))
}

fn print(check: &Check) {
    say(format_args!("{:<5} {:<20} {}", check.verdict, check.name, check.detail));
    if let Some(fix) = &check.fix {
        say(format_args!("{:<26} Fix: {fix}", ""));
    }
}
