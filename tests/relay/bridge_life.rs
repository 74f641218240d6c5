//! Starting, restricting and stopping Cursor's bridge.

use crate::prelude::*;
use crate::support::sandbox::files_in;

async fn backend(gateway: &Gateway) -> Value {
    eventually("a settled backend", async || gateway.get("/api/status").await.ok()["problem"]["code"] != "starting")
        .await;
    gateway.get("/api/status").await.ok()["backend"].take()
}

#[tokio::test]
async fn the_unmodified_bridge_shakes_hands_and_its_errors_are_mapped() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with_real_bridge()).await;
    assert_eq!(backend(&gateway).await, "local");
    assert_eq!(files_in(&sandbox.path("tmp")).len(), 0, "its token file is still there");

    // The bridge checks the model against the catalogue, which it fetches itself.
    sandbox.cloud.fail(
        Route::Models,
        [Fault::Reply(401, json!({"code": "error", "message": "Invalid User API Key"}).to_string(), "")],
    );
    gateway.ask("x").await.error(401, "invalid_cursor_api_key");
    sandbox.cloud.account().models = json!({"items": [{"id": "default"}]});
    gateway.ask("x").await.error(400, "model_not_found");

    // A run starts, and would take 15 s to find that Cursor is not there.
    let running = tokio::spawn(send(gateway.post(&json!({"input": "x", "model": "default"}))));
    eventually("the run", async || gateway.runs().await[0]["started_at"].is_i64()).await;
    let id = gateway.runs().await[0]["id"].as_str().unwrap().to_owned();
    send(gateway.request(Method::POST, &format!("/api/runs/{id}/cancel"))).await.ok();
    running.await.unwrap().error(424, "cancelled");
    assert!(!sandbox.path("home/.cursor").exists(), "it used the user's home");
    gateway.terminate().await;
    assert_eq!(sandbox.processes(), [""; 0]);
    assert_eq!(files_in(&sandbox.path("home/.cursor-relay/owners")).len(), 0);
}

#[tokio::test]
async fn a_bridge_that_ignores_restrictions_is_refused() {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    sandbox.write("sdk/ignores-restrictions", "");
    assert_eq!(backend(&sandbox.serve().await).await, "cloud");
    let (_sandbox, gateway) = serving(sandbox.with("CURSOR_BACKEND", "local")).await;
    assert_contains(&gateway.ask("x").await.error(503, "bridge_unavailable")["message"], "ignores tool restrictions");
}

#[tokio::test]
async fn a_bridge_that_cannot_start_says_why() {
    let sandbox = Sandbox::new().await.with("CURSOR_BACKEND", "local");
    let broken = sandbox.script("bridge", "echo 'cursor-sdk-bridge failed: no glibc' >&2");
    let (_sandbox, gateway) = serving(sandbox.with("CURSOR_SDK_BRIDGE_BIN", broken)).await;
    assert_contains(&gateway.ask("x").await.error(503, "bridge_unavailable")["message"], "no glibc");
}

#[tokio::test]
async fn an_agent_gets_no_tools_no_files_and_no_secrets() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with_scripted_bridge().with("COPY_OF_KEY", CURSOR_KEY)).await;
    let image = |url| json!({"input": [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]});
    gateway.create(image("https://example.com/a.png")).await.error(400, "unsupported_parameter");
    gateway.create(image(PNG)).await.ok();
    assert_eq!(sandbox.sdk_saw("send")[0]["images"], json!([{"data": "iVBORw0KGgo=", "mimeType": "image/png"}]));

    let created = &sandbox.sdk_saw("create")[0];
    assert_eq!((&created["options"]["tools"], &created["options"]["apiKey"]), (&json!([]), &json!(CURSOR_KEY)));
    assert_eq!(std::fs::read_dir(created["options"]["local"]["cwd"].as_str().unwrap()).unwrap().count(), 0);
    assert_contains(&created["env"]["HOME"], ".cursor-relay/owners/");
    assert_lacks(format!("{} {:?}", created["env"], sandbox.processes()), "secret_0123456789");
}

#[tokio::test]
async fn a_forbidden_tool_cancels_the_run() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"use": "updateTodos"}, {"use": "getMcpTools"}, {"say": "Fine"}]));
    assert_eq!(gateway.ask("x").await.text(), "Fine");
    for (count, tool) in (1..).zip(["shell", "read", "write", "task", "generateImage"]) {
        sandbox.agent_does(json!([{"use": tool}, {"hang": true}]));
        gateway.ask("x").await.error(424, "tool_restriction_ignored");
        assert_eq!(sandbox.sdk_saw("cancel").len(), count);
    }
}

#[tokio::test]
async fn a_disconnect_cancels_the_run_and_a_kill_leaves_nothing() {
    let (sandbox, gateway) = on_local().await;
    let start = async || {
        sandbox.agent_does(json!([{"say": "So"}, {"hang": true}]));
        gateway.post(&json!({"input": "x", "stream": true})).send().await.unwrap()
    };
    drop(start().await);
    sandbox.until_sdk_saw("delete", 1).await;
    assert_eq!(sandbox.sdk_saw("cancel").len(), 1);

    let _open = start().await;
    gateway.kill().await;
    eventually("the bridge's end", async || sandbox.processes().is_empty()).await;
    sandbox.serve().await.terminate().await;
    assert_eq!(std::fs::read_dir(sandbox.path("home/.cursor-relay/owners")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_slow_reader_does_not_overflow_the_bridge() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(vec![json!({"say": "x".repeat(1000)}); 6000].into());
    let unread = gateway.post(&json!({"input": "x", "stream": true, "store": false})).send().await.unwrap();
    gateway.newest_run_is("completed").await;
    assert_eq!(unread.text().await.unwrap().matches("event: response.output_text.delta").count(), 6000);
}
