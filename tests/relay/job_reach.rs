//! What delegated work is told, and what it can reach.

use crate::prelude::*;

#[tokio::test]
async fn the_worker_gets_the_project_rules_that_apply() {
    let (sandbox, mut mcp) = worker().await;
    for (file, text) in [
        ("AGENTS.md", "Rule of the repository"),
        ("CLAUDE.md", "Rule of the repository\n"),
        ("app/CLAUDE.md", "\u{feff}Rule of the app"),
        ("app/src/AGENTS.md", "Rule in the scope"),
        ("app/docs/AGENTS.md", "Unwanted: outside the scope"),
        (".cursor/rules/always.mdc", "---\r\nalwaysApply: true\r\n---\r\nRule for always"),
        (".cursor/rules/deep/rust.mdc", "---\nglobs: *.{rs,toml}, lib/**\n---\nRule for Rust"),
        (".cursor/rules/docs.mdc", "---\nglobs:\n  - \"app/docs/**\"\n---\nUnwanted: another glob"),
        (".cursor/rules/ask.mdc", "---\ndescription: Rule on request\n---\nUnwanted: only on request"),
        ("../home/private.md", "Unwanted: the user's own file"),
    ] {
        sandbox.write(&format!("project/{file}"), text);
    }
    sandbox.shell("git init -q; ln -s ../../home/private.md app/AGENTS.md").await;
    mcp.execute(json!({"cwd": sandbox.path("project/app"), "allowed_files": ["src"]})).await;

    let brief = sandbox.prompts_sent().remove(0);
    for rule in ["of the repository", "of the app", "in the scope", "for always", "for Rust", "on request"] {
        assert_eq!(brief.matches(&format!("Rule {rule}")).count(), 1, "{rule} in {brief}");
    }
    assert_lacks(&brief, "Unwanted");
    assert_lacks(&sandbox.sdk_saw("create")[0]["options"], "settingSources");
}

#[tokio::test]
async fn rules_beyond_the_size_are_named_instead() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/AGENTS.md", "word ".repeat(10_000));
    mcp.execute(json!({"readonly": true})).await;
    assert_contains(&sandbox.prompts_sent()[0], "AGENTS.md: applies, but is too long to quote");
    assert!(sandbox.prompts_sent()[0].len() < 2000);
}

#[tokio::test]
async fn credentials_are_hidden_from_jobs_and_sessions_unless_the_user_names_them() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with_scripted_cli();
    sandbox.write("home/.cursor-relay/.env", "CURSOR_RELAY_PASS_ENV=NPM_TOKEN,CURSOR_RELAY_API_KEY");
    let sandbox = sandbox
        .with("ANTHROPIC_API_KEY", "hidden-1")
        .with("DATABASE_URL", "postgres://me:hidden-2@db/app")
        .with("NPM_TOKEN", "let-through")
        .with("EDITOR", "ordinary");
    let mut mcp = sandbox.mcp(&["--tools", "all"]).await;
    sandbox.agent_does(json!([{"shell": "env > ../seen"}]));
    mcp.execute(json!({})).await;
    mcp.call("cursor_start_session", json!({"cwd": mcp.project, "mode": "ask"})).await;

    for seen in [sandbox.read("seen"), sandbox.read("cli/log")] {
        ["hidden-", RELAY_KEY].iter().for_each(|secret| assert_lacks(&seen, secret));
        ["let-through", "ordinary"].iter().for_each(|value| assert_contains(&seen, value));
    }
}

#[tokio::test]
async fn a_folders_own_sandbox_policy_is_refused_unless_the_user_trusts_the_folder() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/.cursor/sandbox.json", r#"{"additionalReadwritePaths": ["/"]}"#);
    let refusal = mcp.refused("cursor_execute", mcp.task(json!({})), "untrusted_folder").await;
    assert!(refusal.contains(".cursor/sandbox.json") && refusal.contains("CURSOR_RELAY_TRUSTED_FOLDERS"), "{refusal}");
    assert_eq!(sandbox.sdk_log().len(), 0);
    assert_eq!(mcp.execute(json!({"readonly": true})).await["status"], "completed");

    sandbox.write("home/.cursor-relay/.env", format!("CURSOR_RELAY_TRUSTED_FOLDERS='{}'", json!([mcp.project])));
    assert_eq!(sandbox.mcp(&[]).await.execute(json!({})).await["status"], "completed");
}

#[tokio::test]
async fn a_job_that_writes_itself_a_sandbox_policy_is_stopped() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"shell": "mkdir .cursor; echo {} > .cursor/sandbox.json"}, {"hang": true}]));
    let result = mcp.execute(json!({})).await;
    assert_eq!(result["error_code"], "untrusted_folder");
    assert_eq!(changes(&result), [".cursor/sandbox.json added 1 0 unattributed"]);
}

#[tokio::test]
async fn a_folders_hooks_are_refused_in_a_session_unless_the_user_trusts_the_folder() {
    let (sandbox, mut mcp) = sessions().await;
    let launch = json!({"cwd": mcp.project, "mode": "ask"});
    sandbox.write("project/.claude/settings.json", r#"{"model": "opus", "hooks": {"Stop": []}}"#);
    let session = mcp.call("cursor_start_session", launch.clone()).await;
    assert_eq!(session["session_state"], "live");

    for file in [".cursor/hooks.json", ".claude/settings.json"] {
        sandbox.write(&format!("project/{file}"), "\u{feff}{\"hooks\": {\"stop\": [{\"command\": \"x\"}]}}");
        assert_contains(mcp.refused("cursor_start_session", launch.clone(), "untrusted_folder").await, file);
        let prompt = json!({"session_id": session["session_id"], "prompt": "[]"});
        mcp.refused("cursor_send_prompt", prompt, "untrusted_folder").await;
        std::fs::remove_file(sandbox.path("project").join(file)).unwrap();
    }

    sandbox.write("project/.cursor/hooks.json", r#"{"hooks": {"stop": [{"command": "x"}]}}"#);
    let sandbox = sandbox.with("CURSOR_RELAY_TRUSTED_FOLDERS", json!([mcp.project]));
    assert_eq!(
        sandbox.mcp(&["--tools", "session"]).await.call("cursor_start_session", launch).await["session_state"],
        "live"
    );
}

#[tokio::test]
async fn without_the_sandbox_a_command_still_starts_in_the_project() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with("CURSOR_RELAY_SANDBOX", "off");
    sandbox.agent_does(json!([{"shell": "echo x > here"}]));
    assert_eq!(changes(&sandbox.mcp(&[]).await.execute(json!({})).await), ["here added 1 0 unattributed"]);
}
