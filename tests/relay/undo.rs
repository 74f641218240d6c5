//! Reverting a job, and never anything else.

use crate::evidence::{start_thinking, user_writes};
use crate::prelude::*;

const LISTING: &str = "find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r cksum";

#[tokio::test]
async fn lines_that_the_user_added_before_or_after_the_agents_edit_stay() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("seq 3 | tee before after").await;
    let steps = json!([{"append": "before", "text": "agent\n"}, {"append": "after", "text": "agent\n"}, {"waitFor": sandbox.path("end")}]);
    let job = start_thinking(&sandbox, &mut mcp, json!({}), steps).await;
    user_writes(&sandbox, "before", "1\n2\n3\nmine\n").await;
    sandbox.write("go", "");
    eventually("its edits", async || mcp.call("cursor_status", job.clone()).await["actions"] == 2).await;
    sandbox.write("project/after", "mine\n1\n2\n3\nagent\n");
    sandbox.write("end", "");

    let result = mcp.end_of(&job).await;
    assert_eq!(changes(&result), ["after modified 1 0 observed", "before modified 1 0 observed"]);
    assert_eq!(result["concurrent_changes"], json!(["after", "before"]));
    sandbox.undo(&job, &[]).await.success();
    assert_eq!(sandbox.shell("cat before after").await, "1\n2\n3\nmine\nmine\n1\n2\n3\n");
}

#[tokio::test]
async fn a_file_whose_lines_both_have_changed_is_refused() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/shared", "old\n");
    sandbox.agent_does(json!([{"edit": "shared", "text": "agent\n"}, {"waitFor": sandbox.path("go")}]));
    let job = mcp.start(json!({})).await;
    eventually("its edit", async || mcp.call("cursor_status", job.clone()).await["actions"] == 1).await;
    assert_contains(sandbox.undo(&job, &[]).await.failure(), "still going");
    sandbox.write("project/shared", "agent, and mine\n");
    sandbox.write("go", "");

    assert_contains(&mcp.end_of(&job).await["notes"], "same lines");
    assert_contains(sandbox.undo(&job, &["--all"]).await.failure(), "shared: refused");
    assert_eq!(sandbox.read("project/shared"), "agent, and mine\n");
}

#[tokio::test]
async fn a_file_that_a_formatter_changed_again_is_reverted_and_its_copy_is_named() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/code", "old");
    sandbox.agent_does(json!([{"edit": "code", "text": "agent"}, {"sleep": 1000}, {"shell": "echo formatted > code"}]));
    let said = sandbox.undo(&mcp.execute(json!({})).await, &[]).await.success();
    let copy = said.lines().next().unwrap().split("its copy is ").nth(1).expect(&said);
    assert_eq!(std::fs::read_to_string(copy).unwrap(), "formatted\n");
    assert_eq!(sandbox.read("project/code"), "old");
}

#[tokio::test]
async fn folders_that_the_job_made_go_and_the_users_empty_one_stays() {
    let (sandbox, mut mcp) = worker().await;
    let before = sandbox.shell(&format!("mkdir empty; {LISTING}")).await;
    sandbox.agent_does(json!([{"edit": "new/deep/file", "text": "x"}, {"edit": "empty/file", "text": "x"}]));
    sandbox.undo(&mcp.execute(json!({})).await, &[]).await.success();
    assert_eq!(sandbox.shell(LISTING).await, before);
}

#[tokio::test]
async fn a_rename_is_undone_whole_or_not_at_all() {
    let (sandbox, mut mcp) = worker().await;
    let before = sandbox.shell(&format!("echo old > old.py; head -c 9000000 /dev/urandom > big.bin; {LISTING}")).await;
    for steps in [
        json!([{"shell": "mv old.py new.py"}, {"edit": "new.py", "text": "edited\n"}]),
        json!([{"edit": "new.py", "text": "rewritten\n"}, {"shell": "rm old.py"}]),
        json!([{"shell": "mkdir data; mv big.bin data/moved"}]),
        json!([{"shell": "mv old.py Old.py"}]),
    ] {
        sandbox.agent_does(steps.clone());
        let job = mcp.execute(json!({})).await;
        let after = sandbox.shell(LISTING).await;
        assert_contains(sandbox.undo(&job, &[]).await.failure(), "--all");
        assert_eq!(sandbox.shell(LISTING).await, after, "{steps}");
        sandbox.undo(&job, &["--all"]).await.success();
        assert_eq!(sandbox.shell(LISTING).await, before, "{steps}");
        assert_contains(sandbox.undo(&job, &["--all"]).await.success(), "already as it was");
    }
}

#[tokio::test]
async fn a_new_name_comes_back_if_the_old_one_cannot_be_restored() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/code", "only copy");
    sandbox.agent_does(json!([{"shell": "mv code moved; mkdir code; mv moved code/new"}]));
    let job = mcp.execute(json!({})).await;
    sandbox.write("project/code/mine", "keeps the folder from going");
    assert_contains(sandbox.undo(&job, &["--all"]).await.failure(), "code/new: refused");
    assert_eq!(sandbox.read("project/code/new"), "only copy");
}

#[tokio::test]
async fn paths_pick_files_and_the_result_and_the_page_show_what_was_undone() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!(["a", "src/b", "src/c", "kept"].map(|name| json!({"edit": name, "text": name}))));
    let job = json!({"job_id": mcp.execute(json!({})).await["job_id"]});
    assert_contains(sandbox.undo(&job, &["a", "typo"]).await.failure(), "typo is not among the changed files");
    assert!(sandbox.path("project/a").exists());

    sandbox.undo(&job, &["a"]).await.success();
    sandbox.shell(&format!("cd src; '{}' undo {} .", crate::support::sandbox::BINARY, job["job_id"])).await;
    assert_eq!(sandbox.shell("ls").await, "kept\n");
    assert_eq!(mcp.end_of(&job).await["undone"], json!(["a", "src/b", "src/c"]));

    let (gateway, page) = (sandbox.serve().await, format!("/runs/{}", job["job_id"].as_str().unwrap()));
    // The heading has one badge, and each file another.
    assert_eq!(gateway.get(&page).await.body.matches(">undone<").count(), 1 + 3);
    assert_contains(gateway.submit(&format!("{page}/undo"), "").await.body, "already as it was");
    assert_eq!(sandbox.shell("ls").await, "");
}

#[tokio::test]
async fn an_undo_does_not_fail_a_job_whose_command_runs_beside_it() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "docs/a", "text": "x"}]));
    let ended = mcp.execute(json!({})).await;
    sandbox.agent_does(json!([{"shell": "touch ../began; until [ -e ../go ]; do sleep 0.05; done"}]));
    let running = mcp.start(json!({"allowed_files": ["src"]})).await;
    sandbox.until_exists("began").await;
    sandbox.undo(&ended, &[]).await.success();
    sandbox.write("go", "");

    let result = mcp.end_of(&running).await;
    assert_eq!(
        json!([result["status"], result["changed_files"], result["concurrent_changes"]]),
        json!(["completed", [], ["docs/a"]])
    );
}

#[tokio::test]
async fn data_does_not_crowd_the_sources_out_of_a_snapshot() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("mkdir data src; for n in $(seq 140); do truncate -s 8000000 data/$n; echo old > src/$n; done").await;
    sandbox.agent_does(json!([{"shell": "for file in src/*; do echo new > $file; done"}]));
    let result = mcp.execute(json!({"allowed_files": ["src"]})).await;
    sandbox.undo(&result, &["--all"]).await.success();
    assert_eq!(sandbox.shell("cat src/* | uniq").await, "old\n");
}
