//! Everything that can go wrong with Cursor's CLI gets a clear error, and leaves no process.

use crate::prelude::*;
use crate::sessions::session_of;
use crate::support::mcp::merged;

async fn only_the_server_is_left(sandbox: &Sandbox) {
    eventually("the CLI's end", async || sandbox.processes().iter().all(|process| process.contains(" mcp"))).await;
}

#[tokio::test]
async fn a_cli_that_does_not_start_says_why() {
    for (quirks, missing, kind, code, words) in [
        (json!({}), "CURSOR_AGENT_COMMAND", "spawn", "cli_unavailable", "CURSOR_AGENT_COMMAND"),
        (json!({}), "CURSOR_API_KEY", "init", "cli_signed_out", "cursor-agent login"),
        (json!({"failedStarts": 2}), "", "init", "cli_signed_out", "key is wrong"),
        (json!({"protocolVersion": 2}), "", "init", "cli_unavailable", "version 2"),
        (json!({"banner": "Welcome!"}), "", "init", "cli_unavailable", "Welcome!"),
        (json!({"dyingWords": format!("Bad key {CURSOR_KEY}")}), "", "init", "cli_unavailable", "Bad key [redacted]"),
        (json!({"startDelay": 600_000}), "", "init_timeout", "timed_out", "45 s"),
    ] {
        let sandbox = Sandbox::new().await.with_scripted_cli();
        sandbox.cli_has_quirks(quirks);
        let sandbox = if missing == "CURSOR_AGENT_COMMAND" {
            sandbox.with(missing, "/no/such/cli")
        } else {
            sandbox.without(missing)
        };
        let mut mcp = sandbox.mcp(&["--tools", "session"]).await;
        let failed = mcp.call("cursor_delegate", json!({"cwd": mcp.project, "mode": "ask", "prompt": "[]"})).await;
        assert_eq!(
            json!([failed["session_state"], failed["failure_kind"], failed["error_code"], failed["turn_id"]]),
            json!(["tombstone", kind, code, null])
        );
        assert_contains(&failed, words);
        only_the_server_is_left(&sandbox).await;
    }
}

#[tokio::test]
async fn a_slow_start_that_fails_once_still_works() {
    let (sandbox, mut mcp) = sessions().await;
    sandbox.cli_has_quirks(json!({"startDelay": 8000, "failedStarts": 1}));
    let turn = mcp.delegate("ask", json!([])).await;
    assert_eq!(mcp.wait(&turn).await["turn_status"], "completed");
}

#[tokio::test]
async fn an_error_in_the_last_paragraph_fails_the_turn_and_a_quoted_one_does_not() {
    let (_sandbox, mut mcp) = sessions().await;
    let session = mcp.call("cursor_start_session", json!({"cwd": mcp.project, "mode": "ask"})).await;
    let quota = "\n\nUpgrade your plan to continue";
    for (chunks, code) in [
        (vec!["Half", quota], json!("usage_limit_exceeded")),
        (vec!["Half", "\n\nPlease sign in to continue"], json!("cli_signed_out")),
        (vec!["Half", "\n\nCheck your settings to continue"], json!("cursor_forbidden")),
        (vec!["Half", "\n\nError: RetriableError: [canceled] http/2 stream closed"], json!("cursor_error")),
        (vec!["Half", "\n\nError: NonRetriableError: Agent Looping Detected"], json!("run_failed")),
        (vec!["Half", "\n\nError: [resource_exhausted] Error"], json!("usage_limit_exceeded")),
        (vec!["Half", "\n\nError: [unavailable] Error"], json!("cursor_error")),
        (vec!["Half", "\n\n", "Err", "or: Connect", "Error: ", "stream closed"], json!("cursor_error")),
        (vec!["Half", "\n\n", "Error: ", "handling is fine"], Value::Null),
        (vec!["Half", "\n\n", "Please"], Value::Null),
        (vec!["It says:", quota, " and so on"], Value::Null),
        (vec![&format!("It says:{quota}")], Value::Null),
    ] {
        let turn = mcp.prompt(&session, chunks.iter().map(|chunk| json!({"say": chunk})).collect()).await;
        let ended = mcp.wait(&turn).await;
        let expected =
            if code.is_null() { json!([code, "completed", chunks.concat()]) } else { json!([code, "failed", "Half"]) };
        assert_eq!(json!([ended["error_code"], ended["turn_status"], ended["result"]["text"]]), expected);
    }
}

#[tokio::test]
async fn past_a_mebibyte_the_turn_fails_and_what_came_before_stays() {
    let (_sandbox, mut mcp) = sessions().await;
    let turn = mcp.delegate("ask", json!([{"repeat": "x".repeat(1000), "times": 1100}, {"hang": true}])).await;
    let ended = mcp.wait(&turn).await;
    assert_eq!(json!([ended["error_code"], ended["session_state"]]), json!(["terminal_result_limit", "live"]));
    assert_eq!(mcp.call("cursor_read_result", turn).await["total_bytes"], 1024 * 1024);
}

