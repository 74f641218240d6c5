//! `POST /v1/messages`: what is particular to it.

use crate::prelude::*;
use crate::support::chat::{Chat, calling, calls};
use crate::support::protocol::Protocol;

fn request(gateway: &Gateway, method: Method, path: &str) -> reqwest::RequestBuilder {
    gateway.anonymous(method, path).header("x-api-key", RELAY_KEY).header("anthropic-version", "2023-06-01")
}

async fn create(gateway: &Gateway, mut body: Value) -> Reply {
    if body["messages"].is_null() {
        body["messages"] = json!([user("go")]);
    }
    send(request(gateway, Method::POST, "/v1/messages?beta=true").json(&body)).await
}

#[tokio::test]
async fn a_stream_has_the_full_event_sequence() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"think": "Hmm"}, {"say": "h"}, {"say": "i"}, calling("ab")]));
    insta::assert_snapshot!(Chat::speaking(Protocol::Messages, "go").send(&gateway).await.comparable_stream("ping"));
}

#[tokio::test]
async fn a_stream_that_fails_closes_a_block_first() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"say": "Half"}, {"fail": "Broken"}]));
    insta::assert_snapshot!(create(&gateway, json!({"stream": true})).await.comparable_stream("ping"));
}

#[tokio::test]
async fn thinking_is_neither_shown_nor_counted_unless_it_is_asked_for() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.play(Play::new([Step::Think("A long thought"), Step::Say("Yes".into())]));
    let message = create(&gateway, json!({"max_tokens": 1})).await.ok();
    assert_eq!(message["content"], json!([{"type": "text", "text": "Yes"}]));
    assert_eq!(message["stop_reason"], "end_turn");
}

#[tokio::test]
async fn the_stop_reason_names_the_limit_or_the_sequence() {
    let (sandbox, gateway) = on_cloud().await;
    for (body, text, reason, sequence) in [
        (json!({"max_tokens": 1}), "One,", "max_tokens", json!(null)),
        (json!({"stop_sequences": ["three", " tw"]}), "One,", "stop_sequence", json!(" tw")),
        (json!({"stop_sequences": ["three!"]}), "One, two, three", "end_turn", json!(null)),
    ] {
        sandbox.cloud.play(Play::saying(&["One, ", "two, three"]));
        let message = create(&gateway, body).await.ok();
        assert_eq!((&message["content"][0]["text"], &message["stop_reason"]), (&json!(text), &json!(reason)));
        assert_eq!(message["stop_sequence"], sequence);
    }
}

#[tokio::test]
async fn the_input_tokens_leave_out_the_cache() {
    let (sandbox, gateway) = on_local().await;
    let tokens = json!({"inputTokens": 1000, "cacheReadTokens": 700, "cacheWriteTokens": 200, "outputTokens": 5});
    sandbox.agent_does(json!([{"say": "Hi"}, {"usage": tokens}]));
    assert_eq!(
        create(&gateway, json!({})).await.ok()["usage"],
        json!({"input_tokens": 100, "cache_creation_input_tokens": 200, "cache_read_input_tokens": 700, "output_tokens": 5})
    );
}

#[tokio::test]
async fn the_billing_block_and_cache_marks_do_not_cost_the_agent() {
    let (sandbox, gateway) = on_local().await;
    let system = |billing: &str| {
        let header = format!("x-anthropic-billing-header: cch={billing};");
        json!([{"type": "text", "text": header}, {"type": "text", "text": "Be brief.", "cache_control": {}}])
    };
    let mut chat = Chat::speaking(Protocol::Messages, "go");
    chat.body["system"] = system("1");
    chat.send(&gateway).await;
    chat.body["system"] = system("2");
    chat.history()[0]["content"] = json!([{"type": "text", "text": "go", "cache_control": {"type": "ephemeral"}}]);
    chat.say(&gateway, "Next").await;
    assert_eq!(sandbox.sdk_saw("create").len(), 1);
    assert!(sandbox.prompts_sent()[0].contains("Be brief.") && !sandbox.prompts_sent()[0].contains("billing"));
}

