//! Subagent definitions: finding them, and running as one.

use crate::prelude::*;

fn define(sandbox: &Sandbox, file: &str, front: &str) {
    sandbox.write(file, format!("\u{feff}---\r\n{front}\r\n---\r\nThe body of {file}\r\n"));
}

#[tokio::test]
async fn the_project_beats_the_user_and_cursor_beats_the_others() {
    let sandbox = Sandbox::new().await;
    let files = [
        "cwd/.cursor/agents/deep/a_b.md",
        "cwd/.claude/agents/a-b.MD",
        "cwd/.codex/agents/A B.mdc",
        "home/.cursor/agents/a-b.md",
        "home/.claude/agents/a-b.md",
        "home/.codex/agents/a-b.markdown",
    ];
    files.iter().for_each(|file| define(&sandbox, file, "description: Use when: needed"));
    define(&sandbox, "home/.claude/agents/other.md", "name: explore\nreadonly: maybe");

    let listed: Value = sandbox.relay(&["agents", "--json"]).await.success().parse().unwrap();
    let paths = files.map(|file| sandbox.path(file));
    assert_eq!(
        json!([listed[0]["name"], listed[0]["source"], listed[0]["shadows"]]),
        json!(["a-b", paths[0], paths[1..]])
    );
    assert_eq!(json!([listed[1]["name"], listed[2]["shadows"]]), json!(["bash", ["built in"]]));
    for shown in [sandbox.relay(&["agents"]).await.success(), sandbox.serve().await.get("/agents").await.body] {
        for words in ["Use when: needed", "a-b.markdown", "is unclear"] {
            assert_contains(&shown, words);
        }
    }
}

#[tokio::test]
async fn a_subagent_brings_its_prompt_model_and_rights() {
    let (sandbox, mut mcp) = worker().await;
    define(&sandbox, "project/.cursor/agents/critic.md", "description: Finds fault\nmodel: composer[]\nreadonly: true");
    define(&sandbox, "project/.claude/agents/poet.md", "model: sonnet");
    define(&sandbox, "project/.claude/agents/night.md", "model: inherit\nis_background: true");
    define(&sandbox, "project/.claude/agents/vague.md", "readonly: yes");
    assert_contains(&mcp.call("cursor_models", json!({"cwd": mcp.project})).await["subagents"], "Finds fault");

    assert_eq!(
        mcp.execute(json!({"objective": "/critic Judge this", "readonly": false})).await["model"],
        "composer-2.5[fast=false]"
    );
    assert!(sandbox.prompts_sent()[0].starts_with("The body of project/.cursor/agents/critic.md\n"));
    assert_contains(&sandbox.prompts_sent()[0], "# Task\nJudge this");
    assert_lacks(&sandbox.sdk_saw("create")[0]["options"]["tools"], "edit");

    for _ in 0..2 {
        let inherited = mcp.execute(json!({"agent": "poet", "model": "default"})).await;
        assert_eq!(inherited["model"], "default");
        assert_contains(&inherited["notes"], "no model `sonnet`");
    }
    assert_eq!(sandbox.sdk_saw("create").len(), 3, "a subagent starts with a clean context");

    sandbox.agent_does(json!([{"hang": true}]));
    assert_eq!(mcp.execute(json!({"agent": "night"})).await["status"], "running");
    for fields in [json!({"agent": "vague"}), json!({"agent": "browser"}), json!({"objective": "/critc Judge"})] {
        mcp.refused("cursor_execute", mcp.task(fields), "invalid_subagent").await;
    }
}

#[tokio::test]
async fn a_codex_subagent_in_a_linked_folder_brings_its_effort_and_rights() {
    let (sandbox, mut mcp) = worker().await;
    let definition = "name = 'scout'\r\ndescription = 'Looks'\r\nmodel = 'gpt-9'\r\nmodel_reasoning_effort = 'low'\r\n\
        sandbox_mode = 'read-only'\r\ndeveloper_instructions = 'Look around.'\r\n";
    sandbox.write("common/team/scout.toml", format!("\u{feff}{definition}"));
    sandbox
        .shell("mkdir -p .codex/agents; ln -s ../../../common/team .codex/agents/team; ln -s . .codex/agents/loop")
        .await;

    assert_eq!(mcp.execute(json!({"agent": "scout"})).await["model"], "grok-4.6[effort=low,fast=false]");
    assert!(sandbox.prompts_sent()[0].starts_with("Look around.\n"));
    assert_lacks(&sandbox.sdk_saw("create")[0]["options"]["tools"], "edit");
}

#[tokio::test]
async fn a_file_that_is_skipped_or_not_utf_8_says_so() {
    let sandbox = Sandbox::new().await;
    sandbox.write("cwd/.claude/agents/explore.yaml", "name: explore");
    sandbox.write("cwd/.claude/agents/latin.md", b"---\ndescription: caf\xe9\n---\nBody");
    std::os::unix::fs::symlink("nowhere", sandbox.path("cwd/.claude/agents/lost.md")).unwrap();
    let listed = sandbox.relay(&["agents"]).await.success();
    for words in ["explore (read-only)", "explore.yaml (broken)", "it was skipped", "not UTF-8", "lost (broken)"] {
        assert_contains(&listed, words);
    }
}

#[tokio::test]
async fn a_repositorys_subagents_are_found_from_its_subfolders() {
    let (sandbox, mut mcp) = worker().await;
    define(&sandbox, "project/.cursor/agents/mine.md", "description: Mine");
    sandbox.shell("git init -q; mkdir src").await;
    assert_eq!(mcp.execute(json!({"agent": "mine", "cwd": sandbox.path("project/src")})).await["status"], "completed");
}
