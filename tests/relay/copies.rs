//! Jobs in a private copy, and applying their patches.

use crate::prelude::*;
use crate::support::mcp::merged;

async fn in_copy(sandbox: &Sandbox, mcp: &mut Mcp, steps: Value) -> Value {
    sandbox.agent_does(steps);
    mcp.execute(json!({"placement": "copy"})).await
}

/// Returns the folder that the latest agent worked in.
pub fn last_folder(sandbox: &Sandbox) -> String {
    let opened = sandbox.sdk_log().into_iter().rfind(|entry| entry["kind"] == "create" || entry["kind"] == "resume");
    opened.unwrap()["options"]["local"]["cwd"].as_str().unwrap().to_owned()
}

async fn until_idle(sandbox: &Sandbox) {
    eventually("the end of each job's process", async || sandbox.job_processes().is_empty()).await;
}

#[tokio::test]
async fn a_copy_has_the_uncommitted_work_and_the_project_is_untouched_until_apply() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell(
            "git init -q; printf 'node_modules\\n.env\\nsecret\\n' > .gitignore; echo .env > .worktreeinclude; echo old | tee a gone; git add .; git commit -qm first
             echo dirty > a; mkdir node_modules; echo x | tee untracked node_modules/dep .env secret
             printf '#!/bin/sh\\ntouch ../hooked' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit",
        )
        .await;
    let before = sandbox.everything_in("project");
    let work = "cat a untracked node_modules/dep .env > seen; test -e secret || rm gone; git log --format=%s >> seen
                git add seen; git -c user.name=t -c user.email=t@example.com commit -qm mine";
    let job = in_copy(&sandbox, &mut mcp, json!([{"shell": work}])).await;
    assert_eq!(json!([job["status"], job["patch"]]), json!(["completed", "waiting"]));
    assert_eq!(changes(&job), ["gone deleted 0 1 observed", "seen added 5 0 observed"]);
    assert!(sandbox.everything_in("project") == before);
    assert!(!std::path::Path::new(&last_folder(&sandbox)).with_file_name("hooked").exists());
    assert_contains(sandbox.undo(&job, &[]).await.failure(), "has not been applied");

    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["applied_files"], json!(["gone", "seen"]));
    assert_eq!(sandbox.shell("cat seen; test ! -e gone; test ! -e .cursor").await, "dirty\nx\nx\nx\nfirst\n");
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["error_code"], "conflict");

    assert_eq!(mcp.on_job("cursor_undo", &job, json!({})).await["complete"], true);
    assert_eq!(sandbox.shell("cat gone; test ! -e seen").await, "old\n");
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({"discard": true})).await["patch"], "discarded");
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["error_code"], "conflict");
}

#[tokio::test]
async fn apply_merges_with_the_users_work_and_undo_leaves_that() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/a", "1\r\n2\r\n3\r\n");
    let job = in_copy(&sandbox, &mut mcp, json!([{"append": "a", "text": "agent\r\n"}])).await;
    sandbox.write("project/a", "mine\r\n1\r\n2\r\n3\r\n");
    assert_contains(&mcp.on_job("cursor_apply", &job, json!({})).await["notes"], "checks have not seen: a");
    assert_eq!(sandbox.read("project/a"), "mine\r\n1\r\n2\r\n3\r\nagent\r\n");
    sandbox.undo(&job, &[]).await.success();
    assert_eq!(sandbox.read("project/a"), "mine\r\n1\r\n2\r\n3\r\n");
}

#[tokio::test]
async fn a_conflict_is_named_and_nothing_is_written() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("echo old | tee both clean deleted; printf '\\0a' > binary; mkdir linked").await;
    let work = "echo agent | tee both clean deleted added linked/new; printf '\\0b' > binary";
    sandbox.write("project/linked/keep", "");
    let job = in_copy(&sandbox, &mut mcp, json!([{"shell": work}])).await;
    sandbox.shell("echo mine | tee both added; rm deleted; printf '\\0c' > binary; mv linked ../elsewhere; ln -s ../elsewhere linked").await;
    let before = sandbox.everything_in("project");

    let refused = mcp.on_job("cursor_apply", &job, json!({})).await;
    assert_eq!(refused["conflicts"], json!(["added", "binary", "both", "deleted", "linked/new"]));
    assert_eq!(json!([refused["error_code"], refused["patch"]]), json!(["apply_conflict", "waiting"]));
    assert!(sandbox.everything_in("project") == before);
}

