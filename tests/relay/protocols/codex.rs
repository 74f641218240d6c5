//! The real Codex CLI on Cursor's models.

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

#[tokio::test]
async fn codex_keeps_its_agent_when_the_model_changes() {
    let (sandbox, _gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
    codex(&sandbox, &["-p", "cursor", "Talk"]).await;
    run(&mut sandbox.codex(&["-p", "cursor", "-m", "composer-2.5", "resume", "--last", "Go on"])).await.success();
    assert_eq!(sandbox.sdk_saw("create").len(), 1);
    assert_eq!(sandbox.sdk_saw("send")[1]["model"]["id"], "composer-2.5");
}

#[tokio::test]
async fn a_long_output_of_codexs_reaches_the_model_with_no_second_cut() {
    let (sandbox, gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
    let count = json!({"name": "exec_command", "args": {"cmd": "seq 100000", "max_output_tokens": 50_000}});
    sandbox.agent_does(json!([{"calls": [count]}, {"sayOutputs": true}]));
    let said = codex(&sandbox, &["-p", "cursor", "Count"]).await;
    assert!(said.contains("\n100000") && !said.contains("bytes were cut here"), "{}", said.len());

    let run = gateway.runs().await.remove(0);
    assert_eq!((&run["client"], &run["project"]), (&json!("codex"), &json!(sandbox.path("project"))));
}

#[tokio::test]
async fn a_failure_costs_one_run_even_on_codexs_default_retries() {
    let (sandbox, _gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
    let profile = sandbox.read("home/.codex/cursor.config.toml");
    let lines: Vec<_> = profile.lines().filter(|line| !line.contains("_max_retries")).collect();
    sandbox.write("home/.codex/cursor.config.toml", lines.join("\n"));
    for (number, steps) in super::real_clients::failing_runs().into_iter().enumerate() {
        sandbox.agent_does(steps);
        assert_contains(run(&mut sandbox.codex(&["-p", "cursor", "Go"])).await.failure(), "Broken");
        assert_eq!(sandbox.prompts_sent().len(), number + 1);
    }
}

#[tokio::test]
async fn codex_compacts_after_cursor_says_that_the_conversation_is_too_long() {
    let (sandbox, gateway) = with_profile(Sandbox::new().await.with_scripted_bridge()).await;
    codex(&sandbox, &["-p", "cursor", "Talk"]).await;
    sandbox.agent_does(json!([{"fail": "Your conversation is too long."}]));
    for prompt in ["More", "Go on"] {
        run(&mut sandbox.codex(&["-p", "cursor", "resume", "--last", prompt])).await;
    }
    let runs = gateway.runs().await;
    assert!(runs.iter().any(|run| run["purpose"] == "compaction"), "{runs:#?}");
    assert_eq!(runs[0]["status"], "completed");
}