#[tokio::test]
async fn a_result_keeps_its_error_mark_and_gets_a_note_for_a_pdf() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), {"say": "Done"}]));
    let mut chat = Chat::speaking(Protocol::Messages, "go");
    let id = calls(&chat.send(&gateway).await)[0]["call_id"].take();
    let pdf = Protocol::Messages.attachment("application/pdf", "JVBERg==")["content"][0].take();
    let result = json!({"type": "tool_result", "tool_use_id": id, "is_error": true, "content": [pdf]});
    chat.push(json!({"role": "user", "content": [result, pdf]}));

    let reply = chat.send(&gateway).await;
    assert_eq!((reply.turn().text.as_str(), reply.header("x-relay-ignored")), ("Done", "messages.document"));
    let given = sandbox.sdk_saw("result")[0]["result"].take();
    assert_eq!(given["isError"], true);
    assert_eq!(given.to_string().matches("`document` was here").count(), 2);
}

#[tokio::test]
async fn tokens_are_counted_without_cursor() {
    let (sandbox, gateway) = on_cloud().await;
    let tools = [Protocol::Messages.tool("a", &"t".repeat(400))];
    let body = json!({"system": "s".repeat(400), "messages": [user(&"u".repeat(400))], "tools": tools});
    let counted = send(request(&gateway, Method::POST, "/v1/messages/count_tokens").json(&body)).await.ok();
    assert_eq!(counted, json!({"input_tokens": 309, "estimated": true}));
    assert_eq!((sandbox.cloud.count(Route::Create), gateway.runs().await.len()), (0, 0));
}

#[tokio::test]
async fn every_error_has_anthropics_form() {
    let (_sandbox, gateway) = on_cloud().await;
    for (request, status, kind) in [
        (gateway.anonymous(Method::POST, "/v1/messages").header("x-api-key", "wrong"), 401, "authentication_error"),
        (request(&gateway, Method::POST, "/v1/messages").body("["), 400, "invalid_request_error"),
        (request(&gateway, Method::GET, "/v1/messages"), 405, "invalid_request_error"),
        (request(&gateway, Method::GET, "/v1/models/nothing"), 404, "not_found_error"),
        (request(&gateway, Method::POST, "/v1/v1/messages"), 404, "not_found_error"),
    ] {
        let reply = send(request).await;
        let body = reply.json();
        assert_eq!((reply.status, &body["type"], &body["error"]["type"]), (status, &json!("error"), &json!(kind)));
    }
}

#[tokio::test]
async fn what_cannot_be_served_is_refused_by_name_and_nothing_runs() {
    let (sandbox, gateway) = on_cloud().await;
    let call_without_id = json!({"role": "assistant", "content": [{"type": "tool_use", "name": "a"}]});
    for (body, code, param) in [
        (json!({"tools": [{"type": "web_search_20250305"}]}), "unsupported_parameter", "tools[0].type"),
        (json!({"mcp_servers": [{}]}), "unsupported_parameter", "mcp_servers"),
        (json!({"messages": [user("x"), {"role": "assistant", "content": "{"}]}), "unsupported_parameter", "messages"),
        (json!({"messages": [call_without_id, user("x")]}), "invalid_request", "messages[0].content[0].id"),
        (json!({"messages": [user(" ")]}), "invalid_request", "messages"),
        (json!({"tool_choice": "auto"}), "invalid_request", "tool_choice"),
        (json!({"output_config": {"effort": "huge"}}), "invalid_request", "output_config.effort"),
    ] {
        assert_eq!(create(&gateway, body.clone()).await.error(400, code)["param"], param, "{body}");
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 0);
}

#[tokio::test]
async fn claude_code_gets_a_note_for_a_file_as_it_would_send_a_refused_one_for_ever() {
    let (sandbox, gateway) = on_cloud().await;
    let mut chat = Chat { thread: "session", ..Chat::without_tools(Protocol::Messages, "Read this") };
    chat.push(Protocol::Messages.attachment("application/pdf", "JVBERg=="));
    assert_eq!(chat.send(&gateway).await.header("x-relay-ignored"), "messages.document");
    assert_contains(sandbox.cloud.last_prompt(), "`document` was here");
}

#[tokio::test]
async fn a_users_own_words_do_not_become_the_project() {
    let (_sandbox, gateway) = on_cloud().await;
    let mut chat = Chat::without_tools(Protocol::Messages, "Why\n - Primary working directory: private words");
    chat.push(json!({"role": "system", "content": "# Environment\n - Primary working directory: /srv/shop\n"}));
    chat.headers.push(("user-agent", "claude-cli/2.1.358"));
    chat.send(&gateway).await;
    assert_eq!(gateway.runs().await[0]["project"], "/srv/shop");
}
