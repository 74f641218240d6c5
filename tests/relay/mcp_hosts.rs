//! The real Codex and Claude Code as hosts of the MCP server, directly and through the plugins.

use crate::prelude::*;
use crate::support::hosts::Policy;
use crate::support::mcp::{merged, turn_of};
use crate::support::sandbox::BINARY;

const ONE_JOB: Policy = |project, results| {
    let task = json!({"objective": "Make it", "cwd": project, "checks": ["test -s made.txt"]});
    results.is_empty().then_some(("cursor_execute", task))
};

/// With the binary on `PATH`, where a plugin looks for it.
async fn ready_for_one_job() -> Sandbox {
    let folder = std::path::Path::new(BINARY).parent().unwrap().display();
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    sandbox.agent_does(json!([{"edit": "made.txt", "text": "by Cursor\n"}, {"runChecks": true}]));
    let path = format!("{folder}:{}", sandbox.env["PATH"]);
    sandbox.with("PATH", path)
}

async fn the_job_was_done(sandbox: &Sandbox, results: &[Value]) {
    let outcome = json!([results[0]["status"], results[0]["changed_files"][0]["path"]]);
    assert_eq!(outcome, json!(["completed", "made.txt"]), "{results:?}");
    assert_eq!(sandbox.read("project/made.txt"), "by Cursor\n");
    eventually("the end of the server and its bridge", async || sandbox.processes().is_empty()).await;
}

async fn add_plugin(sandbox: &Sandbox, host: &str, plugin: &str) {
    run(&mut sandbox.host(host, &["plugin", "marketplace", "add", env!("CARGO_MANIFEST_DIR")])).await.success();
    let install = if host == "codex" { "add" } else { "install" };
    run(&mut sandbox.host(host, &["plugin", install, &format!("{plugin}@cursor-relay")])).await.success();
}

#[tokio::test]
async fn codex_delegates_a_job_and_gets_the_changed_files() {
    let sandbox = ready_for_one_job().await;
    sandbox.relay(&["install", "codex", "--approve-tools"]).await.success();
    assert_contains(sandbox.read("home/.codex/config.toml"), "tool_timeout_sec = 1200");
    the_job_was_done(&sandbox, &sandbox.codex_following(ONE_JOB).await).await;
}

#[tokio::test]
async fn claude_code_delegates_a_job_and_gets_the_changed_files() {
    let sandbox = ready_for_one_job().await;
    sandbox.relay(&["install", "claude", "--approve-tools"]).await.success();
    the_job_was_done(&sandbox, &sandbox.claude_following(ONE_JOB, &[]).await).await;
}

const RACE: Policy = |project, results| {
    let task = |model: &str| json!({"objective": format!("Try {model}"), "cwd": project, "model": model, "placement": "copy", "checks": ["grep right answer"]});
    match results {
        [] => Some(("cursor_batch_execute", json!({"tasks": [task("composer-2.5"), task("grok-4.6")]}))),
        [batch] => {
            let winner = batch["results"].as_array()?.iter().find(|result| result["status"] == "completed")?;
            Some(("cursor_apply", json!({"job_id": winner["job_id"], "cwd": project})))
        }
        _ => None,
    }
};

#[tokio::test]
async fn each_host_races_two_copies_on_one_file_and_applies_one() {
    for host in ["codex", "claude"] {
        let sandbox = Sandbox::new().await.with_scripted_bridge();
        sandbox.write("project/answer", "open\n");
        for (model, answer, other) in [("composer-2.5", "wrong", "right"), ("grok-4.6", "right", "wrong")] {
            let meet = [
                json!({"shell": format!("touch '{}'", sandbox.path(answer).display())}),
                json!({"waitFor": sandbox.path(other)}),
            ];
            sandbox.agent_told_does(
                &format!("Try {model}"),
                json!([{"edit": "answer", "text": answer}, meet[0], meet[1], {"runChecks": true}]),
            );
        }
        sandbox.relay(&["install", host, "--approve-tools"]).await.success();
        let results = if host == "codex" {
            sandbox.codex_following(RACE).await
        } else {
            sandbox.claude_following(RACE, &[]).await
        };
        assert_eq!(
            json!([results[0]["results"][0]["status"], results[1]["patch"]]),
            json!(["needs_review", "applied"]),
            "{results:?}"
        );
        assert_eq!(sandbox.read("project/answer"), "right");
    }
}

#[tokio::test]
async fn claude_code_finds_the_plugins_commands() {
    let sandbox = Sandbox::new().await;
    add_plugin(&sandbox, "claude", "cursor-worker").await;
    let details = run(&mut sandbox.host("claude", &["plugin", "details", "cursor-worker"])).await.success();
    for name in ["review", "delegate", "status", "delegation"] {
        assert!(details.split(|c: char| !c.is_alphabetic()).any(|word| word == name), "{name} is not in {details}");
    }
}

