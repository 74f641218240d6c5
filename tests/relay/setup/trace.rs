//! The trace for a bug report: what it holds, and what it never does.

use crate::prelude::*;

const WORDS: &str = "confidential words";

fn traced(sandbox: Sandbox) -> Sandbox {
    sandbox.with("CURSOR_RELAY_TRACE", "~/trace.jsonl")
}

/// Checks that each line is JSON, that these backends are in it, and that it holds no key.
#[track_caller]
fn read_trace(sandbox: &Sandbox, file: &str, backends: &[&str]) -> String {
    let trace = sandbox.read(file);
    let entries: Vec<Value> = trace.lines().map(|line| line.parse().unwrap()).collect();
    for backend in backends {
        assert!(entries.iter().any(|entry| entry["backend"] == *backend), "no {backend} in:\n{trace}");
    }
    assert_lacks(&trace, "secret_0123456789");
    trace
}

/// The prompt and the answer both hold the words and the keys.
async fn ask_on(backend: &str, sandbox: Sandbox) -> String {
    let text = format!("{WORDS} {CURSOR_KEY} {RELAY_KEY}");
    let (sandbox, gateway) = serving(traced(sandbox.with_scripted_bridge().with("CURSOR_BACKEND", backend))).await;
    sandbox.cloud.play(Play::saying(&[&text]));
    sandbox.agent_does(json!([{"say": text}]));
    assert_contains(gateway.ask(&text).await.text(), WORDS);
    read_trace(&sandbox, "home/trace.jsonl", &[backend])
}

#[tokio::test]
async fn it_holds_no_text_by_default() {
    for backend in ["cloud", "local"] {
        assert_lacks(ask_on(backend, Sandbox::new().await).await, "confidential");
    }
}

#[tokio::test]
async fn on_request_it_holds_text_but_still_no_key() {
    for backend in ["cloud", "local"] {
        assert_contains(ask_on(backend, Sandbox::new().await.with("CURSOR_RELAY_TRACE_TEXT", "on")).await, WORDS);
    }
}

#[tokio::test]
async fn a_jobs_own_process_writes_to_it_too() {
    let sandbox = traced(Sandbox::new().await.with_scripted_bridge());
    sandbox.agent_does(json!([{"edit": "confidential.txt", "text": WORDS}, {"say": WORDS}]));
    sandbox.in_project(&["run", WORDS]).await.success();
    assert_lacks(read_trace(&sandbox, "home/trace.jsonl", &["local"]), "confidential");
}

#[tokio::test]
async fn doctor_saves_one_of_all_three_backends_that_is_safe_to_share() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with_scripted_cli();
    sandbox.cli_has_quirks(json!({"usualSteps": [{"say": WORDS}]}));
    sandbox.write("home/.cursor-relay/doctor-trace.jsonl", "from an earlier run\n");
    let report: Value = sandbox.relay(&["doctor", "--live", "--json"]).await.stdout.parse().unwrap();
    assert_eq!(report["trace"], "~/.cursor-relay/doctor-trace.jsonl");

    let trace = read_trace(&sandbox, "home/.cursor-relay/doctor-trace.jsonl", &["cloud", "local", "acp"]);
    for private in ["confidential", "user@example.com", sandbox.path("").to_str().unwrap()] {
        assert_lacks(&trace, private);
    }
}

#[tokio::test]
async fn a_value_that_is_no_path_is_refused_with_an_example() {
    let sandbox = Sandbox::new().await.with("CURSOR_RELAY_TRACE", "on");
    assert_contains(sandbox.relay(&["start"]).await.failure(), "~/trace.jsonl");
}

#[tokio::test]
async fn status_and_doctor_say_that_the_gateway_writes_one() {
    let sandbox = traced(Sandbox::new().await.with("CURSOR_RELAY_PORT", 0));
    sandbox.relay(&["start"]).await.success();
    let sandbox = sandbox.without("CURSOR_RELAY_TRACE");
    for command in ["status", "doctor"] {
        assert_contains(sandbox.relay(&[command]).await.success(), "trace.jsonl");
    }
}
