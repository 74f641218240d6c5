//! `POST /v1/chat/completions`: what is particular to it.

use crate::prelude::*;
use crate::support::chat::{Chat, calling};
use crate::support::protocol::Protocol;

fn post(gateway: &Gateway, mut body: Value) -> reqwest::RequestBuilder {
    if body["messages"].is_null() {
        body["messages"] = json!([user("go")]);
    }
    gateway.request(Method::POST, "/v1/chat/completions").json(&body)
}

#[tokio::test]
async fn a_stream_has_the_full_sequence_of_chunks() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"think": "Hmm"}, {"say": "h"}, {"say": "i"}, calling("ab")]));
    let mut chat = Chat::speaking(Protocol::Chat, "go");
    chat.body["stream_options"] = json!({"include_usage": true});
    insta::assert_snapshot!(chat.send(&gateway).await.comparable_stream(r#""delta":{},"finish_reason":null"#));
}

#[tokio::test]
async fn a_stream_that_fails_has_no_finish_reason() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"say": "Half"}, {"fail": "Broken"}]));
    let reply = send(post(&gateway, json!({"stream": true}))).await;
    insta::assert_snapshot!(reply.comparable_stream(r#""delta":{},"finish_reason":null"#));
}

#[tokio::test]
async fn a_quiet_stream_sends_empty_deltas() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.play(Play::saying(&["So"]).then(Step::Hang));
    let mut response = post(&gateway, json!({"stream": true})).send().await.unwrap();
    let mut seen = String::new();
    while seen.matches(r#""delta":{}"#).count() < 2 {
        seen += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
}

#[tokio::test]
async fn a_stop_sequence_cuts_the_text_and_stops_the_run() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"think": "END"}, {"say": "One E"}, {"say": "x EN"}, {"say": "D two"}, {"hang": true}]));
    let choice = send(post(&gateway, json!({"stop": "END"}))).await.ok()["choices"][0].take();
    assert_eq!((&choice["message"]["content"], &choice["finish_reason"]), (&json!("One Ex "), &json!("stop")));
    sandbox.until_sdk_saw("cancel", 1).await;
    sandbox.until_sdk_saw("delete", 1).await;
}

#[tokio::test]
async fn only_the_newer_limit_counts_reasoning() {
    let (sandbox, gateway) = on_cloud().await;
    for (field, text) in [("max_tokens", "12345678"), ("max_completion_tokens", "12345")] {
        sandbox.cloud.play(Play::new([Step::Think("Hmm"), Step::Say("1234567890".into())]));
        let choice = send(post(&gateway, json!({field: 2}))).await.ok()["choices"][0].take();
        assert_eq!((&choice["message"]["content"], &choice["finish_reason"]), (&json!(text), &json!("length")));
    }
}

#[tokio::test]
async fn text_is_kept_only_on_request() {
    let (sandbox, gateway) = on_cloud().await;
    send(post(&gateway, json!({"messages": [user("private words")]}))).await.ok();
    let kept = send(post(&gateway, json!({"messages": [user("public words")], "store": true}))).await;
    let home = sandbox.everything_in("home");
    assert!(home.contains("public words") && !home.contains("private words"));
    gateway.get(&format!("/v1/responses/{}", kept.id())).await.error(404, "not_found");
}

#[tokio::test]
async fn sampling_fields_are_ignored_and_listed() {
    let (_sandbox, gateway) = on_cloud().await;
    let reply = send(post(&gateway, json!({"temperature": 0, "seed": 1, "n": 1, "user": "u", "stop": null}))).await;
    assert_eq!((reply.status, reply.header("x-relay-ignored")), (200, "temperature, seed"));
}

#[tokio::test]
async fn what_cannot_be_served_is_refused_by_name_and_nothing_runs() {
    let (sandbox, gateway) = on_cloud().await;
    for (body, code, param) in [
        (json!({"n": 2}), "unsupported_parameter", "n"),
        (json!({"functions": []}), "unsupported_parameter", "functions"),
        (json!({"tools": [{"type": "custom"}]}), "unsupported_parameter", "tools[0].type"),
        (json!({"tools": [{"type": "function", "name": "flat"}]}), "invalid_request", "tools[0].function.name"),
        (json!({"tool_choice": {"type": "allowed_tools"}}), "unsupported_parameter", "tool_choice"),
        (json!({"messages": []}), "invalid_request", "messages"),
        (json!({"messages": [{"role": "boss"}]}), "invalid_request", "messages[0].role"),
        (json!({"stop": vec!["x"; 65]}), "invalid_request", "stop"),
        (json!({"reasoning_effort": "huge"}), "invalid_request", "reasoning_effort"),
        (json!({"response_format": {"type": "json_schema"}}), "invalid_request", "response_format.json_schema.schema"),
    ] {
        assert_eq!(send(post(&gateway, body.clone())).await.error(400, code)["param"], param, "{body}");
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 0);
}

#[tokio::test]
async fn a_null_beside_a_field_counts_as_absent() {
    let (sandbox, gateway) = on_cloud().await;
    let call = json!({"id": "c", "function": {"name": "f", "arguments": "{}", "input": null}, "custom": null});
    let said = json!({"role": "assistant", "content": [{"text": "So", "refusal": null}], "tool_calls": [call]});
    send(post(&gateway, json!({"messages": [user("go"), said, user("more")]}))).await.ok();
    assert_contains(sandbox.cloud.last_prompt(), "name=\"f\"");
}