#[tokio::test]
async fn an_apply_that_cannot_write_one_file_takes_the_others_back() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("mkdir locked; echo old | tee a locked/b").await;
    let job = in_copy(&sandbox, &mut mcp, json!([{"shell": "echo new | tee a added locked/b"}])).await;
    let apply = format!(
        "mount --bind -o ro locked locked; ! '{}' job apply {}",
        crate::support::sandbox::BINARY,
        job["job_id"].as_str().unwrap()
    );
    assert_contains(
        sandbox.shell(&format!("unshare --mount --map-root-user sh -ec \"{apply}\"")).await,
        "Read-only file system",
    );
    assert_eq!(sandbox.shell("cat a locked/b; ls").await, "old\nold\na\nlocked\n");
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["patch"], "applied");
}

#[tokio::test]
async fn what_is_beyond_the_scope_is_left_out() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/keep", "");
    sandbox.agent_does(json!([{"shell": "echo x | tee inside outside"}]));
    let job = mcp.execute(json!({"placement": "copy", "allowed_files": ["inside"]})).await;
    assert_eq!(json!([job["status"], job["out_of_scope"]]), json!(["needs_review", ["outside"]]));
    assert_contains(&mcp.on_job("cursor_apply", &job, json!({})).await["notes"], "beyond the scope: outside");
    assert_eq!(sandbox.shell("ls").await, "inside\nkeep\n");
}

#[tokio::test]
async fn apply_and_undo_need_the_jobs_own_project_and_wait_for_a_job_that_holds_the_file() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"hang": true}]));
    let holder = mcp.start(json!({})).await;
    sandbox.until_sdk_saw("send", 1).await;
    let job = in_copy(&sandbox, &mut mcp, json!([{"edit": "a", "text": "x"}])).await;
    for tool in ["cursor_apply", "cursor_undo"] {
        assert_eq!(mcp.on_job(tool, &job, json!({"cwd": sandbox.path("cwd")})).await["error_code"], "scope_rejected");
    }
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["error_code"], "scope_conflict");
    mcp.call("cursor_cancel", holder).await;
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["patch"], "applied");

    let tools = mcp.request("tools/list", json!({})).await["result"]["tools"].take();
    let writers =
        tools.as_array().unwrap().iter().filter(|tool| tool["name"] == "cursor_apply" || tool["name"] == "cursor_undo");
    assert_eq!(writers.filter(|tool| tool["annotations"]["destructiveHint"] == true).count(), 2);
}

#[tokio::test]
async fn a_follow_up_goes_on_in_the_same_copy_and_its_patch_has_both() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("echo old | tee a b").await;
    let first =
        in_copy(&sandbox, &mut mcp, json!([{"edit": "a", "text": "first\n"}, {"shell": "rm b; echo x > dropped"}]))
            .await;
    let folder = last_folder(&sandbox);
    sandbox.agent_does(json!([{"append": "a", "text": "second\n"}, {"shell": "rm dropped"}]));
    let second = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "More"})).await;
    assert_eq!((last_folder(&sandbox), sandbox.sdk_saw("resume").len()), (folder, 1));
    assert_eq!(changes(&second), ["a modified 2 1 observed", "b deleted 0 1 observed"]);

    mcp.on_job("cursor_apply", &second, json!({})).await;
    assert_eq!(sandbox.shell("ls; cat a").await, "a\nfirst\nsecond\n");
    assert_eq!(mcp.end_of(&json!({"job_id": first["job_id"]})).await["patch"], "discarded");

    sandbox.write("project/mine", "");
    sandbox.agent_does(json!([{"shell": "ls > listed"}]));
    let third = mcp.call("cursor_followup", json!({"job_id": second["job_id"], "prompt": "More"})).await;
    assert_eq!(changes(&third), ["listed added 3 0 observed"]);
}

#[tokio::test]
async fn a_waiting_patch_outlives_its_copy_and_the_retention_time() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/a", "old\n");
    let first = in_copy(&sandbox, &mut mcp, json!([{"append": "a", "text": "first\n"}])).await;
    mcp.execute(json!({"readonly": true})).await;
    until_idle(&sandbox).await;
    std::fs::remove_dir_all(sandbox.path("home/.cursor-relay/copies")).unwrap();
    let age = r#"UPDATE runs SET created_at = 0; UPDATE preferences SET body = '{"retention_days": 1}'"#;
    sqlx::raw_sql(age).execute(&mut sandbox.database().await).await.unwrap();
    let gateway = sandbox.serve().await;
    eventually("the pruning", async || gateway.runs().await.len() == 1).await;

    sandbox.agent_does(json!([{"append": "a", "text": "second\n"}]));
    let second = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "More"})).await;
    let page = format!("/runs/{}", second["job_id"].as_str().unwrap());
    assert_contains(gateway.get(&page).await.body, ">Apply<");
    assert_contains(gateway.submit(&format!("{page}/apply"), "").await.body, "<code>a</code> applied");
    assert_eq!(sandbox.read("project/a"), "old\nfirst\nsecond\n");
}

