//! Large requests: their own cost, and what they do to the streams beside them.

use std::time::{Duration, Instant};

use base64::Engine;
use reqwest::Method;
use serde_json::{Value, json};

use crate::measure::{median, median_time, millis, prose, row, table};
use crate::support::chat::{Chat, calling, user};
use crate::support::gateway::{Gateway, send};
use crate::support::process::Process;
use crate::support::protocol::Protocol;
use crate::support::sandbox::Sandbox;

const STEPS: usize = 7;

pub async fn run() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let gateway = sandbox.serve().await;
    gateway.ask("Start the bridge").await.ok();

    table(&["One step of a tool loop", "Our CPU", "A bare parse", "Longest stall of another request"]);
    for protocol in Protocol::ALL {
        let text = (0..500).map(|seed| user(&prose(4000, seed))).collect();
        row(&format!("{protocol:?}, 2 MB of text"), &step(&sandbox, &gateway, protocol, text).await);
        let screenshots = (0..60).map(|seed| protocol.attachment("image/png", &screenshot(seed))).collect();
        row(&format!("{protocol:?}, 60 MB of screenshots"), &step(&sandbox, &gateway, protocol, screenshots).await);
    }

    table(&["Input items", "Our CPU", "The same, stored"]);
    for count in [10_000, 100_000] {
        row(
            &count.to_string(),
            &[items(&sandbox, &gateway, count, false).await, items(&sandbox, &gateway, count, true).await],
        );
    }
}

/// It is 1 MB in base64.
fn screenshot(seed: usize) -> String {
    base64::engine::general_purpose::STANDARD.encode(prose(750_000, seed))
}

async fn step(sandbox: &Sandbox, gateway: &Gateway, protocol: Protocol, earlier: Vec<Value>) -> [f64; 3] {
    sandbox.agent_does(vec![calling("a"); STEPS + 1].into());
    let mut chat = Chat::speaking(protocol, "Go on");
    chat.history().splice(0..0, earlier);
    let mut reply = chat.send(gateway).await;
    let (mut cpu, mut stalls, mut body) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..STEPS {
        chat.add_outputs(&reply);
        body = serde_json::to_vec(&chat.body).unwrap();
        let request = gateway.request(Method::POST, protocol.path()).body(body.clone());
        let before = Process::of(&gateway.process).cpu();
        let stall = std::cell::Cell::new(0.0);
        reply = tokio::select! {
            reply = send(request) => reply,
            () = watch_stalls(gateway, &stall) => unreachable!(),
        };
        cpu.push(millis(Process::of(&gateway.process).cpu() - before));
        stalls.push(stall.get());
        chat.history().extend(reply.turn().items);
    }
    let parse = median_time(STEPS, async |_| drop(serde_json::from_slice::<Value>(&body).unwrap())).await;
    [median(cpu), parse, median(stalls)]
}

/// Keeps asking for the gateway's health, and notes the longest wait.
async fn watch_stalls(gateway: &Gateway, longest: &std::cell::Cell<f64>) {
    loop {
        let began = Instant::now();
        gateway.get("/healthz").await;
        longest.set(longest.get().max(millis(began.elapsed())));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn items(sandbox: &Sandbox, gateway: &Gateway, count: usize, store: bool) -> f64 {
    let input: Value = (0..count).map(|number| user(&format!("{count} {number}"))).collect();
    let request = gateway.post(&json!({"input": input, "store": store}));
    let before = Process::of(&gateway.process).cpu();
    send(request).await.ok();
    sandbox.write("sdk/log", "");
    millis(Process::of(&gateway.process).cpu() - before)
}
