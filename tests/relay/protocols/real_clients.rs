//! The real SDKs and pi, at pinned versions and on their default settings.

use tokio::process::Command;

use crate::prelude::*;

/// Returns runs that fail before, during and after their output, in words that some clients take as a reason to retry.
pub fn failing_runs() -> [Value; 3] {
    let (half, fail) = (json!({"say": "Half"}), json!({"fail": "Broken: 503 server error, timed out"}));
    let finished = json!({"update": {"type": "turn-ended", "usage": {"inputTokens": 9, "outputTokens": 1}}});
    [json!([fail]), json!([half, fail]), json!([half, finished, {"sleep": 100}, fail])]
}

fn client(sandbox: &Sandbox, gateway: &Gateway, program: &str, scenario: &str) -> Command {
    let mut command = if program.ends_with(".py") {
        sandbox.python(program)
    } else {
        let mut node = sandbox.command("node");
        node.arg(tool(&format!("tests/programs/{program}")));
        node
    };
    command.args([&gateway.url, RELAY_KEY, scenario]);
    command
}

/// The program's scenario `fail` makes this many requests.
async fn each_failure_costs_one_run(program: &str, requests: usize) {
    let (sandbox, gateway) = on_local().await;
    for (number, steps) in failing_runs().into_iter().enumerate() {
        (0..requests).for_each(|_| sandbox.agent_does(steps.clone()));
        run(&mut client(&sandbox, &gateway, program, "fail")).await.success();
        assert_eq!(sandbox.prompts_sent().len(), (number + 1) * requests);
    }
}

/// Returns the number of upstream runs, for a program whose scenario `work` has two tool loops and asks for JSON.
async fn runs_for_work(program: &str) -> usize {
    let (sandbox, gateway) = on_local().await;
    for _ in 0..2 {
        sandbox.agent_told_does("Oslo?", json!([{"think": "Hmm"}, weather_call(), {"sayOutputs": true}]));
        sandbox.agent_told_does("number", json!([{"say": "{\"n\": 4}"}]));
    }
    run(&mut client(&sandbox, &gateway, program, "work")).await.success();
    let runs = gateway.runs().await;
    assert!(runs.iter().all(|run| !run["continuation"].as_str().unwrap().starts_with("rebuilt")), "{runs:#?}");
    sandbox.prompts_sent().len()
}

fn weather_call() -> Value {
    json!({"calls": [{"name": "weather", "args": {"city": "Oslo"}}]})
}

async fn with_pi() -> (Sandbox, Gateway) {
    let (sandbox, gateway) = on_local().await;
    let provider = json!({
        "baseUrl": format!("{}/v1", gateway.url),
        "api": "openai-completions",
        "apiKey": RELAY_KEY,
        "models": [{"id": "grok-4.6", "reasoning": true, "input": ["text", "image"], "contextWindow": 176_000}],
    });
    sandbox.write("home/.pi/agent/models.json", json!({"providers": {"cursor": provider}}).to_string());
    (sandbox, gateway)
}

async fn pi(sandbox: &Sandbox, args: &[&str]) -> crate::support::sandbox::Ran {
    let mut command = sandbox.host("pi", &[&["--model", "cursor/grok-4.6", "--print"], args].concat());
    run(command.env("PI_OFFLINE", "1").env("PI_TELEMETRY", "0").current_dir(sandbox.path("project"))).await
}

#[tokio::test]
async fn cursors_own_sdk_reads_the_mock() {
    let sandbox = Sandbox::new().await.without("CURSOR_SDK_BRIDGE_BIN");
    let read =
        async || run(&mut sandbox.python("read_mock_with_cursor_sdk.py")).await.success().parse::<Value>().unwrap();
    let whole = json!({"streamed": "Hi there", "deltas": "Hi there", "status": "finished"});
    assert_eq!(read().await, whole);
    assert_eq!(sandbox.cloud.count(Route::GetRun), 0, "the SDK had to fall back on the run");

    sandbox.cloud.fail(Route::Stream, [Fault::CutAt(600)]);
    sandbox.cloud.fail(Route::GetRun, [Fault::Reply(200, json!({"status": "RUNNING"}).to_string(), "")]);
    assert_eq!(read().await, whole);
    assert!(sandbox.cloud.account().calls.iter().any(|(_, headers)| headers.contains_key("last-event-id")));
    sandbox.cloud.play(Play::saying(&["Half"]).ending("CANCELLED"));
    assert_eq!(read().await["status"], "cancelled");
}