#[tokio::test]
async fn a_reused_copy_has_nothing_of_the_job_before() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; echo ignored > .gitignore; mkdir folder; echo old | tee a b folder/c; touch -d 2020-01-01 a; sleep 0.1").await;
    sandbox.write("cwd/precious", "kept");
    let litter = format!(
        "echo new > a; touch -d 2020-01-01 a; touch ignored; rm -r folder; ln -s '{}' folder; git branch left",
        sandbox.path("cwd").display()
    );
    let job = in_copy(&sandbox, &mut mcp, json!([{"shell": litter}])).await;
    mcp.on_job("cursor_apply", &job, json!({"discard": true})).await;
    let folder = last_folder(&sandbox);
    until_idle(&sandbox).await;
    sandbox.shell("rm b; echo new > d").await;

    sandbox.agent_does(json!([{"runChecks": true}]));
    let check = "ls; cat a folder/c; git branch; find a -newermt 2021-01-01";
    let result = mcp.execute(json!({"placement": "copy", "checks": [check]})).await;
    assert_eq!((last_folder(&sandbox), &result["checks"][0]["output"]), (folder, &json!("a\nd\nfolder\nold\nold\na")));
    assert_eq!(sandbox.everything_in("cwd"), "kept");
}

#[tokio::test]
async fn a_batch_takes_eight_copies_and_the_copies_of_a_project_stay_at_that() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/a", "old");
    let task = mcp.task(json!({"placement": "copy"}));
    mcp.refused("cursor_batch_execute", json!({"tasks": vec![&task; 9]}), "invalid_args").await;
    (0..8).for_each(|_| sandbox.agent_does(json!([{"edit": "a", "text": "new"}])));
    let results = mcp.call("cursor_batch_execute", json!({"tasks": vec![&task; 8]})).await["results"].take();
    until_idle(&sandbox).await;
    in_copy(&sandbox, &mut mcp, json!([])).await;
    assert_eq!(sandbox.shell("ls -d ../home/.cursor-relay/copies/*/ | wc -l").await, "8\n");
    for result in results.as_array().unwrap() {
        assert_eq!(mcp.on_job("cursor_apply", result, json!({})).await["patch"], "applied");
    }
}

#[tokio::test]
async fn an_old_copy_is_removed_without_following_its_links() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("cwd/precious", "kept");
    sandbox.shell("ln -s ../cwd link").await;
    assert_contains(
        &in_copy(&sandbox, &mut mcp, json!([])).await["notes"],
        "lead out of the copy, to the real folders: link",
    );
    let old = last_folder(&sandbox);
    until_idle(&sandbox).await;
    sandbox.shell("touch -d 2020-01-01 ../home/.cursor-relay/copies/*/holder").await;
    mcp.execute(json!({"placement": "copy", "cwd": sandbox.path("cwd")})).await;
    until_idle(&sandbox).await;
    assert!(!std::path::Path::new(&old).exists());
    assert_eq!(sandbox.read("cwd/precious"), "kept");
}

#[tokio::test]
async fn paths_to_the_project_are_the_copys_and_an_edit_of_the_original_is_stopped() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; mkdir app; echo old | tee app/a top; ln -s project ../alias").await;
    let (app, alias) = (sandbox.path("project/app").display().to_string(), sandbox.path("alias").display().to_string());
    sandbox.agent_does(json!([{"edit": "a", "text": "new"}, {"runChecks": true}]));
    let task = json!({"placement": "copy", "cwd": app, "objective": format!("Change {app}/a")});
    let checks = json!({"checks": [format!("grep new {app}/a"), format!("grep -h new {alias}/app/a ../top")]});
    assert_eq!(mcp.execute(merged(task.clone(), checks)).await["status"], "completed");
    assert_contains(&sandbox.prompts_sent()[0], &format!("Change {}/a", last_folder(&sandbox)));
    assert_lacks(&sandbox.prompts_sent()[0], &app);

    sandbox.agent_does(json!([{"streamFor": 300}, {"edit": format!("{app}/a"), "text": "new"}, {"hang": true}]));
    let stray = mcp.execute(task).await;
    assert_eq!(json!([stray["status"], stray["out_of_scope"]]), json!(["scope_violation", [format!("{app}/a")]]));
    sandbox.undo(&stray, &[]).await.success();
    assert_eq!(sandbox.read("project/app/a"), "old\n");
}

