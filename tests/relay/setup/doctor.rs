//! `cursor-relay doctor`.

use crate::prelude::*;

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
    let sandbox = Sandbox::new().await;
    let (ok, checks) = doctor(&sandbox, &[]).await;
    assert!(ok, "{checks:#}");
    assert_contains(&checks["SDK Bridge"]["fix"], "uv tool install cursor-sdk");
    assert_contains(&checks["From other folders"]["detail"], "CURSOR_API_KEY, CURSOR_RELAY_API_KEY");
    assert_eq!(
        (&checks["Program on PATH"]["status"], &checks["Codex profile"]["status"]),
        (&json!("warn"), &json!("warn"))
    );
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
