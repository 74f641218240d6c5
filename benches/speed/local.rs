//! The `local` backend through the real bridge: text, tool loops and continuation.

use serde_json::{Value, json};

use crate::measure::{median, millis, prose, row, table, timed, wall_clock};
use crate::support::chat::{Chat, calling, calls};
use crate::support::gateway::Gateway;
use crate::support::process::Process;
use crate::support::sandbox::Sandbox;

pub async fn run() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with("RESPONSES_COMPAT", "tools");
    let gateway = sandbox.serve().await;
    gateway.ask("Start the bridge").await.ok();

    table(&["Text on a new agent", "Our CPU", "Time, the bridge's included"]);
    for count in [200, 2000] {
        let (cpu_before, mut times) = (Process::of(&gateway.process).cpu(), Vec::new());
        for seed in 0..30 {
            sandbox.agent_does(vec![json!({"say": "token "}); count].into());
            times.push(timed(gateway.create(json!({"input": prose(1000, seed), "stream": true}))).await.0);
        }
        row(
            &format!("{count} deltas"),
            &[millis(Process::of(&gateway.process).cpu() - cpu_before) / 30.0, median(times)],
        );
    }

    table(&["Tool loop of 50 steps", "Last call to `response.completed`", "Posted output to answered callback"]);
    for (label, bytes) in [("42 KB history", 42_000), ("420 KB history", 420_000)] {
        row(label, &tool_loop(&sandbox, &gateway, bytes).await);
    }

    sandbox.agent_does(json!([{"calls": [{"name": "a"}, {"name": "b"}, {"name": "c"}], "gap": 1200}]));
    let batch = calls(&Chat::new("Slow calls").send(&gateway).await).len();
    let closed_after = wall_clock() - last_time(&sandbox, "call");
    println!("\nOf 3 calls made 1.2 s apart, {batch} came in one batch, {closed_after:.1} ms after the last.");

    let (sent, resent) = conversation(&sandbox, &gateway).await;
    println!(
        "Over 50 turns Cursor was sent {sent} bytes, {:.1}% of the {resent} that resending would cost.",
        100.0 * sent as f64 / resent as f64
    );
    let ours = Process::of(&gateway.process);
    let bridge: f64 = ours.descendants().iter().map(|process| process.megabytes("VmRSS")).sum();
    println!("Memory afterwards: ours {:.0} MB; the bridge with its guard {bridge:.0} MB.", ours.megabytes("VmRSS"));
}

fn last_time(sandbox: &Sandbox, kind: &str) -> f64 {
    sandbox.sdk_saw(kind).last().unwrap()["at"].as_f64().unwrap()
}

/// Both figures are taken inside the bridge's SDK, so they include the bridge's own hop.
async fn tool_loop(sandbox: &Sandbox, gateway: &Gateway, history_bytes: usize) -> [f64; 2] {
    sandbox.write("sdk/log", "");
    sandbox.agent_does(vec![calling("ab"); 50].into());
    let mut chat = Chat::new(&prose(history_bytes, 1));
    let (mut posted, mut completed) = (Vec::new(), Vec::new());
    for _ in 0..=50 {
        let request = gateway.post(&chat.body);
        posted.push(wall_clock());
        let reply = crate::support::gateway::send(request).await;
        completed.push(wall_clock());
        reply.output().into_iter().for_each(|item| chat.push(item));
        chat.add_outputs(&reply);
    }
    let each_step = |kind, which: usize| {
        sandbox.sdk_saw(kind).chunks(2).map(|pair: &[Value]| pair[which]["at"].as_f64().unwrap()).collect::<Vec<_>>()
    };
    let between = |from: &[f64], to: &[f64]| median(from.iter().zip(to).map(|(from, to)| to - from).collect());
    [between(&each_step("call", 1), &completed), between(&posted[1..], &each_step("result", 0))]
}

async fn conversation(sandbox: &Sandbox, gateway: &Gateway) -> (usize, usize) {
    sandbox.write("sdk/log", "");
    let mut chat = Chat::new(&prose(1000, 0));
    let mut resent = 0;
    for turn in 1..=50 {
        sandbox.agent_does(json!([{"say": prose(1000, turn + 100)}]));
        // The text alone: a message of 1 KB from each side for every turn so far.
        resent += (2 * turn - 1) * 1000;
        chat.send(gateway).await;
        chat.push(json!({"role": "user", "content": prose(1000, turn)}));
    }
    (sandbox.prompts_sent().iter().map(String::len).sum(), resent)
}