#[tokio::test]
async fn a_crash_a_huge_line_or_a_deaf_cli_ends_the_session_and_all_it_started() {
    for (step, words) in [
        (json!({"crash": true}), "has exited"),
        (json!({"raw": "x", "times": 33 << 20}), "32 MB"),
        (json!({"hang": true}), "did not obey"),
    ] {
        let (sandbox, mut mcp) = sessions().await;
        sandbox.cli_has_quirks(json!({"ignoresCancel": true}));
        let turn =
            mcp.delegate("agent", json!([{"daemon": true}, {"edit": "a", "text": ""}, step, {"hang": true}])).await;
        if step.get("hang").is_some() {
            eventually("the edit", async || sandbox.path("project/a").exists()).await;
            mcp.call("cursor_cancel", turn.clone()).await;
        }
        assert_eq!(mcp.wait(&turn).await["changed_files"][0]["path"], "a");
        let refusal = mcp
            .refused("cursor_send_prompt", merged(session_of(&turn), json!({"prompt": "[]"})), "unknown_session")
            .await;
        assert!(refusal.contains(words) && refusal.contains("cursor_resume_session"), "{refusal}");
        only_the_server_is_left(&sandbox).await;
    }
}

#[tokio::test]
async fn no_process_outlives_a_close_an_exit_or_a_kill() {
    for way in ["close", "exit", "kill"] {
        let (sandbox, mut mcp) = sessions().await;
        let turn = mcp.delegate("agent", json!([{"daemon": true}, {"hang": true}])).await;
        eventually("the daemon", async || sandbox.processes().contains(&"sleep 600".into())).await;
        match way {
            "close" => {
                let closed = mcp.call("cursor_close_session", session_of(&turn)).await;
                assert_eq!(json!([closed["session_state"], closed["turn_status"]]), json!(["tombstone", "cancelled"]));
                assert_eq!(sandbox.processes().len(), 1);
            }
            "exit" => mcp.hang_up().await,
            _ => mcp.process.kill().await.unwrap(),
        }
        only_the_server_is_left(&sandbox).await;
    }
}

#[tokio::test]
async fn sessions_and_prompts_are_bounded() {
    let (_sandbox, mut mcp) = sessions().await;
    let launch = json!({"cwd": mcp.project, "mode": "ask"});
    mcp.refused("cursor_delegate", merged(launch.clone(), json!({"prompt": "x".repeat(64_001)})), "invalid_args").await;
    mcp.refused("cursor_start_session", merged(launch.clone(), json!({"sandbox": true})), "invalid_args").await;
    let mut last = Value::Null;
    for _ in 0..8 {
        last = mcp.call("cursor_start_session", launch.clone()).await;
    }
    mcp.refused("cursor_start_session", launch.clone(), "resource_limit").await;
    mcp.call("cursor_close_session", session_of(&last)).await;
    assert_eq!(mcp.call("cursor_start_session", launch).await["session_state"], "live");
    mcp.refused("cursor_wait", merged(session_of(&last), json!({"turn_id": "turn_0"})), "unknown_turn").await;
}

#[tokio::test]
async fn a_turns_evidence_survives_the_death_of_its_server() {
    let (sandbox, mut mcp) = sessions().await;
    sandbox.write("project/file", "old\n");
    let turn = mcp.delegate("agent", json!([{"edit": "file", "text": "new\n"}, {"ask": "cursor/create_plan"}])).await;
    assert_eq!(mcp.wait(&turn).await["turn_status"], "waiting_for_input");
    sandbox.kill_everything().await;

    let ended = sandbox.mcp(&["--tools", "session"]).await.wait(&turn).await;
    assert_eq!(ended["error_code"], "interrupted");
    assert_eq!(changes(&ended), ["file modified 1 1 observed"]);
    sandbox.relay(&["undo", turn["turn_id"].as_str().unwrap()]).await.success();
    assert_eq!(sandbox.read("project/file"), "old\n");
}

#[tokio::test]
async fn a_permission_shows_its_command_and_allows_no_other() {
    let (_sandbox, mut mcp) = sessions().await;
    let turn = mcp.delegate("agent", json!([{"run": "rm -rf build", "byIdAlone": true}])).await;
    let request = mcp.wait(&turn).await["pending"][0].take();
    assert_eq!(
        json!([request["context"]["command"]["text"], request["context"]["tool_kind"]]),
        json!(["rm -rf build", "execute"])
    );

    let allow = |command: &str| {
        let answer = json!({"request_id": request["request_id"], "decision": "allow-once", "command": command});
        crate::support::mcp::merged(turn.clone(), answer)
    };
    assert_contains(mcp.refused("cursor_answer_permission", allow("ls"), "invalid_args").await, "rm -rf build");
    assert_eq!(mcp.wait(&turn).await["turn_status"], "waiting_for_input");
    mcp.call("cursor_answer_permission", allow("rm -rf build")).await;
    assert_contains(&mcp.wait(&turn).await["result"], "allow-once");
}

#[tokio::test]
async fn tools_that_launch_the_cli_need_the_hosts_approval() {
    let (_sandbox, mut mcp) = sessions().await;
    let tools = mcp.request("tools/list", json!({})).await["result"]["tools"].take();
    for name in ["cursor_start_session", "cursor_resume_session", "cursor_set_mode"] {
        let tool = tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["annotations"]["destructiveHint"], true, "{name}");
    }
}
