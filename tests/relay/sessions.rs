//! Interactive sessions: turns, answers, modes, models and resuming.

use sha2::{Digest, Sha256};

use crate::prelude::*;
use crate::support::mcp::{merged, turn_of};

pub fn session_of(turn: &Value) -> Value {
    json!({"session_id": turn["session_id"]})
}

async fn said(mcp: &mut Mcp, turn: &Value) -> String {
    let ended = mcp.wait(turn).await;
    assert_eq!(ended["turn_status"], "completed", "{ended}");
    ended["result"]["text"].as_str().unwrap().into()
}

/// The turn's one pending request, and the arguments that name it.
async fn pending(mcp: &mut Mcp, turn: &Value) -> (Value, Value) {
    let mut waited = mcp.wait(turn).await;
    assert_eq!(waited["turn_status"], "waiting_for_input", "{waited}");
    let request = waited["pending"][0].take();
    (merged(turn.clone(), json!({"request_id": request["request_id"]})), request)
}

#[tokio::test]
async fn a_turn_gives_its_text_and_its_changed_files() {
    let (sandbox, mut mcp) = sessions().await;
    assert_eq!(mcp.request("tools/list", json!({})).await["result"]["tools"].as_array().unwrap().len(), 13);
    let steps = json!([
        {"think": "Hmm"}, {"say": "Look"}, {"say": "ing."}, {"update": "subagent_spawned"}, {"subagentSays": "aside"}, {"read": 5_000_000},
        {"edit": "a", "text": "x\n", "by": "child"}, {"say": "Done."}, {"ask": "cursor/update_todos"}, {"ask": "fs/write_text_file"},
    ]);
    let turn = mcp.delegate("agent", steps).await;
    let ended = mcp.wait(&turn).await;
    assert_eq!(ended, mcp.wait(&turn).await);
    let text = ended["result"]["text"].as_str().unwrap();
    assert!(
        text.starts_with("Looking.\n\nDone.") && text.contains(r#""result":{}"#) && text.contains("-32601"),
        "{text}"
    );
    assert_eq!(
        ended["changed_files"],
        json!([{"path": "a", "kind": "added", "added": 1, "removed": 0, "attribution": "observed"}])
    );

    let run = sandbox.serve().await.runs().await.remove(0);
    assert_eq!(
        json!([run["id"], run["kind"], run["status"], run["usage"]["estimated"], run["client"]]),
        json!([turn["turn_id"], "session", "completed", true, "test"])
    );
}

#[tokio::test]
async fn the_cli_gets_a_private_configuration_and_the_key_only_by_environment() {
    let (sandbox, mut mcp) = sessions().await;
    let users = json!({
        "model": "mine",
        "approvalMode": "unrestricted",
        "permissions": {"allow": ["Shell(git)"], "deny": ["Shell(rm)"]},
    });
    sandbox.write("home/.cursor/cli-config.json", users.to_string());
    let started =
        mcp.call("cursor_start_session", json!({"cwd": mcp.project, "mode": "agent", "plugin_dirs": ["/p"]})).await;
    assert!(["no sandbox", "ignore `plugin_dirs`"].iter().all(|words| started["warnings"].to_string().contains(words)));
    assert_eq!(mcp.call("cursor_set_mode", merged(session_of(&started), json!({"mode": "ask"}))).await["mode"], "ask");

    let (launches, home) = (sandbox.cli_got("launch"), sandbox.path("home/.cursor-relay").display().to_string());
    let mut deny = vec!["Shell(rm)".to_owned(), format!("Read({home}/**)"), format!("Write({home}/**)")];
    assert_eq!(
        launches[0]["config"],
        json!({"model": "mine", "approvalMode": "allowlist", "permissions": {"allow": ["Shell(git)"], "deny": deny}})
    );
    deny.push("Write(**)".into());
    assert_eq!(launches[1]["config"]["permissions"], json!({"allow": [], "deny": deny}));
    assert_eq!(launches[0]["args"], json!(["--disable-project-configs", "--plugin-dir", "/p", "acp"]));
    let env = &launches[0]["env"];
    assert_eq!(
        json!([env["CURSOR_API_KEY"], env["AGENT_CLI_CREDENTIAL_STORE"], env["CURSOR_RELAY_API_KEY"]]),
        json!([CURSOR_KEY, "memory", null])
    );
    assert_eq!(sandbox.everything_in("home/.cursor"), users.to_string());
    assert!(sandbox.cli_got("authenticate").is_empty());
}

#[tokio::test]
async fn without_our_key_the_clis_own_is_used_and_kept_secret() {
    let sandbox = Sandbox::new().await.with_scripted_cli().without("CURSOR_API_KEY");
    sandbox.write("home/.cursor/auth.json", r#"{"apiKey": "stored-by-the-cli"}"#);
    let mut mcp = sandbox.mcp(&["--tools", "session"]).await;
    let turn = mcp.delegate("ask", json!([{"say": "It is stored-by"}, {"say": "-the-cli"}])).await;
    assert_eq!(said(&mut mcp, &turn).await, "It is [redacted]");
    assert_eq!(sandbox.cli_got("launch")[0]["env"]["CURSOR_API_KEY"], "stored-by-the-cli");
}

#[tokio::test]
async fn a_permission_stays_pending_until_it_is_answered_and_never_for_always() {
    let (sandbox, mut mcp) = sessions().await;
    let gateway = sandbox.serve().await;
    let turn = mcp.delegate("agent", json!([{"run": "cargo test"}, {"run": "rm -rf x"}])).await;
    let (request, asked) = pending(&mut mcp, &turn).await;
    assert_eq!(
        json!([asked["kind"], asked["context"]["title"], asked["context"]["choices"]]),
        json!(["permission", {"text": "`cargo test`", "truncated": false}, ["allow-once", "reject-once"]])
    );
    gateway.newest_run_is("waiting").await;
    assert_contains(gateway.get("/").await.body, "<code>cargo test</code>");

    let decide = |request: &Value, decision| merged(request.clone(), json!({"decision": decision}));
    assert_contains(
        mcp.refused("cursor_send_prompt", merged(session_of(&turn), json!({"prompt": "[]"})), "protocol_error").await,
        "cursor_wait",
    );
    mcp.refused("cursor_set_mode", merged(session_of(&turn), json!({"mode": "ask"})), "protocol_error").await;
    mcp.refused("cursor_answer_permission", decide(&request, "allow-always"), "invalid_args").await;
    mcp.refused("cursor_answer_plan", decide(&request, "accept"), "invalid_args").await;
    assert_eq!(pending(&mut mcp, &turn).await.0, request);

    mcp.call("cursor_answer_permission", decide(&request, "allow-once")).await;
    mcp.refused("cursor_answer_permission", decide(&request, "allow-once"), "unknown_request").await;
    let (second, _) = pending(&mut mcp, &turn).await;
    mcp.call("cursor_answer_permission", decide(&second, "reject-once")).await;
    let outcome = |id| json!({"outcome": "selected", "optionId": id});
    assert_eq!(said(&mut mcp, &turn).await, format!("{}\n\n{}", outcome("allow-once"), outcome("reject-once")));
    assert_eq!(sandbox.cli_got("session/prompt").len(), 1);
}

#[tokio::test]
async fn plans_and_questions_are_answered() {
    let (_sandbox, mut mcp) = sessions().await;
    let questions =
        json!([{"id": "q", "prompt": "Which?", "options": [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}]}]);
    let disguised = json!({
        "toolCall": {"title": "Which?"},
        "options": [{"optionId": "a", "kind": "allow_once"}, {"optionId": "b", "kind": "allow_once"}, {"optionId": "__ask_question_skip__"}],
    });
    let steps = json!([
        {"ask": "cursor/create_plan", "params": {"name": "Fix", "plan": "# The plan"}},
        {"ask": "cursor/ask_question", "params": {"questions": questions}},
        {"ask": "session/request_permission", "params": disguised},
    ]);
    let turn = mcp.delegate("plan", steps).await;
    let (request, plan) = pending(&mut mcp, &turn).await;
    assert_eq!(plan["context"]["body"]["text"], "# The plan");
    mcp.call("cursor_answer_plan", merged(request, json!({"decision": "accept"}))).await;

    for _ in 0..2 {
        let (request, question) = pending(&mut mcp, &turn).await;
        let id = &question["context"]["questions"][0]["id"];
        let choose = |options: Value| {
            merged(
                request.clone(),
                json!({"outcome": "answered", "answers": [{"question_id": id, "selected_option_ids": options}]}),
            )
        };
        for wrong in [json!([]), json!(["z"]), json!(["a", "b"])] {
            mcp.refused("cursor_answer_question", choose(wrong), "invalid_args").await;
        }
        mcp.call("cursor_answer_question", choose(json!(["b"]))).await;
    }
    let answered = r#"{"outcome":"answered","answers":[{"questionId":"q","selectedOptionIds":["b"]}]}{"outcome":"selected","optionId":"b"}"#;
    assert_eq!(said(&mut mcp, &turn).await, format!("# The plan\n\n{{\"outcome\":\"accepted\"}}{answered}"));
}

#[tokio::test]
async fn a_cancel_goes_first_and_keeps_the_session() {
    let sandbox = Sandbox::new().await.with_scripted_cli();
    let mut mcp = sandbox.mcp(&["--tools", "all"]).await;
    let turn = mcp.delegate("agent", json!([{"edit": "a", "text": ""}, {"run": "slow"}, {"hang": true}])).await;
    pending(&mut mcp, &turn).await;
    let cancelled = mcp.call("cursor_cancel", turn.clone()).await;
    assert_eq!(
        json!([cancelled["turn_status"], cancelled["session_state"], cancelled["changed_files"][0]["path"]]),
        json!(["cancelled", "live", "a"])
    );

    let next = mcp.prompt(&turn, json!([{"sleep": 50}, {"say": "Still here"}])).await;
    assert!(said(&mut mcp, &next).await.ends_with("Still here"));
    let place = |test: fn(&Value) -> bool| sandbox.cli_log().iter().position(test).unwrap();
    assert!(
        place(|message| message["method"] == "session/cancel")
            < place(|message| message["result"]["outcome"]["outcome"] == "cancelled")
    );
    assert_eq!(sandbox.cli_got("launch").len(), 1);
    mcp.refused("cursor_cancel", json!({"job_id": "job_0"}), "unknown_job").await;
    mcp.refused("cursor_cancel", session_of(&turn), "invalid_args").await;
}

#[tokio::test]
async fn a_wait_that_times_out_shows_progress_and_a_long_result_is_paged() {
    let (_sandbox, mut mcp) = sessions().await;
    let turn = mcp.delegate("ask", json!([{"repeat": "€", "times": 7000}, {"hang": true}])).await;
    let briefly = merged(turn.clone(), json!({"timeout_ms": 50}));
    eventually("text", async || {
        mcp.call("cursor_wait", briefly.clone()).await["progress_excerpt"]
            == json!({"text": "€".repeat(170), "truncated": true})
    })
    .await;
    mcp.refused("cursor_read_result", turn.clone(), "protocol_error").await;
    mcp.call("cursor_cancel", turn.clone()).await;

    let turn = mcp.prompt(&turn, json!([{"repeat": "€", "times": 7000}])).await;
    assert_eq!(mcp.wait(&turn).await["result"], json!({"text": "€".repeat(2666), "truncated": true}));
    let (mut whole, mut page) = (String::new(), json!({"next_offset": 0}));
    while page["eof"] != true {
        page = mcp.call("cursor_read_result", merged(turn.clone(), json!({"offset": page["next_offset"]}))).await;
        whole += page["text"].as_str().unwrap();
    }
    assert_eq!(whole, "€".repeat(7000));
    assert_eq!(page["sha256"], Sha256::digest(&whole).iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    mcp.refused("cursor_read_result", merged(turn, json!({"offset": 1})), "invalid_args").await;
}

#[tokio::test]
async fn every_parameter_is_set_and_may_change_between_turns() {
    let (sandbox, mut mcp) = sessions().await;
    let turn = mcp.delegate("ask", json!([{"sayModel": true}])).await;
    assert_eq!(said(&mut mcp, &turn).await, r#"{"model":"grok-4.6","effort":"xhigh","fast":"false"}"#);
    let with = |fields: Value| merged(merged(session_of(&turn), json!({"prompt": r#"[{"sayModel": true}]"#})), fields);
    for (fields, expected) in [
        (json!({"fast": true}), r#"{"model":"grok-4.6","effort":"xhigh","fast":"true"}"#),
        (
            json!({"model": "gpt-5.5[context=1m]", "effort": "xhigh"}),
            r#"{"model":"gpt-5.5","reasoning":"extra-high","context":"1m","fast":"false"}"#,
        ),
        (json!({"model": "auto"}), r#"{"model":"default"}"#),
        (json!({}), r#"{"model":"default"}"#),
    ] {
        let next = turn_of(&mcp.call("cursor_send_prompt", with(fields)).await);
        assert_eq!(said(&mut mcp, &next).await, expected);
        assert_contains(
            mcp.refused(
                "cursor_send_prompt",
                with(json!({"model": "grok-4.6", "effort": "max"})),
                "invalid_model_parameter",
            )
            .await,
            "xhigh",
        );
    }
    assert_eq!(sandbox.cli_got("launch").len(), 1);
}

#[tokio::test]
async fn in_a_reading_mode_a_write_fails_the_turn_and_can_be_undone() {
    let (sandbox, mut mcp) = sessions().await;
    sandbox.write("project/a", "old");
    let turn = mcp.delegate("ask", json!([{"edit": "a", "text": "denied"}, {"sneak": "b"}])).await;
    let ended = mcp.wait(&turn).await;
    assert_eq!(
        json!([ended["turn_status"], ended["changed_files"], ended["concurrent_changes"]]),
        json!(["completed", [], ["b"]])
    );

    let turn = mcp.prompt(&turn, json!([{"edit": "a", "text": "new", "defiant": true}, {"hang": true}])).await;
    let ended = mcp.wait(&turn).await;
    assert_eq!(json!([ended["turn_status"], ended["error_code"]]), json!(["failed", "read_only_violation"]));
    sandbox.relay(&["undo", turn["turn_id"].as_str().unwrap()]).await.success();
    assert_eq!(sandbox.read("project/a"), "old");

    mcp.call("cursor_set_mode", merged(session_of(&turn), json!({"mode": "agent"}))).await;
    let turn = mcp.prompt(&turn, json!([{"edit": "a", "text": "allowed"}, {"say": "Done"}])).await;
    assert_eq!((said(&mut mcp, &turn).await.as_str(), sandbox.read("project/a").as_str()), ("Done", "allowed"));
    assert_eq!(sandbox.cli_got("session/load").len(), 1);
}

#[tokio::test]
async fn a_session_is_resumed_after_our_restart_without_its_replay() {
    let (sandbox, mut mcp) = sessions().await;
    let turn = mcp.delegate("ask", json!([{"say": "First"}])).await;
    said(&mut mcp, &turn).await;
    let resume = json!({
        "cwd": mcp.project,
        "mode": "ask",
        "cursor_session_id": mcp.call("cursor_session_status", session_of(&turn)).await["cursor_session_id"],
    });
    mcp.refused("cursor_resume_session", resume.clone(), "conflict").await;
    mcp.process.kill().await.unwrap();

    let mut mcp = sandbox.mcp(&["--tools", "session"]).await;
    assert_eq!(said(&mut mcp, &turn).await, "First");
    mcp.refused("cursor_send_prompt", merged(session_of(&turn), json!({"prompt": "[]"})), "unknown_session").await;
    for (id, code) in [("never-seen", "unknown_session"), ("../x", "invalid_args")] {
        mcp.refused("cursor_resume_session", merged(resume.clone(), json!({"cursor_session_id": id})), code).await;
    }
    let resumed = mcp.call("cursor_resume_session", resume).await;
    let next = mcp.prompt(&resumed, json!([{"say": "Second"}])).await;
    assert_eq!(said(&mut mcp, &next).await, "Second");
}

#[tokio::test]
async fn a_subagents_prompt_comes_once_and_its_rights_hold() {
    let (sandbox, mut mcp) = sessions().await;
    let as_explorer = |mode| json!({"cwd": mcp.project, "mode": mode, "agent": "explore", "prompt": "[]"});
    let (writing, reading) = (as_explorer("agent"), as_explorer("ask"));
    mcp.refused("cursor_delegate", writing, "invalid_args").await;
    let turn = turn_of(&mcp.call("cursor_delegate", reading).await);
    said(&mut mcp, &turn).await;
    let next = mcp.prompt(&turn, json!([])).await;
    said(&mut mcp, &next).await;
    let has_role: Vec<_> =
        sandbox.cli_got("session/prompt").iter().map(|params| params.to_string().contains("You explore")).collect();
    assert_eq!(has_role, [true, false]);
}

#[tokio::test]
async fn an_agent_on_the_official_sdk_understands_us() {
    let sandbox = Sandbox::new().await.with_cli("sdk_cli.js");
    let mut mcp = sandbox.mcp(&["--tools", "session"]).await;
    let turn = mcp.delegate("agent", json!("go")).await;
    let (request, _) = pending(&mut mcp, &turn).await;
    mcp.call("cursor_answer_permission", merged(request, json!({"decision": "allow-once"}))).await;
    assert_eq!(said(&mut mcp, &turn).await, "yes");

    let (gateway, next) = (sandbox.serve().await, mcp.prompt(&turn, json!("hang")).await);
    eventually("the prompt", async || gateway.runs().await[0]["started_at"].is_i64()).await;
    let cancelled = mcp.call("cursor_cancel", next).await;
    assert_eq!(json!([cancelled["turn_status"], cancelled["session_state"]]), json!(["cancelled", "live"]));
}

#[tokio::test]
async fn a_call_with_half_a_character_is_answered() {
    let (_sandbox, mut mcp) = sessions().await;
    let params = json!({"name": "cursor_session_status", "arguments": {"session_id": "cut HALF"}});
    let call = json!({"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": params});
    mcp.write_line(&call.to_string().replace("HALF", r"\ud83d")).await;
    assert_contains(&mcp.finish(99).await["message"], "cut \u{fffd}");
}
