//! The real Claude Code on its settings file.

use std::net::TcpListener;

use crate::prelude::*;
use crate::support::sandbox::{BINARY, Ran, free_port};
use crate::support::terminal::Terminal;

const USERS_SETTINGS: &str = "home/.claude/settings.json";

async fn with_claude() -> Sandbox {
    Sandbox::new().await.with_scripted_bridge().with_real_clients().with("CURSOR_RELAY_PORT", free_port())
}

async fn installed(sandbox: Sandbox) -> Sandbox {
    sandbox.relay(&["install", "claude"]).await.success();
    sandbox
}

/// Runs plain `claude --settings`, with all of the user's variables. Its key command starts the gateway.
async fn on_profile(sandbox: &Sandbox, prompt: &str, args: &[&str]) -> Ran {
    let settings = sandbox.path("home/.claude/cursor.settings.json");
    let mut claude = sandbox.host("claude", &["--print", prompt, "--allowedTools", "Bash,Edit", "--settings"]);
    run(claude.arg(settings).args(args).current_dir(sandbox.path("project"))).await
}

fn call(name: &str, args: Value) -> Value {
    json!({"calls": [{"name": name, "args": args}]})
}

#[tokio::test]
async fn it_reads_edits_and_runs_commands_in_one_run_and_continues_on_that_agent() {
    let sandbox = installed(with_claude().await).await;
    sandbox.write("project/note.txt", "old words\n");
    let note = sandbox.path("project/note.txt");
    sandbox.agent_does(json!([
        {"think": "First look."}, {"say": "Reading."},
        call("Read", json!({"file_path": note})),
        call("Edit", json!({"file_path": note, "old_string": "old", "new_string": "new"})),
        call("Bash", json!({"command": format!("cd {} && tr a-z A-Z < note.txt", sandbox.path("project").display())})),
        {"sayOutputs": true},
    ]));
    assert_contains(on_profile(&sandbox, "Update the note", &[]).await.success(), "NEW WORDS");
    assert_contains(&sandbox.sdk_saw("result")[0], "old words");
    assert_eq!(sandbox.read("project/note.txt"), "new words\n");
    assert_eq!(sandbox.prompts_sent().len(), 1);

    assert_eq!(on_profile(&sandbox, "Thanks", &["-c"]).await.success(), "OK\n");
    let sent = sandbox.sdk_saw("send");
    assert_eq!((sent.len(), &sent[1]["agentId"]), (2, &sent[0]["agentId"]));
    assert_lacks(&sent[1]["text"], "Update the note");
}

