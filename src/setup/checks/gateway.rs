//! The check of the gateway that clients would reach now, which may be another process with other settings.

use super::check::Check;
use super::clients::command;
use crate::setup::clients::Profile;
use crate::setup::gateways::{self, RunningGateway};
use crate::util::text;

const NAME: &str = "Gateway";

pub async fn check(profile: &Profile<'_>) -> Check {
    let (settings, port) = (profile.settings, profile.port);
    let start = command(profile, &["start"]);
    let Some(gateway) = RunningGateway::on_port(&settings.home, port) else {
        if gateways::is_port_taken(port) {
            let detail = format!("Something other than this home folder's gateway listens on port {port}.");
            return Check::warning(NAME, detail, "Stop that program, or set CURSOR_RELAY_PORT and install again.");
        }
        let fix = format!("Run `{start}`. Codex and Claude Code start it by themselves, on a current profile.");
        return Check::warning(NAME, format!("It is not running on port {port}."), fix);
    };
    let restart = format!("Run `{}`, and then `{start}`.", command(profile, &["stop"]));
    let status = match gateway.status().await {
        Ok(status) => status,
        Err(error) => return Check::warning(NAME, format!("{error:#}"), restart),
    };

    let record = &gateway.record;
    let differences = record.differences(settings);
    let trouble = if record.reaches_cursor != settings.backend.reaches_cursor() {
        format!("It runs on the backend `{}`.", status.backend.unwrap_or_default())
    } else if !differences.is_empty() {
        format!("It runs with another {}.", text::join(differences, ", "))
    } else if let Some(problem) = status.problem {
        format!("It runs, but cannot answer. {}", problem.cause())
    } else if let (Some(obstacle), None) = (status.offer.tools_obstacle, &profile.offer.tools_obstacle) {
        format!("It runs without the bridge, so it has no tool calls. {obstacle}")
    } else if record.is_older_than_this_program() {
        "It is older than this program.".to_owned()
    } else {
        let backend = status.backend.unwrap_or_default();
        return Check::passed(NAME, format!("It runs at {}, on the backend `{backend}`.", record.address()));
    };
    Check::warning(NAME, trouble, restart)
}
