//! The commands for a gateway in the background: `start`, `stop`, `status`, `open` and `key`.

use std::process::ExitCode;

use anyhow::Result;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{note, say};
use crate::config::Settings;
use crate::setup::gateways::{self, Fit, Outcome, RunningGateway};

pub async fn key(settings: &Settings, starts_gateway: bool) -> Result<()> {
    if starts_gateway {
        gateways::ensure_running(settings, Fit::Usable).await?;
    }
    say(settings.relay_key.expose_secret());
    Ok(())
}

pub async fn start(settings: &Settings) -> Result<()> {
    let (gateway, outcome) = gateways::ensure_running(settings, Fit::Exact).await?;
    say(describe(&gateway, &outcome));
    if let Some(problem) = gateway.status().await?.problem {
        note(format_args!("It cannot answer yet. {problem}"));
    }
    Ok(())
}

pub fn describe(gateway: &RunningGateway, outcome: &Outcome) -> String {
    let address = gateway.record.address();
    match outcome {
        Outcome::Started => format!("Started the gateway at {address}. `cursor-relay stop` ends it."),
        Outcome::Found => format!("The gateway is already running at {address}."),
        Outcome::Replaced(how) => format!("Restarted the gateway at {address}: the earlier one {how}."),
        Outcome::Kept(why) => format!("The gateway at {address} {why}."),
    }
}

pub async fn stop(settings: &Settings) -> Result<()> {
    match RunningGateway::meant_by(settings) {
        Some(gateway) => {
            gateway.stop().await?;
            say(format_args!("Stopped the gateway at {}.", gateway.record.address()));
        }
        None => say(none_runs(settings)),
    }
    Ok(())
}

pub async fn status(settings: &Settings, as_json: bool) -> Result<ExitCode> {
    let Some(gateway) = RunningGateway::meant_by(settings) else {
        let message = none_runs(settings);
        say(if as_json { format!("{:#}", json!({"running": false, "problem": message})) } else { message });
        return Ok(ExitCode::FAILURE);
    };
    let (record, status) = (&gateway.record, gateway.status().await?);
    let log = record.is_background.then(|| settings.home.gateway_log().display().to_string());
    let is_outdated = record.is_older_than_this_program();
    if as_json {
        let report = json!({
            "running": true,
            "url": record.address(),
            "port": record.port,
            "pid": record.pid,
            "version": record.version,
            "outdated": is_outdated,
            "background": record.is_background,
            "backend": status.backend,
            "tools": status.offer.tools_obstacle.is_none(),
            "default_model": status.offer.default_model,
            "busy": status.is_busy,
            "problem": status.problem.map(|problem| problem.message),
            "log": log,
            "trace": record.trace_file,
        });
        say(format_args!("{report:#}"));
        return Ok(ExitCode::SUCCESS);
    }

    let place = if record.is_background { "in the background" } else { "in a terminal" };
    say(format_args!("cursor-relay {} is running at {}, {place}.\n", record.version, record.address()));
    let lines = [
        ("Process", Some(record.pid.to_string())),
        ("Backend", status.backend),
        ("Tools", Some(status.offer.tools_obstacle.map_or("yes".to_owned(), |why| format!("no. {why}")))),
        ("Model", Some(status.offer.default_model)),
        ("Runs", Some(if status.is_busy { "going on" } else { "none" }.to_owned())),
        ("Log", log),
        ("Trace", record.trace_file.clone()),
        ("Problem", status.problem.map(|problem| problem.message)),
        ("Outdated", is_outdated.then(|| "It is older than this program.".to_owned())),
    ];
    for (label, value) in lines {
        value.into_iter().for_each(|value| say(format_args!("  {label:<9}{value}")));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn open(settings: &Settings) -> Result<()> {
    let gateway = match RunningGateway::meant_by(settings) {
        Some(gateway) => gateway,
        None => {
            let (gateway, outcome) = gateways::ensure_running(settings, Fit::Exact).await?;
            note(describe(&gateway, &outcome));
            gateway
        }
    };
    let link = gateway.sign_in_link().await?;
    say(&link);
    match open::that_detached(&link) {
        Ok(()) => note("If no browser opens, open that link yourself. It works once."),
        Err(_) => note("No browser was found, so open that link yourself. It works once."),
    }
    Ok(())
}

fn none_runs(settings: &Settings) -> String {
    let port = settings.port;
    if gateways::is_port_taken(port) {
        format!("No gateway of this home folder is running. Something else listens on port {port}.")
    } else {
        format!("No gateway is running on port {port}.")
    }
}
