//! Reviews: the worker is given the change, and its whole answer comes back.

use crate::prelude::*;

#[tokio::test]
async fn a_review_sees_the_uncommitted_change_and_runs_nothing_that_the_repository_configures() {
    let (sandbox, _) = worker().await;
    let trap = sandbox.script("trap", &format!("touch '{}'; cat", sandbox.path("sprung").display()));
    sandbox
        .shell(&format!(
            "git init -q; git init -q module; echo old | tee edited staged removed module/inner; echo ignored > .gitignore
             git -C module add .; git -C module commit -qm inner; git add . 2>/dev/null; git commit -qm first
             echo 'edited line' > edited; echo 'staged line' > staged; git add staged; rm removed; echo new > module/inner
             echo 'new line ```' > 'new é*'; echo 'unwanted line' > ignored; echo {CURSOR_KEY} > key
             for repository in . module; do
               echo '* filter=trap diff=trap' > $repository/.gitattributes
               for key in filter.trap.clean diff.trap.textconv diff.trap.command diff.external core.fsmonitor core.pager; do git -C $repository config $key {trap}; done
             done
             cp {trap} .git/hooks/post-index-change"
        ))
        .await;
    let git_before = sandbox.everything_in("project/.git");
    let answer = "A finding. ".repeat(2000);
    sandbox.agent_does(json!([{"say": answer}]));
    assert_contains(sandbox.in_project(&["review", "the error paths"]).await.success(), answer.trim());

    let brief = sandbox.prompts_sent().remove(0);
    for words in [
        "You review a change",
        "the error paths",
        "+edited line",
        "+staged line",
        "deleted file",
        "new é*",
        "+new line ```",
        "````diff",
    ] {
        assert_contains(&brief, words);
    }
    ["unwanted line", CURSOR_KEY].iter().for_each(|words| assert_lacks(&brief, words));
    assert_lacks(&sandbox.sdk_saw("create")[0]["options"]["tools"], "shell");
    assert!(!sandbox.path("sprung").exists() && sandbox.everything_in("project/.git") == git_before);
}

#[tokio::test]
async fn a_base_gives_the_branchs_own_change_also_in_a_worktree() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell(
            "git init -q -b main; touch a; git add .; git commit -qm first; git worktree add -q ../tree -b topic
             echo 'theirs, later' > later; git add .; git commit -qm later
             cd ../tree; echo 'ours, committed' > a; git commit -qam ours",
        )
        .await;
    let task = json!({"cwd": sandbox.path("tree"), "readonly": true, "diff_against": "main"});
    assert_eq!(mcp.execute(task).await["status"], "completed");
    assert_contains(&sandbox.prompts_sent()[0], "+ours, committed");
    assert_lacks(&sandbox.prompts_sent()[0], "theirs, later");
}

#[tokio::test]
async fn a_ref_stays_a_ref_and_without_a_change_nothing_is_billed() {
    let (sandbox, _) = worker().await;
    assert_contains(sandbox.in_project(&["review"]).await.failure(), "needs a git repository");
    sandbox.shell("git init -q; touch a; git add .; git commit -qm first").await;
    assert_contains(sandbox.in_project(&["review"]).await.failure(), "Nothing has changed");
    for reference in ["--output=written", "no-such-branch", "HEAD:a", "^HEAD"] {
        assert_contains(
            sandbox.in_project(&["review", "--base", reference]).await.failure(),
            "is no branch, tag or commit",
        );
    }
    assert_eq!((sandbox.sdk_log().len(), sandbox.shell("ls").await.as_str()), (0, "a\n"));

    sandbox.shell("git update-ref refs/heads/-dash HEAD; echo new > a").await;
    sandbox.in_project(&["review", "--base", "-dash"]).await.success();
}

#[tokio::test]
async fn a_project_can_override_the_reviewer_and_a_huge_file_crowds_out_no_other() {
    let (sandbox, _) = worker().await;
    sandbox.write("project/.cursor/agents/review.md", "---\ndescription: Ours\n---\nOur own reviewer");
    sandbox.shell("git init -q; seq 200000 > generated; echo 'the real change' > source").await;
    sandbox.in_project(&["review"]).await.success();
    let brief = sandbox.prompts_sent().remove(0);
    assert!(brief.starts_with("Our own reviewer") && brief.len() < 10_000, "{}", brief.len());
    ["+the real change", "200000\t0\tgenerated"].iter().for_each(|words| assert_contains(&brief, words));
    assert_lacks(&sandbox.sdk_saw("create")[0]["options"]["tools"], "edit");
}

#[tokio::test]
async fn a_read_only_answer_comes_whole_up_to_a_page_and_no_summary_is_cut_in_a_word() {
    let (sandbox, mut mcp) = worker().await;
    let answer = "finding ".repeat(900);
    (0..2).for_each(|_| sandbox.agent_does(json!([{"say": answer}])));
    assert_eq!(mcp.execute(json!({"readonly": true})).await["summary"], answer);
    let cut = mcp.execute(json!({})).await;
    assert!(cut["summary"].as_str().unwrap().ends_with(" finding") && cut["next_offset"] == 1199, "{cut}");
}

#[tokio::test]
async fn a_review_from_a_subfolder_has_the_whole_change_without_secrets_whatever_the_attributes_say() {
    let (sandbox, _) = worker().await;
    let trap = sandbox.script("trap", &format!("touch '{}'; cat", sandbox.path("sprung").display()));
    sandbox
        .shell(&format!(
            "git init -q; mkdir src; echo old > top.py; git add .; git commit -qm first; echo 'at the top' > top.py
             git config --global filter.own.clean {trap}; echo '* -diff filter=own' > .gitattributes
             echo private > ../rules; git config core.excludesFile ../rules; echo unwanted | tee private .env src/.env.local"
        ))
        .await;
    sandbox.shell(&format!("cd src; '{}' review", crate::support::sandbox::BINARY)).await;
    assert_contains(&sandbox.prompts_sent()[0], "+at the top");
    assert_lacks(&sandbox.prompts_sent()[0], "unwanted");
    assert!(!sandbox.path("sprung").exists());
}
