//! The checks of Cursor's SDK Bridge: that it starts, that its sandbox works, and that it can reach Cursor.

use super::check::Check;
use crate::config::{BackendChoice, Settings};
use crate::cursor::local;

const BRIDGE: &str = "SDK Bridge";
const SANDBOX: &str = "Worker sandbox";
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy"];

/// A bridge is started for this alone, each time, so that the verdict is about what is installed now.
pub async fn with_sandbox(settings: &Settings) -> [Check; 2] {
    let probed = local::probe(settings).await;
    let found =
        probed.clone().map(|_| "It starts, and knows tool restrictions. Tool calls and the worker use it.".to_owned());
    let bridge = match settings.backend {
        BackendChoice::Local => Check::required(BRIDGE, found),
        _ => Check::optional(BRIDGE, found),
    };
    let sandbox = match probed {
        _ if !settings.sandbox => Check::warning(
            SANDBOX,
            "It is switched off: a job's commands run unconfined.",
            "Remove CURSOR_RELAY_SANDBOX=off where Cursor's sandbox works.",
        ),
        Ok(probe) => Check::optional(SANDBOX, probe.sandbox.map(|()| "Cursor's sandbox works here.".to_owned())),
        Err(_) => Check::warning(SANDBOX, "It cannot be checked without the bridge.", "Fix the SDK Bridge."),
    };
    [bridge, sandbox]
}

/// The variable's value is left out, as it can hold a password.
pub fn proxy(settings: &Settings) -> Option<Check> {
    let variable = PROXY_VARIABLES.into_iter().find(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()))?;
    settings.backend.may_use_bridge().then(|| {
        Check::warning(
            "Proxy",
            format!("{variable} is set, but Cursor's SDK Bridge ignores it and connects directly."),
            "If only the proxy reaches Cursor, set CURSOR_BACKEND=cloud. That has no tool calls and no local jobs.",
        )
    })
}
