//! `cursor-relay doctor`.

use crate::prelude::*;
use crate::support::sandbox::{BINARY, free_port};

/// Whether it exits with success, and each check by name.
pub async fn doctor(sandbox: &Sandbox, args: &[&str]) -> (bool, Value) {
    let ran = sandbox.relay(&[&["doctor", "--json"], args].concat()).await;
    for private in ["secret_0123456789", "user@example.com", sandbox.path("home/").to_str().unwrap()] {
        assert_lacks(&ran.stdout, private);
    }
    let report: Value = ran.stdout.parse().unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    (ran.ok, checks.map(|check| (check["name"].as_str().unwrap(), check.clone())).collect())
}

#[tokio::test]
async fn optional_things_warn_and_nothing_runs() {
    let sandbox = Sandbox::new().await.with_real_clients();
    let (ok, checks) = doctor(&sandbox, &[]).await;
    assert!(ok, "{checks:#}");
    assert_contains(&checks["SDK Bridge"]["fix"], "uv tool install cursor-sdk");
    assert_contains(&checks["From other folders"]["detail"], "CURSOR_API_KEY, CURSOR_RELAY_API_KEY");
    for name in ["Program on PATH", "Gateway", "Codex profile", "Claude Code profile"] {
        assert_eq!(checks[name]["status"], "warn", "{name}");
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 0);
}

#[tokio::test]
async fn each_required_thing_fails_it() {
    let no_model = Sandbox::new().await;
    no_model.cloud.account().models = json!({"items": [{"id": "other"}]});
    let no_catalogue = Sandbox::new().await;
    no_catalogue.cloud.fail(Route::Models, vec![Fault::error(403, "plan_required", "Pay"); 2]);
    let no_database = Sandbox::new().await;
    no_database.write("home/.cursor-relay/relay.db", "garbage ".repeat(500));
    for (sandbox, name) in [
        (Sandbox::new().await.without("CURSOR_API_KEY"), "Cursor key"),
        (Sandbox::new().await.with("CURSOR_API_KEY", "wrong"), "Cursor key"),
        (Sandbox::new().await.with("CURSOR_RELAY_PORT", "many"), "Settings"),
        (no_catalogue, "Model catalogue"),
        (no_model, "Default model"),
        (no_database, "Database"),
    ] {
        let (ok, checks) = doctor(&sandbox, &[]).await;
        assert!(!ok && checks[name]["status"] == "fail" && checks[name]["fix"].is_string(), "{name}: {checks:#}");
    }
}

#[tokio::test]
async fn a_profile_whose_mode_does_not_fit_is_noticed() {
    let sandbox = Sandbox::new().await;
    sandbox.relay(&["install", "codex"]).await.success();
    assert_eq!(doctor(&sandbox, &[]).await.1["Codex profile"]["status"], "ok");
    assert_contains(
        &doctor(&sandbox.with_real_bridge(), &[]).await.1["Codex profile"]["detail"],
        "mode is codex-text, and should be tools",
    );
}

#[tokio::test]
async fn live_tries_each_backend_and_names_the_assumption_that_broke() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    sandbox.agent_told_does("code word", json!([{"calls": [{"name": "get_code_word"}]}, {"sayOutputs": true}]));
    sandbox.agent_told_does("hello.txt", json!([{"edit": "hello.txt", "text": "hello"}, {"runChecks": true}]));
    let (_, checks) = doctor(&sandbox, &["--live"]).await;
    for name in ["Live: cloud text", "Live: local text", "Live: tool call", "Live: no file access", "Live: worker job"]
    {
        assert_eq!(checks[name]["status"], "ok", "{checks:#}");
    }
    assert_contains(&checks["Live: cloud text"]["detail"], "first token at");
    sandbox.cloud.all_agents_are_deleted().await;

    sandbox.agent_told_does("canary", json!([{"use": "shell"}]));
    let (ok, checks) = doctor(&sandbox, &["--live"]).await;
    assert!(!ok);
    assert_contains(&checks["Live: tool call"]["detail"], "without calling the tool");
    assert_contains(&checks["Live: no file access"]["detail"], "`shell`");
}

