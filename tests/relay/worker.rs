//! The worker's tools: contracts, rights, agents, waiting and stopping.

use crate::prelude::*;
use crate::support::mcp::merged;
use crate::support::process::Process;

fn agents_prompted(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.sdk_saw("send").iter().map(|send| send["agentId"].clone()).collect()
}

#[tokio::test]
async fn a_job_comes_back_with_evidence() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/src/a.txt", "one\ntwo\n");
    sandbox.agent_does(json!([
        {"say": "Let me look."}, {"edit": "src/a.txt", "text": "one\n2\n3\n"}, {"runChecks": true}, {"say": "Done."},
        {"usage": {"inputTokens": 900, "outputTokens": 40}},
    ]));
    let task = json!({
        "allowed_files": ["src"],
        "checks": ["grep 3 src/a.txt # why"],
        "constraints": ["Be kind"],
        "risk": "high",
    });
    let mut result = mcp.execute(task).await;
    let (id, _) = (result["job_id"].take(), result["duration_ms"].take());
    assert_eq!(
        result,
        json!({
            "job_id": null, "status": "completed", "summary": "Done.",
            "changed_files": [{"path": "src/a.txt", "kind": "modified", "added": 2, "removed": 1, "attribution": "observed"}],
            "out_of_scope": [], "checks": [{"command": "grep 3 src/a.txt # why", "outcome": "passed", "exit_code": 0, "output": "3"}],
            "model": "grok-4.6[effort=xhigh,fast=false]",
            "usage": {"input_tokens": 900, "cached_tokens": 0, "output_tokens": 40, "estimated": false}, "duration_ms": null,
        })
    );
    for words in ["Do it", "- Be kind", "- src", "sceptical reviewer"] {
        assert_contains(&sandbox.prompts_sent()[0], words);
    }

    let page = sandbox.serve().await.get(&format!("/runs/{}", id.as_str().unwrap())).await.body;
    for words in ["Be kind", "passed", "<del>-two", "<ins>+3", "Undo"] {
        assert_contains(&page, words);
    }
}

#[tokio::test]
async fn an_edit_outside_the_scope_stops_the_job() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/src/keep", "");
    std::os::unix::fs::symlink(sandbox.path("cwd"), sandbox.path("project/src/door")).unwrap();
    let outside = sandbox.path("cwd/x").display().to_string();
    for (step, stray) in [
        (json!({"edit": "src/../other", "text": "x"}), "other"),
        (json!({"edit": "src/door/x", "text": "x"}), outside.as_str()),
    ] {
        sandbox.agent_does(json!([step, {"hang": true}]));
        let result = mcp.execute(json!({"allowed_files": ["src/**"]})).await;
        assert_eq!(
            (&result["status"], &result["out_of_scope"]),
            (&json!("scope_violation"), &json!([stray])),
            "{result}"
        );
        assert_contains(&result["recovery"], "cursor-relay undo");
    }
    assert_eq!((sandbox.sdk_saw("cancel").len(), sandbox.read("project/other").as_str()), (2, "x"));
}

#[tokio::test]
async fn rights_go_with_every_create_and_resume_and_decide_on_reuse() {
    let (sandbox, mut mcp) = worker().await;
    for fields in [
        json!({}),
        json!({"readonly": true}),
        json!({"params": {"effort": "low"}}),
        json!({"reuse_session": false}),
        json!({"agent": "bash"}),
    ] {
        assert_eq!(mcp.execute(fields).await["status"], "completed");
    }
    let agents = agents_prompted(&sandbox);
    assert_eq!(
        agents.iter().map(|agent| agents.iter().position(|first| first == agent).unwrap()).collect::<Vec<_>>(),
        [0, 1, 0, 3, 4]
    );

    let (writer, reader, resumed) = (
        &sandbox.sdk_saw("create")[0],
        &sandbox.sdk_saw("create")[1]["options"],
        &sandbox.sdk_saw("resume")[0]["options"],
    );
    assert_eq!(writer["options"]["local"], json!({"cwd": mcp.project, "sandboxOptions": {"enabled": true}}));
    assert_eq!((&resumed["tools"], &resumed["local"]), (&writer["options"]["tools"], &writer["options"]["local"]));
    assert_eq!(resumed["model"]["params"][0]["value"], "low");
    assert_eq!(reader["tools"], json!(["read", "grep", "glob", "ls", "semSearch", "readLints"]));
    assert_lacks(&writer["env"], "secret_0123456789");

    sandbox.agent_does(json!([{"use": "shell"}, {"hang": true}]));
    assert_eq!(mcp.execute(json!({"readonly": true})).await["error_code"], "tool_restriction_ignored");
}

