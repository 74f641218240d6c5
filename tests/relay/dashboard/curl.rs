//! The curl command on a run's page, run by a shell.

use crate::prelude::*;
use crate::support::sandbox::BINARY;

/// Sends a request with the compat mode `tools` in a header, and then runs the command on its page.
async fn assert_repeatable(path: &str, body: Value) {
    let (sandbox, gateway) =
        serving(Sandbox::new().await.with_scripted_bridge().with("RESPONSES_COMPAT", "strict")).await;
    let reply = send(gateway.request(Method::POST, path).header("x-relay-compat", "tools").json(&body)).await;
    reply.ok();
    let page = gateway.get(&format!("/runs/{}", reply.id())).await.body;
    let escaped = page.split(r#"<pre id="curl" tabindex="0">"#).nth(1).unwrap().split("</pre>").next().unwrap();
    let entities = [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    let command = entities.iter().fold(escaped.to_owned(), |text, (entity, sign)| text.replace(entity, sign));
    sandbox.shell(&command.replace("$(cursor-relay ", &format!("$('{BINARY}' "))).await;

    let [again, first] = <[Value; 2]>::try_from(gateway.runs().await).unwrap();
    assert_eq!(json!([again["status"], again["protocol"]]), json!(["completed", first["protocol"]]));
    let sent_again = gateway.get(&format!("/api/runs/{}/request", again["id"].as_str().unwrap())).await.ok();
    for (field, value) in body.as_object().unwrap().iter().filter(|(field, _)| *field != "model") {
        assert_eq!(&sent_again[field], value, "{field}");
    }
}

#[tokio::test]
async fn a_request_with_tools_is_repeated_with_its_header_and_options() {
    let tools = json!([{"type": "function", "name": "a", "parameters": {"type": "object"}}]);
    let input = [user("It's <$HOME> & `id`")];
    assert_repeatable("/v1/responses", json!({"input": input, "tools": tools, "tool_choice": "none"})).await;
}

#[tokio::test]
async fn a_chat_completion_is_repeated_as_one() {
    let tools = json!([{"type": "function", "function": {"name": "a"}}]);
    assert_repeatable("/v1/chat/completions", json!({"messages": [user("x")], "tools": tools, "store": true})).await;
}

#[tokio::test]
async fn a_request_too_long_for_a_shell_is_repeated_too() {
    assert_repeatable("/v1/responses", json!({"input": [user(&"word ".repeat(60_000))]})).await;
}
