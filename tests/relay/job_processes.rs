//! A job is a process of its own: what it outlives, what ends it, and what is left when it dies.

use crate::evidence::start_thinking;
use crate::prelude::*;
use crate::support::process::Process;
use crate::support::sandbox::BINARY;

#[tokio::test]
async fn a_started_job_finishes_after_its_host_has_killed_the_server() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"delayCancel": 3000}, {"waitFor": sandbox.path("go")}, {"edit": "a", "text": "x\n"}]));
    let job = mcp.start(json!({})).await;
    sandbox.shell(&format!("kill -s KILL -- -{}", Process::of(&mcp.process).0)).await;
    mcp.process.wait().await.unwrap();
    sandbox.write("go", "");

    let result = sandbox.mcp(&[]).await.end_of(&job).await;
    assert_eq!(result["status"], "completed");
    assert_eq!(changes(&result), ["a added 1 0 observed"]);
}

#[tokio::test]
async fn a_job_whose_call_has_returned_running_outlives_the_server() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let mut mcp = sandbox.mcp(&["--max-wait", "1"]).await;
    sandbox.agent_does(json!([{"use": "grep"}, {"waitFor": sandbox.path("go")}]));
    let job = json!({"job_id": mcp.execute(json!({})).await["job_id"]});
    mcp.hang_up().await;

    let mut mcp = sandbox.mcp(&[]).await;
    eventually("its progress", async || mcp.call("cursor_status", job.clone()).await["last_action"] == "grep").await;
    sandbox.write("go", "");
    assert_eq!(mcp.end_of(&job).await["status"], "completed");
}

#[tokio::test]
async fn cancelling_a_job_that_cursor_is_slow_to_accept_leaves_another_untouched() {
    let (sandbox, mut mcp) = worker().await;
    let other =
        start_thinking(&sandbox, &mut mcp, json!({"allowed_files": ["a"]}), json!([{"edit": "a", "text": "x"}])).await;
    sandbox.agent_does(json!([{"acceptAfter": 600_000}]));
    let slow = mcp.start(json!({"allowed_files": ["b"]})).await;
    sandbox.until_sdk_saw("send", 2).await;

    assert_eq!(mcp.call("cursor_cancel", slow).await["status"], "cancelled");
    sandbox.write("go", "");
    assert_eq!(mcp.end_of(&other).await["status"], "completed");
    assert_eq!(sandbox.sdk_saw("send").len(), 2);
}

#[tokio::test]
async fn an_edit_made_while_a_job_is_being_cancelled_is_on_record() {
    let (sandbox, mut mcp) = worker().await;
    let late_edit = json!({"later": {"edit": "a", "text": "x\n"}, "once": sandbox.path("go")});
    sandbox.agent_does(json!([{"delayCancel": 3000}, late_edit, {"use": "grep"}, {"hang": true}]));
    let job = mcp.start(json!({})).await;
    eventually("its start", async || mcp.call("cursor_status", job.clone()).await["actions"] == 1).await;
    let cancel = mcp.begin("cursor_cancel", job).await;
    sandbox.until_sdk_saw("cancel", 1).await;
    sandbox.write("go", "");
    assert_eq!(changes(&mcp.finish(cancel).await), ["a added 1 0 unattributed"]);
}

#[tokio::test]
async fn the_end_of_a_job_ends_its_commands_and_no_other_jobs() {
    let (sandbox, mut mcp) = worker().await;
    let daemon = |seconds: u32| json!({"shell": format!("setsid sleep {seconds} >/dev/null 2>&1 &")});
    let is_running = |command: &str| sandbox.processes().iter().any(|process| process == command);
    sandbox.agent_does(json!([daemon(601), {"hang": true}]));
    let other = mcp.start(json!({"allowed_files": ["a"]})).await;
    eventually("its command", async || is_running("sleep 601")).await;

    sandbox.agent_does(json!([daemon(602)]));
    assert_eq!(mcp.execute(json!({"allowed_files": ["b"]})).await["status"], "completed");
    assert!(is_running("sleep 601") && !is_running("sleep 602"));

    eventually("its exit", async || sandbox.job_processes().len() == 1).await;
    sandbox.job_processes()[0].signal("KILL");
    eventually("the end of its command", async || !is_running("sleep 601")).await;
    assert_eq!(mcp.end_of(&other).await["status"], "interrupted");
}

