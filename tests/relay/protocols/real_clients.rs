//! The real Codex CLI, OpenAI's SDK and Cursor's SDK, at pinned versions.

use crate::prelude::*;

/// Codex's last message, after checking that it ran without a warning.
pub async fn codex(sandbox: &Sandbox, args: &[&str]) -> String {
    let ran = run(&mut sandbox.codex(args)).await;
    let complaints: Vec<_> = ran.stderr.lines().filter(|line| !line.starts_with("Reading additional input")).collect();
    assert_eq!(complaints, [""; 0], "{}", ran.stdout);
    let events: Vec<Value> = ran.success().lines().map(|line| line.parse().unwrap()).collect();
    assert!(events.iter().all(|event| event["type"] != "error" && event["item"]["type"] != "error"), "{events:#?}");
    events.iter().rfind(|event| event["item"]["type"] == "agent_message").unwrap()["item"]["text"]
        .as_str()
        .unwrap()
        .into()
}

async fn with_profile(sandbox: Sandbox) -> (Sandbox, Gateway) {
    let gateway = sandbox.serve().await;
    sandbox.relay(&["install", "codex", "--port", &gateway.port().to_string()]).await.success();
    (sandbox, gateway)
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
async fn codex_answers_from_another_folder_with_the_keys_only_in_the_clones_env_file() {
    let sandbox = Sandbox::new().await.without("CURSOR_API_KEY").without("CURSOR_RELAY_API_KEY");
    sandbox.write("cwd/.env", format!("CURSOR_API_KEY={CURSOR_KEY}\nCURSOR_RELAY_API_KEY={RELAY_KEY}\n"));
    let (sandbox, _gateway) = with_profile(sandbox).await;
    assert_eq!(codex(&sandbox, &["-p", "cursor", "Say hi"]).await, "Hi there");
    assert_contains(sandbox.cloud.last_prompt(), "You have no tools here");

    sandbox.cloud.play(Play { error: Some("The model is unwell"), ..Play::saying(&["Half"]).ending("ERROR") });
    assert_contains(run(&mut sandbox.codex(&["-p", "cursor", "Again"])).await.failure(), "The model is unwell");
    assert_eq!(sandbox.cloud.agents_made(), 2);
}

#[tokio::test]
async fn codex_outwaits_a_silence_longer_than_its_idle_limit() {
    let (sandbox, _gateway) = with_profile(Sandbox::new().await).await;
    let profile =
        sandbox.read("home/.codex/cursor.config.toml").replace("wire_api", "stream_idle_timeout_ms = 4000\nwire_api");
    sandbox.write("home/.codex/cursor.config.toml", profile);
    sandbox.cloud.play(Play::saying(&["Wait"]).then(Step::Pause(Duration::from_secs(6))).then(Step::Say("ed".into())));
    assert_eq!(codex(&sandbox, &["-p", "cursor", "Say hi"]).await, "Waited");
}

#[tokio::test]
async fn codex_reads_edits_and_calls_an_mcp_tool_in_one_upstream_run() {
    for model in ["grok-4.6", "gpt-5.6-sol"] {
        let (sandbox, gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
        let server = format!(
            "\n[mcp_servers.clock]\ncommand = \"node\"\nargs = [{:?}]\nrequired = true\n",
            tool("tests/programs/clock_mcp_server.js")
        );
        sandbox.write("home/.codex/config.toml", sandbox.read("home/.codex/config.toml") + &server);
        sandbox.write("project/note.txt", "old words\n");
        let patch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-old words\n+new words\n*** End Patch\n";
        sandbox.agent_does(json!([
            {"think": "First look."}, {"say": "Reading."},
            {"calls": [{"name": "exec_command", "args": {"cmd": "cat note.txt", "yield_time_ms": 10000.0}}]},
            {"calls": [{"name": "apply_patch", "args": {"input": patch}}, {"name": "time"}]},
            {"sayOutputs": true},
        ]));

        assert_contains(codex(&sandbox, &["-p", "cursor", "-m", model, "Update the note"]).await, "high noon");
        assert_contains(&sandbox.sdk_saw("result")[0], "old words");
        assert_eq!(sandbox.read("project/note.txt"), "new words\n");
        assert_eq!(sandbox.prompts_sent().len(), 1);

        assert_eq!(codex(&sandbox, &["-p", "cursor", "-m", model, "resume", "--last", "Thanks"]).await, "OK");
        let resumed = sandbox.prompts_sent().pop().unwrap();
        assert!(resumed.contains("Thanks") && resumed.len() < 400, "{resumed}");
        let runs = gateway.runs().await;
        assert_eq!(
            runs.iter().map(|run| run["continuation"].as_str().unwrap()).collect::<Vec<_>>(),
            ["continued", "resumed", "resumed", "new"]
        );
        assert!(runs.iter().all(|run| run["conversation"] == runs[0]["conversation"]));
    }
}

#[tokio::test]
async fn codex_compacts_by_our_usage_and_carries_on() {
    let (sandbox, _gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
    sandbox.agent_does(json!([{"say": "A long talk."}, {"usage": {"inputTokens": 175_000, "outputTokens": 10}}]));
    sandbox.agent_does(json!([{"say": "The summary."}]));
    codex(&sandbox, &["-p", "cursor", "Talk"]).await;
    assert_contains(run(&mut sandbox.codex(&["-p", "cursor", "resume", "--last", "Go on"])).await.success(), "\"OK\"");

    let prompts = sandbox.prompts_sent();
    assert_eq!(prompts.len(), 3);
    assert!(prompts[2].contains("The summary.") && !prompts[2].contains("A long talk."));
    assert_ne!(sandbox.sdk_saw("send")[2]["agentId"], sandbox.sdk_saw("send")[0]["agentId"]);
}