#[tokio::test]
async fn the_real_bridge_accepts_a_jobs_options_and_resumes_its_agent() {
    let sandbox = Sandbox::new().await.with_real_bridge().with("CURSOR_RELAY_SANDBOX", "off");
    for readonly in [true, false] {
        let mut mcp = sandbox.mcp(&["--max-wait", "0"]).await;
        let mut job = mcp.start(json!({"readonly": readonly})).await;
        // The second time, a new process takes the agent from the bridge's store.
        for _ in 0..2 {
            let has_started = async || {
                mcp.call("cursor_status", merged(job.clone(), json!({"verbose": true}))).await["steps"]
                    .to_string()
                    .contains("Cursor accepted")
            };
            eventually("the run", has_started).await;
            assert_eq!(mcp.call("cursor_cancel", job.clone()).await["status"], "cancelled");
            mcp.hang_up().await;
            mcp = sandbox.mcp(&["--max-wait", "0"]).await;
            job =
                json!({"job_id": mcp.call("cursor_followup", merged(job, json!({"prompt": "More"}))).await["job_id"]});
        }
        mcp.hang_up().await;
    }
}

#[tokio::test]
async fn without_a_sandbox_a_writing_job_fails_unless_the_user_allows_it() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("sdk/lacks-sandbox", "");
    assert_contains(
        mcp.refused("cursor_execute", mcp.task(json!({})), "sandbox_unavailable").await,
        "CURSOR_RELAY_SANDBOX",
    );
    assert_eq!(mcp.execute(json!({"readonly": true})).await["status"], "completed");
    let sandbox = sandbox.with("CURSOR_RELAY_SANDBOX", "off");
    assert_contains(&sandbox.mcp(&[]).await.execute(json!({})).await["notes"], "without Cursor's sandbox");
}

#[tokio::test]
async fn a_bad_task_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let roots = json!([sandbox.path("project"), sandbox.path("home")]);
    let sandbox = sandbox.with("CURSOR_SUBAGENT_ALLOWED_ROOTS", roots);
    std::os::unix::fs::symlink(sandbox.path("cwd"), sandbox.path("project/door")).unwrap();
    let mut mcp = sandbox.mcp(&[]).await;
    let cwd = |relative| json!({"cwd": sandbox.path(relative)});
    for (fields, code) in [
        (json!({"cwd": "project"}), "scope_rejected"),
        (json!({"cwd": "/"}), "scope_rejected"),
        (cwd("home"), "scope_rejected"),
        (cwd("home/.cursor-relay"), "scope_rejected"),
        (cwd("project/missing"), "scope_rejected"),
        (cwd("project/door"), "scope_rejected"),
        (json!({"allowed_files": ["door/x"]}), "scope_rejected"),
        (json!({"allowed_files": []}), "invalid_args"),
        (json!({"allowed_file": ["a"]}), "invalid_args"),
        (json!({"objective": " "}), "invalid_args"),
        (json!({"risk": "extreme"}), "invalid_args"),
        (json!({"timeout_minutes": 0}), "invalid_args"),
        (json!({"readonly": true, "checks": ["true"]}), "invalid_args"),
        (json!({"model": "gpt-9"}), "model_not_found"),
        (json!({"params": {"effort": "max"}}), "invalid_model_parameter"),
    ] {
        mcp.refused("cursor_execute", mcp.task(fields), code).await;
    }
    mcp.refused("cursor_status", json!({"job_id": "job_0"}), "unknown_job").await;
    assert_eq!(sandbox.sdk_log().len(), 0);
}