#[tokio::test]
async fn the_run_limit_counts_the_jobs_of_all_servers() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with("CURSOR_RELAY_MAX_RUNS", 1);
    let (mut first, mut second) = (sandbox.mcp(&[]).await, sandbox.mcp(&[]).await);
    start_thinking(&sandbox, &mut first, json!({"readonly": true}), json!([])).await;
    let queued = second.start(json!({"readonly": true})).await;
    let query = json!({"job_id": queued["job_id"], "verbose": true});
    let is_queued = async || {
        second.call("cursor_status", query.clone()).await["steps"].to_string().contains("waiting for a run slot")
    };
    eventually("the queue", is_queued).await;
    assert_eq!(sandbox.sdk_saw("send").len(), 1);

    sandbox.write("go", "");
    assert_eq!(second.end_of(&queued).await["status"], "completed");
}

#[tokio::test]
async fn a_runaway_is_stopped_with_its_changes_on_record() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "a", "text": "x\n"}, {"hang": true}]));
    let result = mcp.execute(json!({"timeout_minutes": 0.15})).await;
    assert_eq!(json!([result["status"], result["error_code"]]), json!(["failed", "timed_out"]));
    assert_eq!((changes(&result), sandbox.sdk_saw("cancel").len()), (vec!["a added 1 0 observed".to_owned()], 1));
}

#[tokio::test]
async fn after_everything_is_killed_the_next_process_completes_the_evidence_and_later_changes_are_the_users() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("for name in edited by-shell edited-later untouched removed-later; do echo old > $name; done").await;
    let edit = |name| json!({"edit": name, "text": "agent\n"});
    let command = json!({"shell": "echo agent > by-shell; sleep 600"});
    sandbox.agent_does(json!([edit("edited"), edit("edited-later"), {"runChecks": true}, command]));
    let job = mcp.start(json!({"checks": ["true"]})).await;
    let is_on_record = async || sandbox.everything_in("home/.cursor-relay/journals").contains("sleep 600");
    eventually("its command", is_on_record).await;
    eventually("its write", async || sandbox.read("project/by-shell") == "agent\n").await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    let temporary = sandbox.sdk_saw("create")[0]["env"]["TMPDIR"].as_str().unwrap().to_owned();
    sandbox.kill_everything().await;
    sandbox
        .shell(
            "sleep 0.5; for name in edited-later untouched added-later; do echo mine > $name; done; rm removed-later",
        )
        .await;

    assert_contains(
        sandbox.undo(&job, &["--all"]).await.failure(),
        "edited-later: refused: it has changed again since",
    );
    assert_eq!(
        sandbox.shell("cat edited by-shell edited-later untouched added-later; ls | wc -l").await,
        "old\nold\nmine\nmine\nmine\n5\n"
    );
    let result = sandbox.mcp(&[]).await.end_of(&job).await;
    assert_eq!(json!([result["status"], result["checks"][0]["outcome"]]), json!(["interrupted", "not_run"]));
    assert_eq!(
        changes(&result),
        ["by-shell modified 1 1 unattributed", "edited modified 1 1 observed", "edited-later modified 1 1 observed"]
    );
    assert_eq!(sandbox.everything_in("home/.cursor-relay/journals"), "");
    assert!(!std::path::Path::new(&temporary).exists());
}

