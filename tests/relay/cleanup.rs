//! What delegated work leaves on disk goes in time, and nothing else does.

use crate::prelude::*;

const SNAPSHOTS: &str = "home/.cursor-relay/snapshots";
const CURSOR_PROJECTS: &str = "home/.cursor/projects";

/// Makes it look as if this much time had passed since anything below the folder was written.
async fn age(sandbox: &Sandbox, folder: &str, time: &str) {
    sandbox.shell(&format!("find ../{folder} -exec touch -h -d '{time} ago' {{}} +")).await;
}

/// Starts a process, and waits until it has cleaned up. The snapshots' turn comes last.
async fn clean_up(sandbox: &Sandbox) {
    let outdated = format!("{SNAPSHOTS}/{}", "0".repeat(32));
    sandbox.write(&format!("{outdated}/lock"), "");
    sandbox.write(&format!("{outdated}/index-1"), "");
    let mcp = sandbox.mcp(&[]).await;
    eventually("the clean-up", async || !sandbox.path(&format!("{outdated}/index-1")).exists()).await;
    mcp.hang_up().await;
}

#[tokio::test]
async fn the_next_job_drops_a_deleted_file_from_the_cache_and_can_still_be_undone() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("echo first secret > private; echo the kept text > kept").await;
    mcp.execute(json!({})).await;
    sandbox.write("project/private", "second secret");
    mcp.execute(json!({})).await;
    assert_contains(sandbox.everything_in(SNAPSHOTS), "first secret");

    sandbox.shell("rm private").await;
    sandbox.agent_does(json!([{"edit": "kept", "text": "changed"}]));
    let job = mcp.execute(json!({})).await;
    assert_lacks(sandbox.everything_in(SNAPSHOTS), "secret");
    sandbox.undo(&job, &[]).await.success();
    assert_eq!(sandbox.read("project/kept"), "the kept text\n");
}

#[tokio::test]
async fn a_running_job_keeps_its_originals_when_another_job_drops_them_from_the_cache() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("mkdir a; echo original > a/file").await;
    sandbox.agent_does(json!([{"remove": "a/file"}, {"waitFor": sandbox.path("go")}]));
    let first = mcp.start(json!({"allowed_files": ["a"]})).await;
    eventually("the deletion", async || !sandbox.path("project/a/file").exists()).await;
    mcp.execute(json!({"allowed_files": ["b"]})).await;
    assert_lacks(sandbox.everything_in(SNAPSHOTS), "original");

    sandbox.write("go", "");
    mcp.end_of(&first).await;
    sandbox.undo(&first, &["--all"]).await.success();
    assert_eq!(sandbox.read("project/a/file"), "original\n");
}

#[tokio::test]
async fn without_another_job_the_cache_forgets_deleted_files_and_lines_after_an_hour() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("echo one secret > deleted; echo another secret > edited; echo the kept text > kept").await;
    mcp.execute(json!({})).await;
    mcp.execute(json!({"placement": "copy"})).await;
    sandbox.shell("rm deleted; echo harmless > edited").await;
    age(&sandbox, SNAPSHOTS, "2 hours").await;

    clean_up(&sandbox).await;
    eventually("their removal", async || !sandbox.everything_in(SNAPSHOTS).contains("secret")).await;
    assert_contains(sandbox.everything_in(SNAPSHOTS), "the kept text");
    sandbox.agent_does(json!([{"edit": "kept", "text": ""}, {"edit": "edited", "text": ""}]));
    sandbox.undo(&mcp.execute(json!({})).await, &[]).await.success();
    assert_eq!(sandbox.shell("cat kept edited").await, "the kept text\nharmless\n");
}

#[tokio::test]
async fn the_cache_and_the_copy_of_a_project_that_is_left_alone_go() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/file", "the project's text");
    mcp.execute(json!({})).await;
    mcp.execute(json!({"placement": "copy"})).await;
    eventually("the jobs' end", async || sandbox.job_processes().is_empty()).await;
    age(&sandbox, "home/.cursor-relay", "15 days").await;

    let _cleaning = sandbox.mcp(&[]).await;
    eventually("their removal", async || !sandbox.everything_in("home").contains("the project's text")).await;
}

#[tokio::test]
async fn what_undo_overwrote_is_kept_for_thirty_days() {
    let (sandbox, mut mcp) = worker().await;
    let undone = "home/.cursor-relay/undone";
    sandbox.agent_does(json!([{"edit": "file", "text": "the agent's text"}]));
    sandbox.undo(&mcp.execute(json!({})).await, &[]).await.success();
    sandbox.write(&format!("{undone}/mine/notes/file"), "the user's text");

    age(&sandbox, undone, "29 days").await;
    clean_up(&sandbox).await;
    assert_contains(sandbox.everything_in(undone), "the agent's text");
    age(&sandbox, undone, "31 days").await;
    clean_up(&sandbox).await;
    assert_eq!(sandbox.everything_in(undone), "the user's text");
}

#[tokio::test]
async fn a_sessions_record_goes_ninety_days_after_its_last_use() {
    let sandbox = Sandbox::new().await;
    let sessions = "home/.cursor-relay/acp-sessions";
    sandbox.write(&format!("{sessions}/left/history"), "left alone");
    sandbox.write(&format!("{sessions}/resumed/history"), "");
    age(&sandbox, sessions, "91 days").await;
    sandbox.write(&format!("{sessions}/resumed/history"), "used again");

    clean_up(&sandbox).await;
    assert_eq!(sandbox.everything_in(sessions), "used again");
}

#[tokio::test]
async fn the_clis_own_sessions_stay_even_behind_a_link_in_our_home_folder() {
    let sandbox = Sandbox::new().await;
    sandbox.write("home/.cursor/acp-sessions/old/history", "the user's");
    sandbox.shell("mkdir ~/.cursor-relay; ln -s ~/.cursor/acp-sessions ~/.cursor-relay/").await;
    age(&sandbox, "home", "1 year").await;

    clean_up(&sandbox).await;
    assert_eq!(sandbox.read("home/.cursor/acp-sessions/old/history"), "the user's");
}

/// Starts a job that has had the SDK write a long output to a file, beside which Cursor's editor has one of its own.
async fn job_with_long_output(sandbox: &Sandbox, mcp: &mut Mcp) {
    sandbox.agent_does(json!([{"shell": "yes long output | head -n 5000"}, {"waitFor": sandbox.path("go")}]));
    mcp.start(json!({})).await;
    eventually("its output", async || sandbox.everything_in(CURSOR_PROJECTS).contains("long output")).await;
    sandbox.shell("cd ~/.cursor/projects/*/agent-tools; printf editor > other.txt").await;
}

#[tokio::test]
async fn the_sdks_output_goes_with_its_job_and_the_editors_stays() {
    let (sandbox, mut mcp) = worker().await;
    job_with_long_output(&sandbox, &mut mcp).await;
    sandbox.write("go", "");
    eventually("its removal", async || sandbox.everything_in(CURSOR_PROJECTS) == "editor").await;
}

#[tokio::test]
async fn the_sdks_output_of_a_killed_job_goes_later() {
    let (sandbox, mut mcp) = worker().await;
    job_with_long_output(&sandbox, &mut mcp).await;
    clean_up(&sandbox).await;
    assert_contains(sandbox.everything_in(CURSOR_PROJECTS), "long output");

    sandbox.kill_everything().await;
    age(&sandbox, CURSOR_PROJECTS, "15 days").await;
    clean_up(&sandbox).await;
    assert_eq!(sandbox.everything_in(CURSOR_PROJECTS), "editor");
}
