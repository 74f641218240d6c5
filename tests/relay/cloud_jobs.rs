//! Jobs in Cursor's cloud, which need no bridge and outlive every process of ours.

use crate::prelude::*;
use crate::support::mcp::merged;

async fn pushed_project() -> (Sandbox, Mcp) {
    let sandbox = Sandbox::new().await;
    sandbox
        .shell(
            "git init -q -b topic; echo old > a; git add .; git commit -qm first
             git remote add origin https://me:s3cret@git.example.com/me/app.git; git update-ref refs/remotes/origin/topic HEAD",
        )
        .await;
    let mcp = sandbox.mcp(&[]).await;
    (sandbox, mcp)
}

fn in_cloud(fields: Value) -> Value {
    merged(json!({"placement": "cloud"}), fields)
}

fn edit(file: &str) -> Step {
    let result =
        json!({"linesAdded": 2, "linesRemoved": 1, "diffString": "-old\n+new", "beforeFullFileContent": "old"});
    Step::Call("edit_file", json!({"path": format!("/workspace/{file}")}), result)
}

fn command(text: &str) -> Step {
    Step::Call("run_terminal_cmd", json!({"command": text}), json!({"stdout": ""}))
}

async fn until_actions(mcp: &mut Mcp, job: &Value, count: usize) {
    eventually("its calls", async || mcp.call("cursor_status", job.clone()).await["actions"] == count).await;
}

#[tokio::test]
async fn the_result_has_the_branch_and_what_the_stream_showed_and_the_agent_is_archived() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.write("project/draft", "uncommitted");
    sandbox.cloud.play(Play::new([
        edit("a"),
        Step::Check("all fine", 0),
        command("git commit -am x && git push"),
        Step::Say("Done.".into()),
    ]));
    let result = mcp.execute(in_cloud(json!({"checks": ["make test"]}))).await;

    assert_eq!(
        json!([result["status"], result["summary"], result["branch"]]),
        json!(["completed", "Done.", "cursor/work-1"])
    );
    assert_eq!(
        json!([result["fetch_command"], result["pull_request_url"]]),
        json!(["git fetch origin cursor/work-1", null])
    );
    assert_eq!(changes(&result), ["a modified 2 1 observed"]);
    assert_eq!(
        result["checks"],
        json!([{"command": "make test", "outcome": "passed", "exit_code": 0, "output": "all fine"}])
    );
    assert_eq!(json!([result["usage"]["input_tokens"], result["usage"]["estimated"]]), json!([15412, false]));
    for words in ["Uncommitted work is not included: draft", "Only the fetched branch is complete"] {
        assert_contains(&result["notes"], words);
    }
    let request = sandbox.cloud.last_request();
    assert_eq!(request["repos"], json!([{"url": "https://git.example.com/me/app", "startingRef": "topic"}]));
    assert_eq!(request["autoCreatePR"], false);
    assert_lacks(sandbox.everything_in("home") + &request.to_string(), "s3cret");
    assert!(sandbox.cloud.with_last_agent(|agent| agent.archived && !agent.deleted));
    assert_contains(sandbox.undo(&result, &[]).await.failure(), "only on its branch");
}

#[tokio::test]
async fn a_pull_request_is_opened_only_on_request() {
    let (sandbox, mut mcp) = pushed_project().await;
    mcp.refused("cursor_execute", mcp.task(json!({"pull_request": true})), "invalid_args").await;
    let result = mcp.execute(in_cloud(json!({"pull_request": true}))).await;
    assert_eq!(result["pull_request_url"], "https://git.example.com/me/app/pull/7");
    let page = sandbox.serve().await.get(&format!("/runs/{}", result["job_id"].as_str().unwrap())).await.body;
    assert!(page.contains("/pull/7") && page.contains("git fetch origin") && !page.contains(">Undo<"));
}

#[tokio::test]
async fn what_the_remote_lacks_is_refused_before_anything_starts() {
    let (sandbox, mut mcp) = pushed_project().await;
    for (change, words) in [
        ("git commit -q --allow-empty -m more", "Push it first"),
        ("git checkout -q --detach", "No branch"),
        ("git checkout -q -b other origin/topic; git remote set-url origin ../bare", "not on a git host"),
        ("git remote remove origin", "no remote"),
    ] {
        sandbox.shell(change).await;
        assert_contains(mcp.refused("cursor_execute", mcp.task(in_cloud(json!({}))), "not_pushed").await, words);
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 0);
}

#[tokio::test]
async fn a_check_counts_only_if_nothing_could_have_changed_a_file_since() {
    let (sandbox, mut mcp) = pushed_project().await;
    for (steps, outcome) in [
        (vec![Step::Check("boom", 2)], "failed"),
        (vec![Step::Check("", 0), edit("a")], "not_run"),
        (vec![Step::Check("", 0), command("sed -i s/a/b/ a")], "not_run"),
        (vec![Step::Check("", 0), Step::Tool("edit_file")], "not_run"),
        (vec![command("make test")], "not_run"),
    ] {
        sandbox.cloud.play(Play::new(steps));
        let result = mcp.execute(in_cloud(json!({"checks": ["make test"]}))).await;
        assert_eq!(json!([result["status"], result["checks"][0]["outcome"]]), json!(["needs_review", outcome]));
    }
}