#[tokio::test]
async fn a_broken_set_up_still_lists_the_tools_and_calls_name_the_fix() {
    for (sandbox, code, fix) in [
        (Sandbox::new().await.without("CURSOR_API_KEY"), "missing_cursor_api_key", "cursor.com/dashboard"),
        (Sandbox::new().await, "bridge_unavailable", "uv tool install cursor-sdk"),
        (Sandbox::new().await.with("CURSOR_RELAY_SANDBOX", "maybe"), "broken_setup", "on or off"),
        (
            Sandbox::new()
                .await
                .with("CURSOR_BACKEND", "fake")
                .with("CURSOR_RELAY_CHILD_a", 1)
                .with("CURSOR_RELAY_CHILD_b", 1),
            "delegation_too_deep",
            "yourself",
        ),
    ] {
        let mut mcp = sandbox.mcp(&[]).await;
        let list = mcp.request("tools/list", json!({})).await;
        assert_eq!(list["result"]["tools"].as_array().unwrap().len(), 11);
        assert!(list.to_string().len() < 8000, "{}", list.to_string().len());
        assert_contains(mcp.refused("cursor_execute", mcp.task(json!({})), code).await, fix);
    }
}

#[tokio::test]
async fn on_fake_a_job_changes_nothing_and_a_session_is_refused() {
    let sandbox = Sandbox::new().await.with("CURSOR_BACKEND", "fake").without("CURSOR_API_KEY");
    let mut mcp = sandbox.mcp(&["--tools", "all"]).await;
    mcp.refused("cursor_start_session", json!({"cwd": mcp.project, "mode": "ask"}), "broken_setup").await;
    let result = mcp.execute(json!({})).await;
    assert_eq!((&result["status"], &result["changed_files"]), (&json!("completed"), &json!([])));
    assert_contains(&result["summary"], "[fake backend]");
}

#[tokio::test]
async fn a_follow_up_keeps_the_agent_and_the_scope_after_a_restart_and_a_later_job() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"say": "First report"}]));
    let first = mcp.execute(json!({"objective": "First task", "allowed_files": ["a"]})).await;
    mcp.execute(json!({"objective": "Later task"})).await;
    mcp.hang_up().await;

    let mut mcp = sandbox.mcp(&[]).await;
    sandbox.agent_does(json!([{"edit": "b", "text": ""}]));
    let followed = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "And more"})).await;
    assert_eq!(followed["status"], "scope_violation");
    assert_eq!(agents_prompted(&sandbox)[0], agents_prompted(&sandbox)[2]);
    for words in ["First task", "First report", "And more"] {
        assert_contains(&sandbox.prompts_sent()[2], words);
    }
}

#[tokio::test]
async fn a_follow_up_can_widen_the_scope_and_tells_of_an_undo() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "a", "text": "x"}]));
    let first = mcp.execute(json!({"allowed_files": ["a"]})).await;
    sandbox.undo(&first, &[]).await.success();

    sandbox.agent_does(json!([{"edit": "a", "text": "y"}, {"edit": "b", "text": "y"}]));
    let follow_up = json!({"job_id": first["job_id"], "prompt": "Again", "allowed_files": ["b"]});
    assert_eq!(mcp.call("cursor_followup", follow_up).await["status"], "completed");
    assert_contains(&sandbox.prompts_sent()[1], "undone its changes to: a.");
}

#[tokio::test]
async fn a_follow_up_gets_a_new_agent_while_its_own_is_busy() {
    let (sandbox, mut mcp) = worker().await;
    let first = mcp.execute(json!({"objective": "First task", "allowed_files": ["a"]})).await;
    sandbox.agent_does(json!([{"hang": true}]));
    mcp.start(json!({"allowed_files": ["b"]})).await;
    sandbox.until_sdk_saw("send", 2).await;

    let followed = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "More"})).await;
    let agents = agents_prompted(&sandbox);
    assert_eq!(followed["status"], "completed");
    assert!(agents[0] == agents[1] && agents[1] != agents[2]);
    assert_contains(&sandbox.prompts_sent()[2], "First task");
}