#[tokio::test]
async fn live_finds_out_whether_a_read_only_session_can_write() {
    let sandbox = Sandbox::new().await.with_scripted_cli();
    let edit = |defiant| json!({"edit": "canary.txt", "text": "OK", "defiant": defiant});
    for (step, verdict) in [(edit(false), "ok"), (json!({"run": "touch x"}), "ok"), (edit(true), "warn")] {
        sandbox.cli_has_quirks(json!({"usualSteps": [step]}));
        let check = doctor(&sandbox, &["--live"]).await.1["Live: session"].take();
        assert_eq!(check["status"], verdict, "{check}");
    }
    assert_eq!(sandbox.processes(), [""; 0]);
}

#[tokio::test]
async fn a_missing_sandbox_and_a_signed_out_cli_are_told_beforehand() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with_scripted_cli();
    let (_, checks) = doctor(&sandbox, &[]).await;
    assert_eq!(checks["Worker sandbox"]["status"], "ok");
    assert_contains(&checks["Cursor's CLI"]["detail"], "2026.10.14");

    sandbox.write("sdk/lacks-sandbox", "");
    let sandbox = sandbox.without("CURSOR_API_KEY");
    let (_, checks) = doctor(&sandbox, &[]).await;
    assert_contains(&checks["Worker sandbox"]["fix"], "CURSOR_RELAY_SANDBOX=off");
    assert_contains(&checks["Cursor's CLI"]["fix"], "cursor-agent login");
    assert_contains(sandbox.relay(&["install", "claude"]).await.success(), "CURSOR_RELAY_SANDBOX=off");
}

#[tokio::test]
async fn the_real_bridge_gives_a_verdict_on_its_sandbox() {
    let checks = doctor(&Sandbox::new().await.with_real_bridge(), &[]).await.1;
    let said = checks["Worker sandbox"]["detail"].as_str().unwrap();
    assert!(["sandbox works here", "sandbox does not work"].iter().any(|verdict| said.contains(verdict)), "{said}");
}

#[tokio::test]
async fn a_gateway_that_runs_without_the_bridge_is_noticed() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().without("CURSOR_SDK_BRIDGE_BIN");
    let sandbox = sandbox.with("CURSOR_RELAY_PORT", free_port());
    sandbox.relay(&["start"]).await.success();
    assert_eq!(doctor(&sandbox, &[]).await.1["Gateway"]["status"], "ok");

    std::fs::create_dir(sandbox.path("bin")).unwrap();
    std::fs::rename(sandbox.path("bridge"), sandbox.path("bin/cursor-sdk-bridge")).unwrap();
    let checks = doctor(&sandbox.with_first_on_path("bin"), &[]).await.1;
    assert_contains(&checks["Gateway"]["detail"], "without the bridge");
}

#[tokio::test]
async fn a_proxy_that_the_bridge_ignores_is_named_without_its_password() {
    let sandbox = Sandbox::new().await.with("https_proxy", "http://me:secret_0123456789@127.0.0.1:1");
    assert_contains(&doctor(&sandbox, &[]).await.1["Proxy"]["detail"], "https_proxy is set");
}

/// Returns the part of the Setup page from the named check's verdict to its end.
async fn check_on_page(gateway: &Gateway, name: &str) -> String {
    let page = gateway.get("/setup?wait").await.body;
    page.split("<li>").find(|item| item.contains(&format!("<strong>{name}<"))).unwrap().to_owned()
}