#[tokio::test]
async fn the_strict_openai_sdk_and_open_responses_accept_text() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.account().improvise = |prompt| match prompt {
        _ if prompt.contains("break") => Play::saying(&["Half"]).ending("ERROR"),
        _ if prompt.contains("number") => Play::saying(&["{\"n\":", " 4}"]),
        _ => Play::new([Step::Think("Hmm"), Step::Say("Hel".into()), Step::Say("lo".into())]),
    };
    run(sandbox.python("openai_client.py").args([&format!("{}/v1", gateway.url), RELAY_KEY, "text"])).await.success();
    let repeats = sandbox
        .cloud
        .account()
        .agents
        .values()
        .filter(|agent| agent.request.to_string().contains("break once"))
        .count();
    assert_eq!(repeats, 1, "the SDK repeated a billed run");
}

#[tokio::test]
async fn the_strict_openai_sdk_and_open_responses_accept_tool_calls() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"calls": [{"name": "weather", "args": {"city": "Oslo"}}]}, {"sayOutputs": true}]));
    run(sandbox.python("openai_client.py").args([&format!("{}/v1", gateway.url), RELAY_KEY, "tools"])).await.success();
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

#[tokio::test]
async fn the_strict_openai_sdk_accepts_chat_completions() {
    assert_eq!(runs_for_work("chat_client.py").await, 3);
}

#[tokio::test]
async fn the_strict_anthropic_sdk_accepts_messages() {
    assert_eq!(runs_for_work("anthropic_client.py").await, 3);
}

#[tokio::test]
async fn the_ai_sdk_finishes_a_tool_loop_continues_and_gets_typed_output() {
    assert_eq!(runs_for_work("ai_sdk_client.js").await, 6);
}

#[tokio::test]
async fn pydantic_ai_finishes_a_tool_loop_with_typed_output_in_one_run() {
    let (sandbox, gateway) = on_local().await;
    for _ in 0..3 {
        sandbox.agent_does(json!([weather_call(), {"calls": [{"name": "final_result", "args": {"n": 18}}]}]));
    }
    run(&mut client(&sandbox, &gateway, "pydantic_ai_client.py", "work")).await.success();
    assert_eq!(sandbox.prompts_sent().len(), 3);
    assert_contains(&sandbox.sdk_saw("result")[0], "18C in Oslo");
}

#[tokio::test]
async fn a_failure_costs_the_openai_sdk_one_run() {
    each_failure_costs_one_run("chat_client.py", 2).await;
}

#[tokio::test]
async fn a_failure_costs_the_anthropic_sdk_one_run() {
    each_failure_costs_one_run("anthropic_client.py", 2).await;
}

#[tokio::test]
async fn a_failure_costs_pydantic_ai_one_run() {
    each_failure_costs_one_run("pydantic_ai_client.py", 3).await;
}

#[tokio::test]
async fn a_failure_costs_the_ai_sdk_one_run() {
    each_failure_costs_one_run("ai_sdk_client.js", 4).await;
}

#[tokio::test]
async fn pi_reads_edits_and_runs_a_command_in_one_upstream_run_and_continues() {
    let (sandbox, gateway) = with_pi().await;
    sandbox.write("project/note.txt", "old words\n");
    let edit = json!({"path": "note.txt", "edits": [{"oldText": "old", "newText": "new"}]});
    sandbox.agent_does(json!([
        {"think": "First look."}, {"say": "Reading."},
        {"calls": [{"name": "read", "args": {"path": "note.txt"}}]},
        {"calls": [{"name": "edit", "args": edit}]},
        {"calls": [{"name": "bash", "args": {"command": "cat note.txt"}}]},
        {"sayOutputs": true},
    ]));
    assert_contains(pi(&sandbox, &["Update the note"]).await.success(), "new words");
    assert_contains(pi(&sandbox, &["-c", "Thanks"]).await.success(), "OK");

    let runs = gateway.runs().await;
    let continuations: Vec<_> = runs.iter().map(|run| run["continuation"].as_str().unwrap()).collect();
    assert_eq!(continuations, ["continued", "resumed", "resumed", "resumed", "new"]);
    assert_eq!((&runs[0]["client"], &runs[0]["project"]), (&json!("pi"), &json!(sandbox.path("project"))));
}

#[tokio::test]
async fn a_failure_costs_pi_one_run() {
    let (sandbox, _gateway) = with_pi().await;
    for (number, steps) in failing_runs().into_iter().enumerate() {
        sandbox.agent_does(steps);
        let own_prompt: &[&str] = if number == 1 { &["--system-prompt", "Be terse."] } else { &[] };
        assert_contains(pi(&sandbox, &[own_prompt, &["Go"]].concat()).await.failure(), "Broken");
        assert_eq!(sandbox.prompts_sent().len(), number + 1);
    }
}

#[tokio::test]
async fn pi_compacts_when_cursor_says_that_the_conversation_is_too_long() {
    let (sandbox, _gateway) = with_pi().await;
    pi(&sandbox, &["Talk"]).await.success();
    sandbox.agent_does(json!([{"fail": "Your conversation is too long."}]));
    pi(&sandbox, &["-c", "More"]).await;
    assert_contains(&sandbox.prompts_sent()[2], "summar");
}