async fn costs_one_run(steps: Value) {
    let sandbox = installed(with_claude().await).await;
    sandbox.agent_does(steps);
    assert_contains(on_profile(&sandbox, "Go", &[]).await.failure(), "The model is unwell");
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

#[tokio::test]
async fn a_failure_before_the_output_costs_one_run() {
    costs_one_run(json!([{"fail": "The model is unwell"}])).await;
}

#[tokio::test]
async fn a_failure_once_the_stream_has_begun_but_before_the_output_costs_one_run() {
    costs_one_run(json!([{"sleep": 5000}, {"fail": "The model is unwell"}])).await;
}

#[tokio::test]
async fn a_failure_during_the_output_costs_one_run() {
    costs_one_run(json!([{"say": "Half an"}, {"sleep": 200}, {"fail": "The model is unwell"}])).await;
}

#[tokio::test]
async fn a_failure_just_after_a_tool_costs_one_run() {
    costs_one_run(json!([call("Bash", json!({"command": "true"})), {"fail": "The model is unwell"}])).await;
}

#[tokio::test]
async fn a_failure_after_the_output_costs_one_run() {
    let tool_call = call("Bash", json!({"command": "true"}));
    costs_one_run(json!([tool_call, {"say": "All done."}, {"think": "Hmm."}, {"fail": "The model is unwell"}])).await;
}

#[tokio::test]
async fn the_models_shell_has_no_key() {
    let sandbox = installed(with_claude().await.with("ANTHROPIC_API_KEY", "anthropic_secret_0123456789")).await;
    sandbox.agent_does(json!([call("Bash", json!({"command": "env > ../variables"}))]));
    on_profile(&sandbox, "Go", &[]).await.success();
    assert_contains(sandbox.read("variables"), "ANTHROPIC_BASE_URL");
    assert_lacks(sandbox.read("variables"), "secret_0123456789");
}

#[tokio::test]
async fn settings_for_another_provider_do_not_get_in_the_way() {
    let sandbox = with_claude().await.with("ANTHROPIC_MODEL", "their-model").with("ANTHROPIC_AUTH_TOKEN", "theirs");
    let variables = json!({"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": "http://127.0.0.1:1"});
    sandbox.write(USERS_SETTINGS, json!({"model": "opus[1m]", "env": variables}).to_string());
    let sandbox = installed(sandbox).await;
    let report: Value = on_profile(&sandbox, "Hi", &["--output-format", "json"]).await.success().parse().unwrap();
    assert_eq!(report["modelUsage"]["grok-4.6"]["contextWindow"], 176_000, "{report:#}");
}

#[tokio::test]
async fn nothing_for_the_gateway_goes_to_a_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = installed(with_claude().await.with("no_proxy", "intranet.example")).await;
    let sandbox = sandbox.with("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    sandbox.agent_does(json!([call("Bash", json!({"command": "env"})), {"sayOutputs": true}]));
    assert_contains(on_profile(&sandbox, "Go", &[]).await.success(), "no_proxy=intranet.example,127.0.0.1");
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[tokio::test]
async fn without_the_bridge_one_command_gives_an_answer_in_text() {
    let sandbox = Sandbox::new().await.with_real_clients().with("CURSOR_RELAY_PORT", 0);
    let ran = sandbox.in_project(&["claude", "--print", "Hi"]).await;
    assert_contains(&ran.stderr, "cannot read or edit files");
    assert_eq!(ran.success(), "Hi there\n");
    assert_eq!(sandbox.cloud.agents_made(), 1);
    assert_eq!(sandbox.status().await["background"], true, "the gateway has to outlive the client");
}

#[tokio::test]
async fn a_trial_on_fake_is_not_billed_although_it_has_the_key_of_a_real_gateway() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.relay(&["install", "claude", "--backend", "fake", "--port", &gateway.port().to_string()]).await.success();
    let file = "home/.claude/cursor.settings.json";
    let mut settings: Value = sandbox.read(file).parse().unwrap();
    settings["apiKeyHelper"] = format!("echo {RELAY_KEY}").into();
    sandbox.write(file, settings.to_string());
    assert_contains(on_profile(&sandbox, "Hi", &[]).await.failure(), "Nothing ran");
    assert_eq!(sandbox.cloud.agents_made(), 0);
}

async fn interactive(sandbox: &Sandbox) -> Terminal<'_> {
    let trusted = json!({sandbox.path("project").to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    sandbox.write("home/.claude.json", json!({"hasCompletedOnboarding": true, "projects": trusted}).to_string());
    let mut terminal = Terminal::open(sandbox, &[BINARY, "claude"]);
    terminal.wait_for("manual mode on").await;
    terminal
}

async fn enter(terminal: &mut Terminal<'_>, line: &str) {
    terminal.press(line).await;
    terminal.wait_for(line).await;
    terminal.press("\r").await;
}

#[tokio::test]
async fn a_pick_in_the_model_menu_is_kept_for_us_and_not_for_plain_claude() {
    let sandbox = with_claude().await;
    sandbox.write(USERS_SETTINGS, r#"{"model": "opus"}"#);
    let mut terminal = interactive(&sandbox).await;
    enter(&mut terminal, "/model composer-2.5").await;
    let model_in = |file| sandbox.read(file).parse::<Value>().unwrap()["model"].take();
    eventually("the move of the pick", async || model_in("home/.claude/cursor.settings.json") == "composer-2.5").await;
    assert_eq!(model_in(USERS_SETTINGS), "opus");
    assert_eq!(sandbox.prompts_sent(), [""; 0]);
    drop(terminal);

    sandbox.in_project(&["claude", "--print", "Hi"]).await.success();
    assert_eq!(sandbox.sdk_saw("create")[0]["options"]["model"]["id"], "composer-2.5");
}

#[tokio::test]
async fn an_interactive_turn_with_a_command_causes_no_side_request() {
    let sandbox = with_claude().await;
    sandbox.write(USERS_SETTINGS, r#"{"permissions": {"defaultMode": "auto"}}"#);
    sandbox.agent_does(json!([call("Bash", json!({"command": "touch made"})), {"say": "Finished now"}]));
    let mut terminal = interactive(&sandbox).await;
    enter(&mut terminal, "Please make the file").await;
    terminal.wait_for("Do you want to proceed").await;
    terminal.press_until("\r", async || sandbox.path("project/made").exists()).await;
    terminal.wait_for("Finished now").await;
    assert_eq!(sandbox.prompts_sent().len(), 1);
}