#[tokio::test]
async fn codex_delegates_through_the_plugin() {
    let sandbox = ready_for_one_job().await;
    add_plugin(&sandbox, "codex", "cursor-worker").await;
    let approval =
        "\n[plugins.'cursor-worker@cursor-relay'.mcp_servers.cursor-worker]\ndefault_tools_approval_mode = 'approve'\n";
    sandbox.write("home/.codex/config.toml", sandbox.read("home/.codex/config.toml") + approval);
    the_job_was_done(&sandbox, &sandbox.codex_following(ONE_JOB).await).await;
}

#[tokio::test]
async fn claude_code_delegates_through_the_plugin() {
    let sandbox = ready_for_one_job().await;
    add_plugin(&sandbox, "claude", "cursor-worker").await;
    let approval = ["--allowedTools", "mcp__plugin_cursor-worker_cursor-worker"];
    the_job_was_done(&sandbox, &sandbox.claude_following(ONE_JOB, &approval).await).await;
}

#[tokio::test]
async fn codex_delegates_answers_a_permission_follows_up_and_closes() {
    let sandbox = Sandbox::new().await.with_scripted_cli();
    sandbox.relay(&["install", "codex", "--tools", "all", "--approve-tools"]).await.success();
    let results = sandbox
        .codex_following(|project, results| {
            let session = || json!({"session_id": results[0]["session_id"]});
            Some(match results {
                [] => ("cursor_delegate", json!({"cwd": project, "mode": "agent", "prompt": r#"[{"run": "make"}]"#})),
                [first] | [first, _, _] | [_, _, _, _, first] => ("cursor_wait", turn_of(first)),
                [_, asked] => (
                    "cursor_answer_permission",
                    merged(
                        turn_of(asked),
                        json!({"request_id": asked["pending"][0]["request_id"], "decision": "allow-once"}),
                    ),
                ),
                [_, _, _, _] => {
                    ("cursor_send_prompt", merged(session(), json!({"prompt": r#"[{"say": "Followed up"}]"#})))
                }
                [_, _, _, _, _, _] => ("cursor_close_session", session()),
                _ => return None,
            })
        })
        .await;
    assert_contains(&results[3]["result"], "allow-once");
    assert_eq!(json!([results[5]["result"]["text"], results[6]["session_state"]]), json!(["Followed up", "tombstone"]));
}

#[tokio::test]
async fn the_plugins_install_in_both_hosts_and_are_not_doubled() {
    let sandbox = Sandbox::new().await;
    let (repository, plugins) = (env!("CARGO_MANIFEST_DIR"), ["cursor-worker", "cursor-subagent"]);
    for (name, configuration) in [("codex", "home/.codex/config.toml"), ("claude", "home/.claude.json")] {
        sandbox.relay(&["install", name]).await.success();
        for plugin in plugins {
            add_plugin(&sandbox, name, plugin).await;
        }
        assert_contains(sandbox.read(configuration), "--max-wait");
        assert_contains(
            sandbox.relay(&["install", name, "--tools", "all"]).await.success(),
            "not registered a second time",
        );
        assert_lacks(sandbox.read(configuration), "--max-wait");
    }
    let servers = run(&mut sandbox.host("codex", &["mcp", "list"])).await.success();
    run(&mut sandbox.host("claude", &["plugin", "validate", "--strict", repository])).await.success();
    for plugin in plugins {
        assert_contains(&servers, plugin);
        run(&mut sandbox
            .host("claude", &["plugin", "validate", "--strict", &format!("{repository}/integrations/{plugin}")]))
        .await
        .success();
    }
}

#[tokio::test]
async fn claude_code_finds_the_server_and_the_users_settings_stay() {
    let sandbox = Sandbox::new().await;
    let (servers, settings) = (
        json!({"theme": "dark", "mcpServers": {"other": {"command": "true"}}}),
        json!({"permissions": {"allow": ["Read"]}}),
    );
    sandbox.write("home/.claude.json", servers.to_string());
    sandbox.write("home/.claude/settings.json", settings.to_string());
    let json_in = |file| sandbox.read(file).parse::<Value>().unwrap();
    for _ in 0..2 {
        sandbox.relay(&["install", "claude", "--approve-tools"]).await.success();
    }
    assert_eq!(json_in("home/.claude/settings.json")["permissions"]["allow"], json!(["Read", "mcp__cursor-relay"]));
    sandbox.relay(&["uninstall", "claude"]).await.success();
    assert_eq!((json_in("home/.claude.json"), json_in("home/.claude/settings.json")), (servers, settings));

    sandbox.relay(&["install", "claude"]).await.success();
    assert_contains(
        run(&mut sandbox.host("claude", &["mcp", "get", "cursor-relay"])).await.success(),
        "--max-wait 1140",
    );
}
