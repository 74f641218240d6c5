//! The real Codex on its profile, beside settings that were made for another provider.

use std::net::TcpListener;

use crate::prelude::*;
use crate::support::sandbox::{BINARY, free_port};
use crate::support::terminal::Terminal;

const CONFIG: &str = "home/.codex/config.toml";
const EXEC: [&str; 6] = ["exec", "--strict-config", "--skip-git-repo-check", "-s", "workspace-write", "--json"];

/// `settings` go before the sandbox's own, so they must not open a table.
async fn with_settings(settings: &str) -> Sandbox {
    let sandbox =
        Sandbox::new().await.with_scripted_bridge().with_real_clients().with("CURSOR_RELAY_PORT", free_port());
    let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'\n", sandbox.path("project"));
    sandbox.write(CONFIG, format!("{settings}\n{}\n{trust}", sandbox.read(CONFIG)));
    sandbox
}

/// Runs plain `codex -p cursor` with all of the user's variables, and checks that it has no complaint.
async fn on_profile(sandbox: &Sandbox, args: &[&str]) -> String {
    let mut codex = sandbox.host("codex", &[&["-p", "cursor"], &EXEC[..], args].concat());
    let said = run(codex.current_dir(sandbox.path("project"))).await.success();
    assert_lacks(&said, r#""type":"error""#);
    said
}

fn prints_variables(sandbox: &Sandbox) {
    sandbox.agent_does(json!([{"calls": [{"name": "exec_command", "args": {"cmd": "env"}}]}, {"sayOutputs": true}]));
}

#[tokio::test]
async fn one_command_gives_an_answer() {
    let sandbox = with_settings("").await;
    assert_contains(sandbox.in_project(&[&["codex"], &EXEC[..], &["Hi"]].concat()).await.success(), r#""text":"OK""#);
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

#[tokio::test]
async fn plain_codex_starts_the_gateway_on_the_installed_backend_and_port() {
    let (sandbox, port) = (Sandbox::new().await, free_port());
    sandbox.relay(&["install", "codex", "--backend", "fake", "--port", &port.to_string()]).await.success();
    assert_contains(on_profile(&sandbox, &["Some words"]).await, "Some words");
    let status = sandbox.status().await;
    assert_eq!(json!([status["backend"], status["port"]]), json!(["fake", port]));
}

#[tokio::test]
async fn what_the_user_hides_from_the_shell_stays_hidden_and_so_do_our_keys() {
    for rule in ["filters.'SHOP_*' = 'exclude'", "exclude = ['SHOP_*']"] {
        let sandbox = with_settings("").await.with("SHOP_CODE", "hidden-value").with("SHOWN", "shown-value");
        sandbox.relay(&["install", "codex"]).await.success();
        sandbox.write(CONFIG, format!("shell_environment_policy.{rule}\n{}", sandbox.read(CONFIG)));
        prints_variables(&sandbox);
        let variables = on_profile(&sandbox, &["Go"]).await;
        assert_contains(&variables, "shown-value");
        assert_lacks(&variables, "hidden-value");
        assert_lacks(&variables, "secret_0123456789");
    }
}

#[tokio::test]
async fn a_projects_own_rules_do_not_bring_the_keys_back() {
    let sandbox = with_settings("").await.with("SHOWN", "shown-value");
    sandbox.write("project/.codex/config.toml", "[shell_environment_policy]\nexclude = ['AWS_*']\n");
    sandbox.relay(&["install", "codex"]).await.success();
    prints_variables(&sandbox);
    let variables = on_profile(&sandbox, &["Go"]).await;
    assert_contains(&variables, "shown-value");
    assert_lacks(&variables, "secret_0123456789");
}

#[tokio::test]
async fn the_launcher_outranks_a_projects_model_for_another_provider() {
    let sandbox = with_settings("").await;
    sandbox.write("project/.codex/config.toml", "model = 'their-model'\nweb_search = 'live'\nfeatures.memories = true");
    let said = sandbox.in_project(&[&["codex"], &EXEC[..], &["Hi"]].concat()).await.success();
    assert_lacks(said, r#""type":"error""#);
    assert_eq!(sandbox.sdk_saw("create")[0]["options"]["model"]["id"], "grok-4.6");
}

#[tokio::test]
async fn another_providers_settings_cause_no_failure_warning_or_extra_run() {
    let settings = "model = 'their-model'\nreview_model = 'their-model'\nservice_tier = 'fast'
        approvals_reviewer = 'auto_review'\ntool_output_token_limit = 50000\nmodel_context_window = 1000000
        agents.default_subagent_model = 'their-model'\nfeatures = { memories = true, code_mode_only = true }
        model_providers.cursor_relay = { name = 'By hand', base_url = 'http://127.0.0.1:1', env_key = 'UNSET' }";
    let sandbox = with_settings(settings).await;
    sandbox.relay(&["install", "codex"]).await.success();
    on_profile(&sandbox, &["Hi"]).await;
    on_profile(&sandbox, &["review", "Look"]).await;
    let created = sandbox.sdk_saw("create");
    assert_eq!(created.len(), 2);
    assert!(created.iter().all(|agent| agent["options"]["local"]["customTools"].get("exec_command").is_some()));
}

#[tokio::test]
async fn another_tools_catalogue_does_not_take_apply_patch_away() {
    let sandbox = with_settings("model_catalog_json = 'theirs.json'").await;
    let theirs = json!({"models": [{
        "slug": "theirs", "display_name": "Theirs", "supported_reasoning_levels": [], "shell_type": "unified_exec",
        "visibility": "list", "supported_in_api": true, "priority": 1, "support_verbosity": false,
        "experimental_supported_tools": [], "truncation_policy": {"mode": "tokens", "limit": 1},
        "base_instructions": "",
    }]});
    sandbox.write("home/.codex/theirs.json", theirs.to_string());
    sandbox.relay(&["install", "codex"]).await.success();
    on_profile(&sandbox, &["Hi"]).await;
    assert!(sandbox.sdk_saw("create")[0]["options"]["local"]["customTools"].get("apply_patch").is_some());
}

#[tokio::test]
async fn nothing_for_the_gateway_goes_to_a_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = with_settings("").await;
    sandbox.write("home/.codex/.env", "NO_PROXY=intranet.example");
    sandbox.relay(&["install", "codex"]).await.success();
    sandbox.relay(&["start"]).await.success();
    let sandbox = sandbox.with("HTTP_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    prints_variables(&sandbox);
    assert_contains(on_profile(&sandbox, &["Go"]).await, "NO_PROXY=127.0.0.1,intranet.example");
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[tokio::test]
async fn the_resume_command_that_codex_prints_goes_on_at_the_gateway() {
    let usual = "model = 'own'\nmodel_provider = 'own'\nfeatures.daemon_auto_start = false
        model_providers.own = { name = 'own', base_url = 'http://127.0.0.1:1' }";
    let sandbox = with_settings(usual).await;
    let events = sandbox.in_project(&[&["codex"], &EXEC[..], &["Hi"]].concat()).await.success();
    let started: Value = events.lines().next().unwrap().parse().unwrap();
    sandbox.relay(&["stop"]).await.success();

    sandbox.agent_told_does("Go on", json!([{"say": "Resumed here"}]));
    let mut terminal = Terminal::open(&sandbox, &["codex", "resume", started["thread_id"].as_str().unwrap(), "Go on"]);
    terminal.wait_for("Resumed here").await;
    assert_contains(sandbox.read(CONFIG), BINARY);
}

#[tokio::test]
async fn a_star_still_exempts_everything_from_the_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = with_settings("").await.with("NO_PROXY", "*");
    sandbox.relay(&["install", "codex"]).await.success();
    sandbox.relay(&["start"]).await.success();
    let sandbox = sandbox.with("HTTP_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    prints_variables(&sandbox);
    assert_contains(on_profile(&sandbox, &["Go"]).await, r"no_proxy=*\n");
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}
