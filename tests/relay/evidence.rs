//! Which files a job changed, and which someone else did.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::prelude::*;
use crate::support::mcp::merged;

#[tokio::test]
async fn in_a_dirty_repository_only_the_jobs_changes_count_and_git_is_untouched() {
    let (sandbox, mut mcp) = worker().await;
    let trap = sandbox.script("trap", &format!("touch '{}'", sandbox.path("sprung").display()));
    sandbox.shell(
        &format!(
            "git init -q; echo a > dirty; echo b > staged; echo moved > old; echo '*.log' > .gitignore; git add .
             git commit -qm first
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

    assert_contains(sandbox.undo(&result, &[]).await.stdout, "new: left alone");
    assert_eq!(
        (sandbox.read("project/dirty").as_str(), sandbox.read("project/new").as_str()),
        ("a\nmine\n", "moved\n")
    );
    sandbox.undo(&result, &["--all"]).await;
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
    sandbox.shell("echo x > tool; chmod 644 tool; echo x > '-a \"b\"\nc'; echo x > becomes-folder; mkfifo pipe").await;
    let listing = "find . -mindepth 1 -printf '%p %y %m %l\n' | sort; cat link tool ./-a* bad*";
    let before = sandbox.shell(listing).await;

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
    sandbox.undo(&result, &["--all"]).await.success();
    assert_eq!(sandbox.shell(listing).await, before);
    assert_eq!(project.join("tool").metadata().unwrap().permissions().mode() & 0o777, 0o644);
}

/// Starts a job that thinks until the file `go` exists, and then does `steps`.
pub async fn start_thinking(sandbox: &Sandbox, mcp: &mut Mcp, fields: Value, steps: Value) -> Value {
    let sent = sandbox.prompts_sent().len();
    let mut script = vec![json!({"waitFor": sandbox.path("go")})];
    script.extend(steps.as_array().unwrap().iter().cloned());
    sandbox.agent_does(script.into());
    let job = mcp.start(fields).await;
    sandbox.until_sdk_saw("send", sent + 1).await;
    job
}

/// Writes a file as the user, and waits until a running job has noticed.
pub async fn user_writes(sandbox: &Sandbox, file: &str, text: &str) {
    sandbox.write(&format!("project/{file}"), text);
    eventually("a scan", async || sandbox.everything_in("home/.cursor-relay/journals").contains(text)).await;
}

#[tokio::test]
async fn an_edit_by_the_user_while_the_agent_thinks_is_only_a_concurrent_change() {
    let (sandbox, mut mcp) = worker().await;
    let steps = json!([{"sleep": 1500}, {"shell": "echo x > src"}]);
    let job = start_thinking(&sandbox, &mut mcp, json!({"allowed_files": ["src"]}), steps).await;
    user_writes(&sandbox, "docs/guide.md", "my guide").await;
    sandbox.write("go", "");

    let result = mcp.end_of(&job).await;
    assert_eq!(json!([result["status"], result["concurrent_changes"]]), json!(["completed", ["docs/guide.md"]]));
    assert_eq!(changes(&result), ["src added 1 0 unattributed"]);
    sandbox.undo(&job, &["--all"]).await.success();
    assert_eq!(sandbox.read("project/docs/guide.md"), "my guide");
}

#[tokio::test]
async fn nothing_that_changes_during_a_read_only_job_is_the_jobs() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/notes", "old");
    let job = start_thinking(&sandbox, &mut mcp, json!({"readonly": true}), json!([{"read": "notes"}])).await;
    sandbox.write("project/notes", "mine");
    sandbox.write("go", "");

    let result = mcp.end_of(&job).await;
    assert_eq!(
        json!([result["status"], result["changed_files"], result["concurrent_changes"]]),
        json!(["completed", [], ["notes"]])
    );
    sandbox.undo(&job, &["--all"]).await.success();
    assert_eq!(sandbox.read("project/notes"), "mine");
}

#[tokio::test]
async fn a_commands_write_outside_the_scope_needs_review_however_late_its_events_or_the_write() {
    let (sandbox, mut mcp) = worker().await;
    let in_background = json!({"shell": "(sleep 1.5; echo x > background) >/dev/null 2>&1 &"});
    for (file, steps) in [
        ("plain", json!([{"shell": "echo x > plain"}])),
        ("late", json!([{"delayEvents": 200}, {"shell": "echo x > late"}])),
        ("background", json!([in_background, {"waitFor": sandbox.path("project/background")}, {"sleep": 100}])),
    ] {
        sandbox.agent_does(steps);
        let result = mcp.execute(json!({"allowed_files": ["src"]})).await;
        assert_eq!(json!([result["status"], result["out_of_scope"]]), json!(["needs_review", [file]]), "{result}");
    }
}

#[tokio::test]
async fn a_change_after_a_command_has_ended_is_not_the_jobs() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"shell": "echo first file > src"}, {"waitFor": sandbox.path("go")}]));
    let job = mcp.start(json!({"allowed_files": ["src"]})).await;
    let has_ended = async || sandbox.everything_in("home/.cursor-relay/journals").contains(r#""ended_at":{"#);
    eventually("the command's end", has_ended).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    sandbox.write("project/docs", "mine");
    sandbox.write("go", "");
    let result = mcp.end_of(&job).await;
    assert_eq!(json!([result["status"], result["concurrent_changes"]]), json!(["completed", ["docs"]]), "{result}");
}

