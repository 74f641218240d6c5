//! `cursor-relay doctor`: the Setup page's checks in a terminal, as a report that is safe to share.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::say;
use crate::config::{Home, Settings};
use crate::relay::Relay;
use crate::setup::checks::{self, Check, Verdict};

#[derive(Args)]
pub struct Options {
    /// Also run a few tiny real turns, which are billed to your plan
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

    match settings {
        Ok(settings) => examine(settings, options.live, &mut add).await,
        Err(error) => add(Check::failed("Settings", format!("{error:#}"), "Correct that setting.")),
    }

    let is_healthy = report.iter().all(|check| check.verdict != Verdict::Fail);
    if options.json {
        say(format_args!("{:#}", json!({"ok": is_healthy, "version": version, "system": system, "checks": report})));
    } else if is_healthy && !options.live {
        say("\nNo run was started. `cursor-relay doctor --live` spends a few tokens to try real ones.");
    } else if options.live {
        say("\nThis report holds no key and no account name, so it is safe to paste into a bug report.");
    }
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(settings: Settings, live: bool, add: &mut impl FnMut(Check)) {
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
        (true, true) => checks::live::all(&settings, add).await,
        (true, false) => add(Check::warning(
            "Live turns",
            "Not tried, since a required check failed.",
            "Fix that, and run this again.",
        )),
        (false, _) => {}
    }
}

/// Paths would give the user's name away.
fn anonymise(check: Check) -> Check {
    let Some(home) = Home::of_user().ok().filter(|home| home.parent().is_some()) else { return check };
    let shorten = |text: String| {
        text.replace(
            &format!("{}{}", home.display(), std::path::MAIN_SEPARATOR),
            &format!("~{}", std::path::MAIN_SEPARATOR),
        )
    };
    Check { detail: shorten(check.detail), fix: check.fix.map(shorten), ..check }
}

fn print(check: &Check) {
    say(format_args!("{:<5} {:<20} {}", check.verdict, check.name, check.detail));
    if let Some(fix) = &check.fix {
        say(format_args!("{:<26} Fix: {fix}", ""));
    }
}
