//! The three protocols beside each other, and Messages beside `claude-code-router`, on the same deltas from one mock.

use std::process::Stdio;

use serde_json::json;

use crate::gateway::{BURST, Contender, LONG_PROMPT, ROUNDS, cpu_and_time};
use crate::measure::{median, row, table};
use crate::support::process::Process;
use crate::support::protocol::Protocol;
use crate::support::sandbox::{Sandbox, free_port, tool};
use crate::support::{CURSOR_KEY, eventually};

pub async fn run() {
    let sandbox = Sandbox::new().await;
    let ours = sandbox.serve().await;
    let (port, upstream) = (free_port(), format!("{}/v1/chat/completions", sandbox.cloud.url));
    let provider = json!({"name": "mock", "api_base_url": upstream, "api_key": CURSOR_KEY, "models": ["grok-4.6"]});
    let config = json!({"PORT": port, "LOG": false, "Providers": [provider], "Router": {"default": "mock,grok-4.6"}});
    sandbox.write("home/.claude-code-router/config.json", config.to_string());
    let mut peer = sandbox.command("node");
    peer.arg(tool("benches/node_modules/.bin/ccr")).arg("start");
    let peer = peer.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let peer_url = format!("http://127.0.0.1:{port}");
    eventually("the peer", async || ours.http.get(&peer_url).send().await.is_ok()).await;

    let our = |protocol| Contender { url: &ours.url, process: Process::of(&ours.process), protocol };
    let theirs = Contender { url: &peer_url, process: Process::of(&peer), protocol: Protocol::Messages };
    let contenders = [our(Protocol::Responses), our(Protocol::Chat), our(Protocol::Messages), theirs];
    table(&["Work", "Responses", "Chat Completions", "Messages", "The peer's Messages"]);
    for work in [BURST, LONG_PROMPT] {
        let (mut cpu, mut time): ([Vec<f64>; 4], [Vec<f64>; 4]) = Default::default();
        for _ in 0..ROUNDS {
            for (column, contender) in contenders.iter().enumerate() {
                let figures = cpu_and_time(&sandbox, &ours.http, contender, &work).await;
                cpu[column].push(figures.0);
                time[column].push(figures.1);
            }
        }
        row(&format!("{}: CPU", work.label), &cpu.map(median));
        row(&format!("{}: time", work.label), &time.map(median));
    }
}