#[tokio::test]
async fn a_record_that_meets_a_locked_database_is_written_late() {
    let (sandbox, mut mcp) = worker().await;
    let job = start_thinking(&sandbox, &mut mcp, json!({}), json!([{"edit": "a", "text": "x"}, {"sleep": 700}])).await;
    let mut other_program = sandbox.database().await;
    sqlx::query("BEGIN IMMEDIATE").execute(&mut other_program).await.unwrap();
    sandbox.write("go", "");
    tokio::time::sleep(Duration::from_secs(8)).await;
    sqlx::query("ROLLBACK").execute(&mut other_program).await.unwrap();

    let result = mcp.call("cursor_status", json!({"job_id": job["job_id"], "wait_seconds": 40, "verbose": true})).await;
    assert_eq!(result["status"], "completed");
    assert_contains(&result["steps"], "edit a");
    sandbox.undo(&job, &[]).await.success();
    assert!(!sandbox.path("project/a").exists());
}

/// The pause is longer than the 90 s for which a silent bridge is waited for.
#[tokio::test]
async fn a_job_and_a_gateway_that_are_stopped_for_long_catch_up_and_send_nothing_twice() {
    let (sandbox, mut mcp) = worker().await;
    let gateway = sandbox.serve().await;
    mcp.execute(json!({})).await;
    let job = start_thinking(&sandbox, &mut mcp, json!({}), json!([{"shell": "echo once >> log"}])).await;
    sandbox.agent_does(json!([{"waitFor": sandbox.path("go")}, {"say": "Late"}]));
    let request = tokio::spawn(send(gateway.post(&json!({"input": "x"})).timeout(Duration::from_secs(200))));
    sandbox.until_sdk_saw("send", 3).await;

    eventually("one job", async || sandbox.job_processes().len() == 1).await;
    let sleepers = [sandbox.job_processes()[0], Process::of(&gateway.process)];
    sleepers.iter().for_each(|process| process.signal("STOP"));
    sandbox.write("go", "");
    tokio::time::sleep(Duration::from_secs(92)).await;
    sleepers.iter().for_each(|process| process.signal("CONT"));

    let result = mcp.end_of(&job).await;
    assert_eq!(result["status"], "completed");
    assert_eq!(changes(&result), ["log added 1 0 unattributed"]);
    assert_eq!(request.await.unwrap().text(), "Late");
    assert_eq!(sandbox.sdk_saw("send").len(), 3);
}

#[tokio::test]
async fn a_run_whose_bridge_dies_is_not_sent_again() {
    let (sandbox, mut mcp) = worker().await;
    mcp.execute(json!({})).await;
    sandbox.agent_does(json!([{"sleep": 500}, {"crash": true}]));
    assert_eq!(mcp.execute(json!({})).await["error_code"], "cursor_error");
    assert_eq!(sandbox.sdk_saw("send").len(), 2);
}

#[tokio::test]
async fn a_job_runs_after_the_binary_was_replaced_under_an_idle_server() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let install = format!("cp '{BINARY}' ../new && mv ../new ../installed");
    sandbox.shell(&install).await;
    let mut mcp = sandbox.mcp_from(sandbox.path("installed").to_str().unwrap(), &[]).await;
    sandbox.shell(&install).await;
    assert_eq!(mcp.execute(json!({})).await["status"], "completed");

    sandbox.shell("rm ../installed").await;
    assert_contains(mcp.refused("cursor_execute", mcp.task(json!({})), "broken_setup").await, "did not start");
}

#[tokio::test]
async fn a_job_hands_on_the_depth_that_only_its_servers_ancestors_knew() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let host = format!("env -u CURSOR_RELAY_CHILD_outer '{BINARY}' \"$@\"; true");
    let host = sandbox.script("host", &host);
    let sandbox = sandbox.with("CURSOR_RELAY_CHILD_outer", 1);
    assert_eq!(sandbox.mcp_from(&host, &[]).await.execute(json!({})).await["status"], "completed");
    assert_eq!(sandbox.sdk_saw("create")[0]["env"]["CURSOR_RELAY_CHILD_outer"], "1");
}
