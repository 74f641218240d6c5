//! The commands, from start to exit, with the real bridge installed and a gateway running.

use crate::measure::{median_time, prose, side_by_side};
use crate::support::sandbox::{Sandbox, free_port};

const COMMANDS: [&str; 12] = [
    "key",
    "key --start",
    "codex",
    "claude",
    "status",
    "usage",
    "agents",
    "install codex",
    "uninstall codex",
    "install claude",
    "uninstall claude",
    "doctor",
];

pub async fn run() {
    side_by_side(&["Time", "20 subagents and servers", "200"], &[among(20).await, among(200).await]);
}

async fn among(entries: usize) -> Vec<(String, f64)> {
    let sandbox = Sandbox::new().await.with_real_bridge().with_scripted_cli();
    let servers: String = (0..entries).map(|number| format!("[mcp_servers.s{number}]\ncommand = \"true\"\n")).collect();
    sandbox.write("home/.codex/config.toml", servers);
    for number in 0..entries {
        sandbox.write(
            &format!("cwd/.claude/agents/a{number}.md"),
            format!("---\ndescription: d\n---\n{}", prose(4000, number)),
        );
    }
    // The clients exit at once, so what is timed is all ours.
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    for client in ["bin/codex", "bin/claude"] {
        sandbox.script(client, "");
    }
    let sandbox = sandbox.with_first_on_path("bin").with("CURSOR_RELAY_PORT", free_port());
    sandbox.relay(&["start"]).await.success();

    let mut results = Vec::new();
    for command in COMMANDS {
        let args: Vec<_> = command.split(' ').collect();
        results
            .push((format!("`{command}`"), median_time(5, async |_| drop(sandbox.relay(&args).await.success())).await));
    }
    results
}
