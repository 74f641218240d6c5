//! The commands, from start to exit, with the real bridge installed.

use crate::measure::{median_time, prose, side_by_side};
use crate::support::sandbox::Sandbox;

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
    let mut results = Vec::new();
    for command in ["key", "agents", "install codex", "uninstall codex", "install claude", "uninstall claude", "doctor"]
    {
        let args: Vec<_> = command.split(' ').collect();
        results
            .push((format!("`{command}`"), median_time(5, async |_| drop(sandbox.relay(&args).await.success())).await));
    }
    results
}