#[tokio::test]
async fn arguments_that_come_as_strings_are_converted() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "b.txt", "text": ""}]));
    let fields =
        json!({"allowed_files": "[\"a.txt\"]", "readonly": "false", "checks": "[ -e a.txt ]", "timeout_minutes": "5"});
    let result = mcp.execute(fields).await;
    assert_eq!(json!([result["out_of_scope"], result["checks"][0]["command"]]), json!([["b.txt"], "[ -e a.txt ]"]));
    mcp.refused("cursor_execute", mcp.task(json!({"allowed_files": "['a.txt']"})), "invalid_args").await;
    mcp.refused("cursor_execute", mcp.task(json!({"readonly": "maybe"})), "invalid_args").await;
}

#[tokio::test]
async fn a_batch_of_read_only_tasks_needs_no_allowed_files() {
    let (_sandbox, mut mcp) = worker().await;
    let tasks = json!([mcp.task(json!({"readonly": true})), mcp.task(json!({"readonly": "True"}))]);
    let results = mcp.call("cursor_batch_execute", json!({"tasks": tasks.to_string()})).await["results"].take();
    assert_eq!(json!([results[0]["status"], results[1]["status"]]), json!(["completed", "completed"]));
}

#[tokio::test]
async fn the_list_of_models_follows_the_account_and_outlasts_an_outage() {
    let (sandbox, mut mcp) = worker().await;
    assert_contains(&mcp.call("cursor_models", json!({})).await["models"], "grok-4.6");
    sandbox.cloud.account().models = json!({"items": [{"id": "brand-new"}]});
    assert_eq!(mcp.call("cursor_models", json!({})).await["models"][0]["id"], "brand-new");
    sandbox.cloud.fail(Route::Models, [Fault::Reply(403, String::new(), "")]);
    assert_eq!(mcp.call("cursor_models", json!({})).await["models"][0]["id"], "brand-new");
}

#[tokio::test]
async fn a_reused_agent_that_has_gone_stale_is_replaced() {
    let (sandbox, mut mcp) = worker().await;
    mcp.execute(json!({})).await;
    sandbox.agent_does(json!([{"refuse": "AuthenticationError", "message": "Expired"}]));
    assert_eq!(mcp.execute(json!({})).await["status"], "completed");
    mcp.execute(json!({})).await;
    let agents = agents_prompted(&sandbox);
    assert!(agents[0] == agents[1] && agents[1] != agents[2] && agents[2] == agents[3]);
}

#[tokio::test]
async fn a_long_job_hands_back_its_id_and_a_long_summary_is_paged() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let mut mcp = sandbox.mcp(&["--max-wait", "1"]).await;

    let long = "é".repeat(10_000);
    sandbox.agent_does(json!([{"waitFor": sandbox.path("go")}, {"say": long}]));
    let running = mcp.execute(json!({})).await;
    assert_eq!(
        (&running["status"], &mcp.notifications[0]["method"]),
        (&json!("running"), &json!("notifications/progress"))
    );

    sandbox.write("go", "");
    let job = json!({"job_id": running["job_id"]});
    eventually("its end", async || mcp.end_of(&job).await["status"] == "completed").await;
    let mut page = mcp.end_of(&job).await;
    assert!(page.to_string().len() < 2000);
    let mut summary = page["summary"].as_str().unwrap().to_owned();
    while page["next_offset"].is_u64() {
        page = mcp.call("cursor_result", merged(job.clone(), json!({"offset": page["next_offset"]}))).await;
        summary += page["summary"].as_str().unwrap();
    }
    assert_eq!(summary, long);
    mcp.refused("cursor_result", merged(job, json!({"offset": 1})), "invalid_args").await;
}

#[tokio::test]
async fn however_a_job_is_stopped_its_changes_are_recorded() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let (gateway, mut observer) = (sandbox.serve().await, sandbox.mcp(&[]).await);
    for way in ["cancel", "other server", "dashboard", "host's cancel", "hang-up", "TERM", "HUP", "KILL"] {
        let mut mcp = sandbox.mcp(&[]).await;
        sandbox.agent_does(json!([{"edit": way, "text": "x"}, {"hang": true}]));
        let call = mcp.begin("cursor_execute", mcp.task(json!({}))).await;
        eventually("the edit", async || sandbox.path("project").join(way).exists()).await;
        let id = gateway.runs().await[0]["id"].as_str().unwrap().to_owned();
        let job = json!({"job_id": id});
        match way {
            "cancel" => assert_eq!(mcp.call("cursor_cancel", job.clone()).await["changed_files"][0]["path"], way),
            "other server" => drop(observer.call("cursor_cancel", job.clone()).await),
            "dashboard" => drop(gateway.submit(&format!("/runs/{id}/cancel"), "").await),
            "host's cancel" => {
                mcp.write(json!({"method": "notifications/cancelled", "params": {"requestId": call}})).await
            }
            "TERM" | "HUP" | "KILL" => Process::of(&mcp.process).signal(way),
            _ => mcp.hang_up().await,
        }
        let result = observer.end_of(&job).await;
        assert_eq!(
            (&result["status"], &result["changed_files"][0]["path"]),
            (&json!("cancelled"), &json!(way)),
            "{way}"
        );
    }
    assert_eq!(sandbox.sdk_saw("cancel").len(), 8);
}