#[tokio::test]
async fn a_checkout_that_wipes_another_jobs_work_is_on_record_and_can_be_undone() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell("git init -q; mkdir docs src; echo old | tee docs/a docs/b src/c; git add .; git commit -qm first")
        .await;
    sandbox.write("project/docs/b", "uncommitted\n");
    let wiper =
        start_thinking(&sandbox, &mut mcp, json!({"allowed_files": ["src"]}), json!([{"shell": "git checkout ."}]))
            .await;
    sandbox.agent_does(json!([{"edit": "docs/a", "text": "written by the first job\n"}]));
    assert_eq!(mcp.execute(json!({"allowed_files": ["docs"]})).await["status"], "completed");
    sandbox.write("go", "");

    let result = mcp.end_of(&wiper).await;
    assert_eq!(json!([result["status"], result["out_of_scope"]]), json!(["needs_review", ["docs/a", "docs/b"]]));
    sandbox.undo(&wiper, &["--all"]).await.success();
    assert_eq!(sandbox.shell("cat docs/a docs/b").await, "written by the first job\nuncommitted\n");
}

#[tokio::test]
async fn a_nested_repository_is_seen_as_its_own_git_sees_it() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell(
            "git init -q; printf 'vendor/\\n*.gen\\n' > .gitignore; mkdir -p vendor/lib inner; echo a > vendor/loose
             for nested in vendor/lib inner; do git init -q $nested; echo '*.log' > $nested/.gitignore; echo a > $nested/x.gen; done",
        )
        .await;
    let writes = "echo b | tee -a vendor/loose vendor/lib/x.gen vendor/lib/y.log inner/x.gen inner/y.log";
    sandbox.agent_does(json!([{"shell": writes}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(
        changes(&result),
        ["inner/x.gen modified 1 0 unattributed", "vendor/lib/x.gen modified 1 0 unattributed"]
    );
}

#[tokio::test]
async fn an_edit_of_a_large_file_that_keeps_its_size_and_time_is_seen_and_the_gap_is_named() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("truncate -s 9M large; touch -d 2020-01-01 large").await;
    sandbox.agent_does(json!([{"shell": "echo x | dd of=large conv=notrunc; touch -d 2020-01-01 large"}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(changes(&result), ["large modified unattributed"]);
    assert_contains(&result["notes"], "undo cannot restore: large");
}

#[tokio::test]
async fn brackets_in_a_scope_may_be_part_of_a_name() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "app/[slug]/page.tsx", "text": "x"}]));
    assert_eq!(mcp.execute(json!({"allowed_files": ["app/[slug]/**"]})).await["status"], "completed");
}

#[tokio::test]
async fn a_deletion_is_the_agents_also_when_its_tool_fails_and_it_uses_rm() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/gone", "old\n");
    sandbox.agent_does(json!([{"remove": "gone"}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(changes(&result), ["gone deleted 0 1 observed"]);
    sandbox.undo(&result, &[]).await.success();
    assert_eq!(sandbox.read("project/gone"), "old\n");
}

#[tokio::test]
async fn a_changed_ignore_file_invents_no_changes_and_a_key_is_never_copied() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell(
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
        sandbox.undo(&result, &["--all"]).await.failure(),
        ".env: refused: its earlier content was not kept",
    );
    assert_eq!(sandbox.read("project/private/data"), "x\n");
}

#[tokio::test]
async fn an_edit_that_hides_its_time_is_seen_and_a_long_list_is_paged() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("echo old > same-size; touch -d 2020-01-01 same-size; sleep 0.1").await;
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
async fn ignored_files_count_if_git_tracks_them_or_a_tool_deletes_them() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; echo '*.lock' > .gitignore; echo a > a.lock; echo b > b.lock; git add -f a.lock").await;
    sandbox.agent_does(json!([{"shell": "echo more >> a.lock"}, {"remove": "b.lock"}]));
    let found = changes(&mcp.execute(json!({})).await);
    assert_eq!(found[0], "a.lock modified 1 0 unattributed");
    assert!(found[1].starts_with("b.lock deleted"), "{found:?}");
}

#[tokio::test]
async fn a_repository_of_dotfiles_further_up_hides_nothing() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q ..; echo '*' > ../.gitignore; echo a > a").await;
    sandbox.agent_does(json!([{"shell": "echo more >> a"}]));
    assert_eq!(changes(&mcp.execute(json!({})).await), ["a modified 1 0 unattributed"]);
}

#[tokio::test]
async fn an_ignored_path_is_followed_if_the_scope_names_it() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; printf 'data\\n.env\\n' > .gitignore; mkdir data; echo old | tee data/a .env").await;
    sandbox.agent_does(json!([{"runChecks": true}, {"shell": "rm data/a .env"}]));
    let result = mcp.execute(json!({"allowed_files": ["data/**", ".env"], "checks": ["cat data/a"]})).await;
    assert_eq!(result["checks"][0]["outcome"], "not_run");
    sandbox.undo(&result, &["--all"]).await.success();
    assert_eq!(sandbox.shell("cat data/a .env").await, "old\nold\n");
}

#[tokio::test]
async fn a_new_ignore_rule_hides_new_files_but_not_a_moved_one() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; echo old > a").await;
    sandbox.agent_does(json!([{"shell": "echo lib > .gitignore; mkdir lib; echo x > lib/built; mv a lib/a"}]));
    assert_eq!(
        changes(&mcp.execute(json!({})).await),
        [".gitignore added 1 0 unattributed", "lib/a renamed a 0 0 unattributed"]
    );
}

#[tokio::test]
async fn an_ignore_file_that_could_never_be_read_to_its_end_is_refused() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("mkdir deep; mkfifo ../pipe; ln -s ../../pipe deep/.gitignore").await;
    assert_contains(mcp.refused("cursor_execute", mcp.task(json!({})), "snapshot_failed").await, "deep/.gitignore");
}
