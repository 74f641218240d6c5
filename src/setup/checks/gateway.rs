//! The check of the gateway that clients would reach now, which may be another process with other settings.

use super::check::Check;
use super::clients::command;
use crate::setup::clients::{Client, Profile, ProfileState};
use crate::setup::gateways::{self, RunningGateway};
use crate::util::text;

const NAME: &str = "Gateway";

pub async fn check(profile: &Profile<'_>) -> Check {
    let (settings, port) = (profile.settings, profile.port);
    let start = command(profile, &["start"]);
    let Some(gateway) = RunningGateway::on_port(&settings.home, port) else {
        if gateways::is_port_taken(port) {
            let detail = format!("Something other than this home folder's gateway listens on port {port}.");
            let fix = "Stop that program, or set CURSOR_RELAY_PORT and install again.";
            // A client on its profile would send its prompts to that program.
            let verdict = if is_any_installed(profile) { Check::failed } else { Check::warning };
            return verdict(NAME, detail, fix);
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
    let trace = record.trace_file.as_ref().map(|file| format!(" It writes a trace to {file}")).unwrap_or_default();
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
        return Check::passed(NAME, format!("It runs at {}, on the backend `{backend}`.{trace}", record.address()));
    };
    Check::warning(NAME, trouble + &trace, restart)
}

fn is_any_installed(profile: &Profile) -> bool {
    let has_it = |client: Client| client.profile_state(profile).is_ok_and(|state| state != ProfileState::Missing);
    has_it(Client::Codex) || has_it(Client::Claude)
}