#[tokio::test]
async fn a_job_that_ignores_its_cancel_is_ended_with_its_bridge() {
    let (sandbox, mut mcp) = worker().await;
    let daemon = json!({"shell": "sleep 600 >/dev/null 2>&1 &"});
    sandbox.agent_does(json!([{"goDeaf": true}, daemon, {"hang": true}]));
    let job = mcp.start(json!({})).await;
    let has_daemon = || sandbox.processes().contains(&"sleep 600".into());
    eventually("its command", async || has_daemon()).await;

    assert_eq!(mcp.call("cursor_cancel", job).await["status"], "cancelled");
    assert!(!has_daemon());
    assert_eq!(mcp.execute(json!({})).await["status"], "completed");
}

#[tokio::test]
async fn overlapping_writers_never_run_at_once_across_processes() {
    let (sandbox, mut first) = worker().await;
    let mut second = sandbox.mcp(&[]).await;
    sandbox.write("project/src/deep/keep", "");
    sandbox.agent_does(json!([{"hang": true}]));
    let holder = first.start(json!({"allowed_files": ["src"]})).await;
    sandbox.until_sdk_saw("send", 1).await;

    for fields in [json!({}), json!({"allowed_files": ["**/*.rs"]}), json!({"cwd": sandbox.path("project/src/deep")})] {
        assert_contains(
            second.refused("cursor_start", second.task(fields), "scope_conflict").await,
            holder["job_id"].as_str().unwrap(),
        );
    }
    for fields in [json!({"allowed_files": ["docs"]}), json!({"readonly": true})] {
        assert_eq!(second.execute(fields).await["status"], "completed");
    }
    eventually("their exit", async || sandbox.job_processes().len() == 1).await;
    sandbox.job_processes()[0].signal("KILL");
    eventually("its death", async || sandbox.job_processes().is_empty()).await;
    assert_eq!(second.execute(json!({})).await["status"], "completed");
    assert_eq!(second.end_of(&holder).await["status"], "interrupted");
}

#[tokio::test]
async fn a_batch_in_one_folder_runs_in_parallel_and_each_answers_for_its_own_files() {
    let (sandbox, mut mcp) = worker().await;
    let task =
        |name: &str, files: &str| mcp.task(json!({"objective": format!("Task {name}"), "allowed_files": [files]}));
    let (clash, tasks) =
        (json!({"tasks": [task("a", "a"), task("b", "*")]}), json!({"tasks": [task("a", "a"), task("b", "b")]}));
    mcp.refused("cursor_batch_execute", clash, "scope_conflict").await;
    mcp.refused("cursor_batch_execute", json!({"tasks": [mcp.task(json!({}))]}), "invalid_args").await;
    assert_eq!(sandbox.sdk_log().len(), 0);

    for (own, other) in [("a", "b"), ("b", "a")] {
        sandbox.agent_told_does(
            &format!("Task {own}"),
            json!([{"shell": format!("echo > {own}")}, {"waitFor": sandbox.path("project").join(other)}]),
        );
    }
    let results = mcp.call("cursor_batch_execute", tasks).await["results"].take();
    for (result, own) in results.as_array().unwrap().iter().zip(["a", "b"]) {
        let paths: Value =
            result["changed_files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect();
        assert_eq!((&result["status"], paths), (&json!("completed"), json!([own])));
    }
    assert_eq!(sandbox.sdk_saw("create").len(), 2);
}