#[tokio::test]
async fn a_copy_that_fails_runs_nothing() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; touch a .git/MERGE_HEAD").await;
    assert_contains(
        mcp.refused("cursor_execute", mcp.task(json!({"placement": "copy"})), "copy_failed").await,
        "merge",
    );
    assert_eq!(sandbox.sdk_saw("send").len(), 0);
}

#[tokio::test]
async fn a_copy_has_our_policy_whatever_the_project_brings_and_cannot_change_it() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("cwd/sandbox.json", "the project's");
    sandbox.shell("ln -s ../cwd .cursor").await;
    let steps = json!([{"shell": "grep -c workspace_readwrite .cursor/sandbox.json > found"}, {"shell": "echo {} > .cursor/sandbox.json"}, {"hang": true}]);
    let result = in_copy(&sandbox, &mut mcp, steps).await;
    assert_eq!(result["status"], "scope_violation");
    mcp.on_job("cursor_apply", &result, json!({})).await;
    assert_eq!(
        (sandbox.read("project/found").as_str(), sandbox.read("cwd/sandbox.json").as_str()),
        ("1\n", "the project's")
    );
}

#[tokio::test]
async fn the_patch_of_a_killed_job_can_be_applied() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/a", "old");
    sandbox.agent_does(json!([{"edit": "a", "text": "new"}, {"hang": true}]));
    let job = mcp.start(json!({"placement": "copy"})).await;
    eventually("its edit", async || mcp.call("cursor_status", job.clone()).await["actions"] == 1).await;
    sandbox.kill_everything().await;
    sandbox.in_project(&["job", "apply", "last"]).await.success();
    assert_eq!(sandbox.read("project/a"), "new");
}

#[tokio::test]
async fn a_move_out_of_the_scope_is_left_out_whole() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("mkdir src; echo a > src/a.py; echo b > src/b.rs").await;
    sandbox.agent_does(json!([{"shell": "mkdir lib; mv src/* lib; echo more >> lib/b.rs; echo x > src/new"}]));
    let job = mcp.execute(json!({"placement": "copy", "allowed_files": ["src"]})).await;
    assert_eq!(mcp.on_job("cursor_apply", &job, json!({})).await["applied_files"], json!(["src/new"]));
}

#[tokio::test]
async fn a_check_that_saw_what_the_patch_does_not_carry_is_not_passed() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.shell("git init -q; echo node_modules > .gitignore; mkdir node_modules; echo old | tee a b node_modules/c; sleep 0.1").await;
    for (file, words) in [("b", "that the patch leaves out"), ("node_modules/c", "no patch carries")] {
        sandbox.agent_does(json!([{"shell": format!("echo fixed > {file}")}, {"runChecks": true}]));
        let job = mcp
            .execute(json!({"placement": "copy", "allowed_files": ["a"], "checks": [format!("grep fixed {file}")]}))
            .await;
        assert_eq!(json!([job["status"], job["checks"][0]["outcome"]]), json!(["needs_review", "not_run"]));
        assert_contains(&job["notes"], words);
    }
}

#[tokio::test]
async fn a_copy_of_a_clean_tree_is_clean_and_has_its_empty_folders_and_what_the_scope_names() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell(
            "git init -q; echo data > .gitignore; git add .; git commit -qm first; mkdir logs data; echo old > data/a",
        )
        .await;
    sandbox.agent_does(json!([{"append": "data/a", "text": "new\n"}, {"runChecks": true}]));
    let checks = ["test -z \"$(git status --porcelain)\"", "test -d logs"];
    let job = mcp.execute(json!({"placement": "copy", "allowed_files": ["data"], "checks": checks})).await;
    assert_eq!(job["status"], "completed", "{job}");
    mcp.on_job("cursor_apply", &job, json!({})).await;
    assert_eq!(sandbox.read("project/data/a"), "old\nnew\n");
}

#[tokio::test]
async fn a_patch_that_cannot_be_applied_says_so_and_one_that_is_taken_back_stops_waiting() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/a", "old");
    let first = in_copy(&sandbox, &mut mcp, json!([{"shell": "truncate -s 9M large"}])).await;
    assert_contains(&first["notes"], "cannot be applied");
    sandbox.agent_does(json!([{"shell": "rm large"}]));
    let second = mcp.call("cursor_followup", json!({"job_id": first["job_id"], "prompt": "Remove it"})).await;
    assert_eq!(
        json!([second["patch"], mcp.end_of(&json!({"job_id": first["job_id"]})).await["patch"]]),
        json!([null, "discarded"])
    );
}
