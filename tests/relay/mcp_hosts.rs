//! The real Codex and Claude Code as hosts of the MCP server, directly and through the plugins.

use axum::routing::post;
use axum::{Json, Router};
use tokio::process::Command;

use crate::prelude::*;
use crate::support::mcp::{merged, turn_of};
use crate::support::sandbox::BINARY;

/// Stands in for the host's own model: from the results so far it picks the next call, and then reports them all.
type Policy = fn(project: &str, results: &[Value]) -> Option<(&'static str, Value)>;

/// Runs plain `codex exec`, on a provider that is not ours, and returns the results of its calls.
async fn codex_following(sandbox: &Sandbox, policy: Policy) -> Vec<Value> {
    let project = sandbox.path("project").display().to_string();
    let answer = async move |Json(request): Json<Value>| {
        let outputs = request["input"].as_array().unwrap().iter().filter(|item| item["type"] == "function_call_output");
        let json_in = |output: String| output.lines().last().unwrap().parse().unwrap_or(Value::String(output));
        let results: Vec<Value> = outputs
            .map(|item| json_in(item["output"].as_str().map_or_else(|| item["output"].to_string(), Into::into)))
            .collect();
        let mut namespaces = request["tools"].as_array().unwrap().iter().filter_map(|tool| tool["name"].as_str());
        let namespace = namespaces.find(|name| name.starts_with("mcp__cursor"));
        let item = match policy(&project, &results) {
            Some((name, arguments)) => {
                json!({"type": "function_call", "namespace": namespace, "name": name, "call_id": format!("c{}", results.len()), "arguments": arguments.to_string()})
            }
            None => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": json!(results).to_string()}]})
            }
        };
        let events = [
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": "r"}}),
        ];
        ([("content-type", "text/event-stream")], events.map(|event| format!("data: {event}\n\n")).concat())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let provider = format!(
        "\n[model_providers.own]\nname = \"own\"\nwire_api = \"responses\"\nbase_url = \"http://{}\"\n",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, Router::new().route("/responses", post(answer))).into_future());

    // Codex passes none of the sandbox's variables on, so the server learns of the stand-ins from its home folder.
    let stand_ins = ["CURSOR_BACKEND_URL", "CURSOR_SDK_BRIDGE_BIN", "CURSOR_AGENT_COMMAND", "CURSOR_API_KEY"]
        .map(|name| format!("{name}={}\n", sandbox.env[name]));
    sandbox.write("home/.cursor-relay/.env", stand_ins.concat());
    // Codex waits only a second for a server that is not required, which a busy machine can miss.
    let config =
        sandbox.read("home/.codex/config.toml").replace("tool_timeout_sec", "required = true\ntool_timeout_sec");
    sandbox.write("home/.codex/config.toml", format!("model = \"own\"\nmodel_provider = \"own\"\n{config}{provider}"));
    run(&mut sandbox.codex(&["-o", "../last", "Delegate"])).await.success();
    serde_json::from_str(&sandbox.read("last")).unwrap()
}

fn host(sandbox: &Sandbox, name: &str, args: &[&str]) -> Command {
    let mut command = sandbox.command(tool(&format!("tests/node_modules/.bin/{name}")));
    command.args(args);
    command
}

#[tokio::test]
async fn codex_delegates_a_job_and_gets_the_changed_files() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    sandbox.relay(&["install", "codex", "--approve-tools"]).await.success();
    assert_contains(sandbox.read("home/.codex/config.toml"), "tool_timeout_sec = 1200");
    sandbox.agent_does(json!([{"edit": "made.txt", "text": "by Cursor\n"}, {"runChecks": true}]));
    let results = codex_following(&sandbox, |project, results| {
        results.is_empty().then(|| {
            ("cursor_execute", json!({"objective": "Make it", "cwd": project, "checks": ["test -s made.txt"]}))
        })
    })
    .await;
    assert_eq!(
        json!([results[0]["status"], results[0]["changed_files"][0]["path"]]),
        json!(["completed", "made.txt"]),
        "{results:?}"
    );
    assert_eq!(sandbox.read("project/made.txt"), "by Cursor\n");
    eventually("the end of the server and its bridge", async || sandbox.processes().is_empty()).await;
}

#[tokio::test]
async fn codex_delegates_answers_a_permission_follows_up_and_closes() {
    let sandbox = Sandbox::new().await.with_scripted_cli();
    sandbox.relay(&["install", "codex", "--tools", "all", "--approve-tools"]).await.success();
    let results = codex_following(&sandbox, |project, results| {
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
            [_, _, _, _] => ("cursor_send_prompt", merged(session(), json!({"prompt": r#"[{"say": "Followed up"}]"#}))),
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
    for (name, install, configuration) in
        [("codex", "add", "home/.codex/config.toml"), ("claude", "install", "home/.claude.json")]
    {
        sandbox.relay(&["install", name]).await.success();
        run(&mut host(&sandbox, name, &["plugin", "marketplace", "add", repository])).await.success();
        for plugin in plugins {
            run(&mut host(&sandbox, name, &["plugin", install, &format!("{plugin}@cursor-relay")])).await.success();
        }
        assert_contains(sandbox.read(configuration), BINARY);
        assert_contains(
            sandbox.relay(&["install", name, "--tools", "all"]).await.success(),
            "not registered a second time",
        );
        assert_lacks(sandbox.read(configuration), BINARY);
    }
    let servers = run(&mut host(&sandbox, "codex", &["mcp", "list"])).await.success();
    run(&mut host(&sandbox, "claude", &["plugin", "validate", "--strict", repository])).await.success();
    for plugin in plugins {
        assert_contains(&servers, plugin);
        run(&mut host(
            &sandbox,
            "claude",
            &["plugin", "validate", "--strict", &format!("{repository}/integrations/{plugin}")],
        ))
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
        run(&mut host(&sandbox, "claude", &["mcp", "get", "cursor-relay"])).await.success(),
        "--max-wait 1140",
    );
}