#[tokio::test]
async fn an_edit_outside_the_scope_cancels_the_run() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.cloud.play(Play::new([edit("other"), Step::Hang]));
    let result = mcp.execute(in_cloud(json!({"allowed_files": ["a"]}))).await;
    assert_eq!(json!([result["status"], result["out_of_scope"]]), json!(["scope_violation", ["other"]]));
    assert!(sandbox.cloud.with_last_agent(|agent| agent.cancelled && agent.archived));
}

#[tokio::test]
async fn a_job_is_picked_up_after_a_kill_or_a_shutdown_and_runs_once() {
    for is_killed in [true, false] {
        let (sandbox, mut mcp) = pushed_project().await;
        sandbox.cloud.play(Play::new([edit("a"), Step::Hang]));
        mcp.begin("cursor_execute", mcp.task(in_cloud(json!({})))).await;
        eventually("the job", async || mcp.call("cursor_jobs", json!({})).await["jobs"] != json!([])).await;
        let job = json!({"job_id": mcp.call("cursor_jobs", json!({})).await["jobs"][0]["job_id"]});
        until_actions(&mut mcp, &job, 1).await;
        if is_killed {
            sandbox.kill_everything().await;
        } else {
            mcp.hang_up().await;
            sandbox.job_processes()[0].signal("TERM");
            eventually("its exit", async || sandbox.processes().is_empty()).await;
        }

        sandbox
            .cloud
            .with_last_agent(|agent| agent.play = Play::new([edit("a"), edit("b"), Step::Say("Done.".into())]));
        let _gateway = sandbox.serve().await;
        let result = sandbox.mcp(&[]).await.end_of(&job).await;
        assert_eq!(json!([result["status"], result["summary"]]), json!(["completed", "Done."]));
        assert_eq!(changes(&result), ["a modified 2 1 observed", "b modified 2 1 observed"]);
        assert_eq!([Route::Create, Route::Cancel, Route::Delete].map(|route| sandbox.cloud.count(route)), [1, 0, 0]);
    }
}

#[tokio::test]
async fn what_the_stream_showed_is_kept_when_it_has_expired() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.cloud.play(Play::new([edit("a"), Step::Check("", 0), Step::Hang]));
    let job = mcp.start(in_cloud(json!({"checks": ["make test"]}))).await;
    until_actions(&mut mcp, &job, 2).await;
    sandbox.kill_everything().await;
    sandbox.cloud.with_last_agent(|agent| agent.play = Play::saying(&["Done."]));
    sandbox.cloud.fail(Route::Stream, [Fault::error(410, "stream_expired", "Gone")]);

    let result = sandbox.mcp(&[]).await.end_of(&job).await;
    assert_eq!(changes(&result), ["a modified 2 1 observed"]);
    assert_eq!(
        json!([result["status"], result["summary"], result["checks"][0]["outcome"]]),
        json!(["needs_review", "Done.", "not_run"])
    );
}

#[tokio::test]
async fn a_job_that_is_killed_while_its_create_is_unanswered_gets_no_second_agent() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.cloud.fail(Route::Create, [Fault::SlowReply(Duration::from_secs(600))]);
    let job = mcp.start(in_cloud(json!({}))).await;
    eventually("the agent", async || sandbox.cloud.agents_made() == 1).await;
    sandbox.kill_everything().await;
    assert_eq!(sandbox.mcp(&[]).await.end_of(&job).await["status"], "completed");
    assert_eq!(sandbox.cloud.agents_made(), 1);
}

#[tokio::test]
async fn a_cancel_reaches_cursor_after_a_kill_and_through_an_outage() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.cloud.play(Play::new([edit("a"), Step::Hang]));
    let job = mcp.start(in_cloud(json!({}))).await;
    until_actions(&mut mcp, &job, 1).await;
    sandbox.kill_everything().await;
    sandbox.cloud.fail(Route::Cancel, [Fault::error(503, "unavailable", "Later")]);
    assert_contains(sandbox.in_project(&["job", "cancel", "last"]).await.success(), "cancelled");
    assert!(sandbox.cloud.with_last_agent(|agent| agent.cancelled && agent.archived && !agent.deleted));
}

#[tokio::test]
async fn a_follow_up_wakes_the_same_agent_and_is_sent_once_even_if_its_reply_is_lost() {
    let (sandbox, mut mcp) = pushed_project().await;
    let first = mcp.execute(in_cloud(json!({}))).await;
    sandbox.cloud.fail(Route::FollowUp, [Fault::LoseReply]);
    sandbox.cloud.play(Play::saying(&["Again."]));
    let second = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "More please"})).await;
    assert_eq!(
        json!([second["status"], second["summary"], second["branch"]]),
        json!(["completed", "Again.", "cursor/work-1"])
    );
    assert_eq!((sandbox.cloud.agents_made(), sandbox.cloud.count(Route::FollowUp)), (1, 1));
    sandbox.cloud.with_last_agent(|agent| {
        assert_contains(&agent.follow_ups[0]["prompt"]["text"], "More please");
        assert!(agent.archived);
    });
}

#[tokio::test]
async fn a_repository_that_cursor_cannot_reach_fails_with_cursors_words() {
    let (sandbox, mut mcp) = pushed_project().await;
    sandbox.cloud.fail(Route::Create, [Fault::error(400, "validation_error", "Failed to verify existence of branch")]);
    assert_contains(
        mcp.refused("cursor_execute", mcp.task(in_cloud(json!({}))), "cursor_rejected").await,
        "existence of branch",
    );
}