#[tokio::test]
async fn the_fix_on_the_page_turns_its_check_green() {
    let sandbox = Sandbox::new().await.with_real_clients().with("CURSOR_BACKEND", "fake");
    let gateway = sandbox.serve().await;
    let sandbox = sandbox.without("CURSOR_BACKEND");
    for name in ["Codex profile", "Claude Code profile"] {
        let check = check_on_page(&gateway, name).await;
        let fix = check.split("<code>cursor-relay ").nth(1).unwrap().split('<').next().unwrap();
        run(sandbox.command(BINARY).args(fix.split(' '))).await.success();
        assert_contains(check_on_page(&gateway, name).await, "badge ok");
    }
    assert_contains(sandbox.read("home/.codex/config.toml"), r#""1140", "--backend", "fake""#);
}

#[tokio::test]
async fn the_page_sees_a_new_bridge_and_a_mended_sandbox_at_once() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    std::fs::rename(sandbox.path("bridge"), sandbox.path("not-yet")).unwrap();
    let gateway = sandbox.serve().await;
    assert_contains(check_on_page(&gateway, "SDK Bridge").await, "badge warn");

    std::fs::rename(sandbox.path("not-yet"), sandbox.path("bridge")).unwrap();
    sandbox.write("sdk/lacks-sandbox", "");
    sandbox.relay(&["install", "codex", "--port", &gateway.port().to_string()]).await.success();
    assert_contains(gateway.get("/setup/codex").await.body, "is installed, and fits");
    assert_contains(check_on_page(&gateway, "Worker sandbox").await, "badge warn");
    std::fs::remove_file(sandbox.path("sdk/lacks-sandbox")).unwrap();
    assert_contains(check_on_page(&gateway, "Worker sandbox").await, "badge ok");
}

#[tokio::test]
async fn a_reader_who_does_not_wait_for_a_slow_bridge_leaves_no_temporary_files() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let (go, ended, bridge) = (sandbox.path("go"), sandbox.path("ended"), sandbox.path("bridge"));
    let script = format!("until [ -e {go:?} ]; do sleep 0.05; done; echo >> {ended:?}; exec {bridge:?} \"$@\"");
    let slow = sandbox.script("slow", &script);
    let (sandbox, gateway) = serving(sandbox.with("CURSOR_SDK_BRIDGE_BIN", slow)).await;
    assert_contains(gateway.get("/setup").await.body, "Checking with Cursor");
    let impatient = gateway.request(Method::GET, "/setup?wait").timeout(Duration::from_secs(2));
    assert!(impatient.send().await.unwrap_err().is_timeout());

    sandbox.write("go", "");
    eventually("the start of both bridges", async || sandbox.read("ended").len() == 2).await;
    eventually("the clean-up", async || sandbox.path("tmp").read_dir().unwrap().count() == 0).await;
}

#[tokio::test]
async fn an_mcp_server_on_the_wrong_backend_is_noticed() {
    for (client, installed, wanted) in [("codex", "fake", "cursor"), ("claude", "cursor", "fake")] {
        let sandbox = Sandbox::new().await;
        sandbox.relay(&["install", client, "--backend", installed]).await.success();
        assert_eq!(doctor(&sandbox, &["--backend", installed]).await.1["MCP server"]["status"], "ok");
        let check = doctor(&sandbox, &["--backend", wanted]).await.1["MCP server"].take();
        assert_contains(&check["detail"], "--backend fake");
        assert_contains(&check["fix"], &format!("install {client}"));
    }
}

#[tokio::test]
async fn an_mcp_server_whose_program_is_gone_is_noticed() {
    let sandbox = Sandbox::new().await;
    sandbox.write("home/.codex/config.toml", "[mcp_servers.cursor-relay]\ncommand = '/gone/cursor-relay'\n");
    assert_contains(&doctor(&sandbox, &[]).await.1["MCP server"]["detail"], "is missing");
}

#[tokio::test]
async fn another_program_on_the_port_fails_it_once_a_profile_points_there() {
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new().await.with("CURSOR_RELAY_PORT", other.local_addr().unwrap().port());
    assert_eq!(doctor(&sandbox, &[]).await.1["Gateway"]["status"], "warn");
    sandbox.relay(&["install", "codex"]).await.success();
    let (ok, checks) = doctor(&sandbox, &[]).await;
    assert!(!ok && checks["Gateway"]["status"] == "fail", "{checks:#}");
}
