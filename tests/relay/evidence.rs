//! Which files a job changed, and undoing that.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::prelude::*;
use crate::support::mcp::merged;

/// Each changed file in a few words.
fn changes(result: &Value) -> Vec<String> {
    let describe = |file: &Value| {
        let words =
            ["path", "kind", "from", "added", "removed", "attribution"].into_iter().filter_map(|field| file.get(field));
        words.map(|word| word.as_str().map_or(word.to_string(), Into::into)).collect::<Vec<_>>().join(" ")
    };
    result["changed_files"].as_array().unwrap().iter().map(describe).collect()
}

async fn shell(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox.command("sh").args(["-ec", script]).current_dir(sandbox.path("project"))).await.success()
}

async fn undo(sandbox: &Sandbox, result: &Value, flags: &[&str]) -> crate::support::sandbox::Ran {
    sandbox.relay(&[&["undo", result["job_id"].as_str().unwrap()], flags].concat()).await
}

#[tokio::test]
async fn in_a_dirty_repository_only_the_jobs_changes_count_and_git_is_untouched() {
    let (sandbox, mut mcp) = worker().await;
    let trap = sandbox.script("trap", &format!("touch '{}'", sandbox.path("sprung").display()));
    shell(
        &sandbox,
        &format!(
            "git init -q; echo a > dirty; echo b > staged; echo moved > old; echo '*.log' > .gitignore; git add .
             git -c user.name=t -c user.email=t@example.com commit -qm first
             echo mine >> dirty; echo mine >> staged; git add staged; echo mine > untracked
             echo '* filter=trap' > .gitattributes; git config filter.trap.clean {trap}; git config core.fsmonitor {trap}"
        ),
    )
    .await;
    let git_before = sandbox.everything_in("project/.git");
    sandbox.agent_does(json!([
        {"edit": "dirty", "text": "a\nmine\ntheirs\n"},
        {"shell": "mv old new; printf '\\0\\1' > image.bin; echo x > build.log; touch staged"},
        {"sleep": 30},
        {"edit": "named.log", "text": "x\n"},
    ]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(
        changes(&result),
        [
            "dirty modified 1 0 observed",
            "image.bin added unattributed",
            "named.log added 1 0 observed",
            "new renamed old 0 0 unattributed"
        ]
    );
    assert!(sandbox.everything_in("project/.git") == git_before && !sandbox.path("sprung").exists());

    assert_contains(undo(&sandbox, &result, &[]).await.stdout, "new: left alone");
    assert_eq!(
        (sandbox.read("project/dirty").as_str(), sandbox.read("project/new").as_str()),
        ("a\nmine\n", "moved\n")
    );
    undo(&sandbox, &result, &["--all"]).await;
    assert_eq!((sandbox.read("project/old").as_str(), sandbox.path("project/new").exists()), ("moved\n", false));
}

#[tokio::test]
async fn links_modes_and_odd_names_are_seen_and_restored_outside_a_repository() {
    let (sandbox, mut mcp) = worker().await;
    let project = sandbox.path("project");
    let not_unicode = project.join(std::ffi::OsStr::from_bytes(b"bad\xff"));
    std::fs::write(&not_unicode, "kept").unwrap();
    sandbox.write("cwd/outside", "not ours");
    sandbox.write(".gitignore", "*");
    symlink("../cwd/outside", project.join("link")).unwrap();
    shell(&sandbox, "echo x > tool; chmod 644 tool; echo x > '-a \"b\"\nc'; echo x > becomes-folder; mkfifo pipe")
        .await;
    let listing = "find . -mindepth 1 -printf '%p %y %m %l\n' | sort; cat link tool ./-a* bad*";
    let before = shell(&sandbox, listing).await;

    sandbox.agent_does(json!([{"shell": "ln -sf tool link; chmod +x tool; rm ./-a* bad* becomes-folder; mkdir becomes-folder; echo y > becomes-folder/f"}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(
        changes(&result).iter().map(|change| change.trim_end_matches(" unattributed")).collect::<Vec<_>>(),
        [
            "-a \"b\"\nc deleted 0 1",
            "bad\u{fffd} deleted 0 1",
            "becomes-folder deleted 0 1",
            "becomes-folder/f added 1 0",
            "link modified 1 1",
            "tool modified 0 0"
        ]
    );
    undo(&sandbox, &result, &["--all"]).await.success();
    assert_eq!(shell(&sandbox, listing).await, before);
    assert_eq!(project.join("tool").metadata().unwrap().permissions().mode() & 0o777, 0o644);
}

#[tokio::test]
async fn a_users_edit_is_unattributed_and_undo_loses_nothing() {
    let (sandbox, mut mcp) = worker().await;
    shell(&sandbox, "for name in first second users gone; do echo old > $name; done").await;
    let edit = |name| json!({"edit": name, "text": "agent"});
    sandbox.agent_does(json!([edit("first"), edit("second"), {"remove": "gone"}, {"waitFor": sandbox.path("go")}]));
    let job = mcp.start(json!({})).await;
    sandbox.until_sdk_saw("send", 1).await;
    assert_contains(undo(&sandbox, &job, &[]).await.failure(), "still going");
    sandbox.write("project/users", "mine\n");
    sandbox.write("go", "");
    assert_eq!(changes(&mcp.end_of(&job).await)[3], "users modified 1 1 unattributed");

    sandbox.write("project/second", "edited later");
    assert_contains(undo(&sandbox, &job, &[]).await.failure(), "second: refused: it has changed again since");
    assert_eq!(
        ["first", "second", "users", "gone"].map(|name| sandbox.read(&format!("project/{name}"))),
        ["old\n", "edited later", "mine\n", "old\n"]
    );
    assert_eq!(sandbox.everything_in("home/.cursor-relay/undone"), "agent");

    let page = sandbox.serve().await.submit(&format!("/runs/{}/undo?all", job["job_id"].as_str().unwrap()), "").await;
    assert_contains(page.body, "already as it was");
    assert_eq!(sandbox.read("project/users"), "old\n");
    assert_contains(sandbox.everything_in("home/.cursor-relay/undone"), "mine");
}

#[tokio::test]
async fn a_changed_ignore_file_invents_no_changes_and_a_key_is_never_copied() {
    let (sandbox, mut mcp) = worker().await;
    shell(
        &sandbox,
        &format!(
            "echo private/ > .gitignore; mkdir private; echo x > private/data; echo x > shown; echo {CURSOR_KEY} > .env; sleep 0.05"
        ),
    )
    .await;
    sandbox.agent_does(json!([{"edit": ".gitignore", "text": "shown\n"}, {"edit": ".env", "text": "none"}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(changes(&result), [".env modified observed", ".gitignore modified 1 1 observed"]);
    assert_lacks(sandbox.everything_in("home"), CURSOR_KEY);
    assert_contains(
        undo(&sandbox, &result, &["--all"]).await.failure(),
        ".env: refused: its earlier content was not kept",
    );
    assert_eq!(sandbox.read("project/private/data"), "x\n");
}

#[tokio::test]
async fn an_edit_that_hides_its_time_is_seen_and_a_long_list_is_paged() {
    let (sandbox, mut mcp) = worker().await;
    shell(&sandbox, "echo old > same-size; touch -d 2020-01-01 same-size; sleep 0.1").await;
    mcp.execute(json!({})).await;
    sandbox.agent_does(json!([{"shell": "echo new > same-size; touch -d 2020-01-01 same-size; for n in $(seq 10 59); do echo $n > $n; done"}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(result["changed_files_total"], 51);
    let rest = mcp
        .call(
            "cursor_result",
            merged(json!({"job_id": result["job_id"]}), json!({"files_offset": result["next_files_offset"]})),
        )
        .await;
    assert_eq!(changes(&rest)[10], "same-size modified 1 1 unattributed");
}

#[tokio::test]
async fn undo_keeps_what_a_user_wrote_after_the_agent() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/shared", "old");
    sandbox.agent_does(json!([{"edit": "shared", "text": "agent"}, {"sleep": 300}, {"shell": "echo mine >> shared"}]));
    let result = mcp.execute(json!({})).await;
    assert_contains(undo(&sandbox, &result, &[]).await.stdout, "shared: left alone");
    assert_eq!(sandbox.read("project/shared"), "agentmine\n");
}

#[tokio::test]
async fn ignored_files_count_if_git_tracks_them_or_a_tool_deletes_them() {
    let (sandbox, mut mcp) = worker().await;
    shell(&sandbox, "git init -q; echo '*.lock' > .gitignore; echo a > a.lock; echo b > b.lock; git add -f a.lock")
        .await;
    sandbox.agent_does(json!([{"shell": "echo more >> a.lock"}, {"remove": "b.lock"}]));
    let found = changes(&mcp.execute(json!({})).await);
    assert_eq!(found[0], "a.lock modified 1 0 unattributed");
    assert!(found[1].starts_with("b.lock deleted"), "{found:?}");
}

#[tokio::test]
async fn a_repository_of_dotfiles_further_up_hides_nothing() {
    let (sandbox, mut mcp) = worker().await;
    shell(&sandbox, "git init -q ..; echo '*' > ../.gitignore; echo a > a").await;
    sandbox.agent_does(json!([{"shell": "echo more >> a"}]));
    assert_eq!(changes(&mcp.execute(json!({})).await), ["a modified 1 0 unattributed"]);
}
