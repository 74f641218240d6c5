//! How a failure at Cursor reaches a client: truly, and so that a billed run is not repeated.

use crate::prelude::*;
use crate::support::chat::{Chat, calling};
use crate::support::protocol::Protocol;

crate::for_each_protocol!(
    a_failed_run_is_a_424,
    a_failure_in_the_stream_is_of_a_type_that_clients_do_not_repeat,
    a_run_that_fails_after_a_tool_is_not_started_again,
    a_limit_has_its_own_code_and_resends_nothing,
    a_rate_limit_invites_a_retry_only_if_nothing_ran,
);

async fn a_failed_run_is_a_424(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"fail": "Broken"}]));
    let reply = Chat::speaking(protocol, "go").send(&gateway).await;
    assert_eq!(reply.error(424, "run_failed")["type"], "invalid_request_error");
    assert_eq!((reply.header("x-should-retry"), sandbox.prompts_sent().len()), ("false", 1));
}

async fn a_failure_in_the_stream_is_of_a_type_that_clients_do_not_repeat(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"say": "Half"}, {"fail": "Broken"}]));
    let reply = Chat::speaking(protocol, "go").send(&gateway).await;
    assert_eq!((reply.turn().text.as_str(), reply.turn().error.as_deref()), ("Half", Some("run_failed")));
    let last = reply.data().pop().unwrap();
    assert!(last["error"]["type"] == "invalid_request_error" || last["response"]["error"]["code"] == "invalid_prompt");
}

async fn a_run_that_fails_after_a_tool_is_not_started_again(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), {"fail": "Broken"}]));
    let mut chat = Chat::speaking(protocol, "go");
    let held = chat.send(&gateway).await;
    chat.answer(&gateway, &held).await.error(424, "run_failed");
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

async fn a_limit_has_its_own_code_and_resends_nothing(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    for (words, status, code) in [
        ("You've hit your usage limit", 402, "usage_limit_exceeded"),
        ("Rate limit exceeded. Please wait.", 429, "rate_limit_exceeded"),
        ("This model provider doesn't serve your region.", 403, "cursor_forbidden"),
        ("Your conversation is too long.", 400, "context_length_exceeded"),
    ] {
        let mut chat = Chat::speaking(protocol, "Opening");
        chat.send(&gateway).await;
        sandbox.agent_does(json!([{"fail": words}]));
        assert_contains(&chat.say(&gateway, "Next").await.error(status, code)["message"], words);
    }
    assert_eq!(sandbox.prompts_sent().len(), 8);
}

async fn a_rate_limit_invites_a_retry_only_if_nothing_ran(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"fail": "Rate limit exceeded"}]));
    assert_eq!(Chat::speaking(protocol, "go").send(&gateway).await.header("x-should-retry"), "");

    sandbox.agent_does(json!([calling("a"), {"fail": "Rate limit exceeded"}]));
    let mut chat = Chat::speaking(protocol, "go");
    let held = chat.send(&gateway).await;
    let limited = chat.answer(&gateway, &held).await;
    limited.error(424, "rate_limit_exceeded");
    assert_eq!(limited.header("x-should-retry"), "false");
}

#[tokio::test]
async fn the_real_bridge_gives_up_soon_when_cursor_cannot_be_reached() {
    // With a catalogue at hand, the SDK gets as far as its silent retries.
    let sandbox = Sandbox::new().await.with("CURSOR_SDK_LOCAL_MODEL_CATALOG_JSON", r#"[{"id":"grok-4.6"}]"#);
    let (sandbox, gateway) = serving(sandbox.with_real_bridge()).await;
    gateway.get("/v1/models").await.ok();
    sandbox.cloud.go_offline().await;
    assert_contains(&gateway.ask("x").await.error(424, "cursor_unreachable")["message"], "could not begin");
}

#[tokio::test]
async fn an_outage_cancels_a_run_that_has_not_begun_and_no_other() {
    let (sandbox, gateway) = on_local().await;
    let go_on = json!({"waitFor": sandbox.path("go")});
    sandbox.agent_told_does("working", json!([{"say": "So"}, go_on, {"say": " far"}]));
    let working = tokio::spawn(send(gateway.post(&json!({"input": "working"}))));
    eventually("its text", async || gateway.runs().await.iter().any(|run| run["first_token_at"].is_i64())).await;

    sandbox.write("sdk/offline", "");
    gateway.ask("waiting").await.error(424, "cursor_unreachable");
    assert_eq!((sandbox.sdk_saw("cancel").len(), sandbox.prompts_sent().len()), (1, 2));

    std::fs::remove_file(sandbox.path("sdk/offline")).unwrap();
    sandbox.write("go", "");
    assert_eq!(working.await.unwrap().text(), "So far");
}

#[tokio::test]
async fn a_model_that_thinks_in_silence_is_not_cut_off() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"waitFor": sandbox.path("go")}, {"say": "At last"}]));
    let thinking = tokio::spawn(send(gateway.post(&json!({"input": "think"}))));
    sandbox.until_sdk_saw("me", 3).await;
    sandbox.write("go", "");
    assert_eq!(thinking.await.unwrap().text(), "At last");
}

#[tokio::test]
async fn a_run_that_cursor_has_billed_is_neither_started_again_nor_open_to_a_retry() {
    let (sandbox, gateway) = on_local().await;
    for (words, code) in [("Broken", "run_failed"), ("Rate limit exceeded", "rate_limit_exceeded")] {
        let mut chat = Chat::new("Opening");
        chat.send(&gateway).await;
        sandbox.agent_does(json!([{"usage": {"inputTokens": 50_000, "outputTokens": 9}}, {"fail": words}]));
        chat.say(&gateway, "Next").await.error(424, code);
    }
    assert_eq!(sandbox.prompts_sent().len(), 4);
}

#[tokio::test]
async fn a_wrong_key_and_a_wrong_address_are_listed_as_refused() {
    let (_sandbox, gateway) = on_cloud().await;
    for client in ["one/1", "other/1"] {
        send(gateway.anonymous(Method::POST, "/v1/messages").header("user-agent", client)).await;
    }
    send(gateway.request(Method::POST, "/v1/v1/messages")).await;
    let listed = gateway.get("/api/refusals").await.body;
    assert_eq!((listed.matches("invalid_api_key").count(), listed.matches("not_found").count()), (1, 1), "{listed}");
}
