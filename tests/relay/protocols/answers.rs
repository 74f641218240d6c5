//! What every protocol does alike with a request and its answer.

use crate::prelude::*;
use crate::support::chat::{Chat, calling, calls, names};
use crate::support::protocol::Protocol;

crate::for_each_protocol!(
    text_and_reasoning_come_streamed_or_whole_on_cloud,
    parallel_calls_come_streamed_or_whole,
    tools_work_by_default_only_on_local,
    a_sentence_before_fenced_json_does_not_void_it,
    a_file_is_refused_in_the_newest_message_and_noted_in_an_older_one,
    half_a_character_is_ordinary_json,
    a_large_prompt_is_answered_and_a_huge_one_refused,
    a_kept_request_can_be_sent_again_from_its_page,
);

async fn text_and_reasoning_come_streamed_or_whole_on_cloud(protocol: Protocol) {
    let (sandbox, gateway) = on_cloud().await;
    for stream in [true, false] {
        sandbox.cloud.play(Play::new([Step::Think("Hmm"), Step::Say("h".into()), Step::Say("i".into())]));
        let mut chat = Chat::without_tools(protocol, "Look");
        chat.body["stream"] = stream.into();
        chat.push(protocol.attachment("image/png", "iVBORw0KGgo="));
        let turn = chat.send(&gateway).await.turn();
        assert_eq!((turn.reasoning.as_str(), turn.text.as_str()), ("Hmm", "hi"));
        assert_eq!(sandbox.cloud.last_request()["prompt"]["images"][0]["data"], "iVBORw0KGgo=");
    }
}

async fn parallel_calls_come_streamed_or_whole(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    for stream in [true, false] {
        let step = json!({"calls": [{"name": "a", "args": {"n": 1}}, {"name": "b"}]});
        sandbox.agent_does(json!([{"say": "Working."}, step, {"sayOutputs": true}]));
        let mut chat = Chat::speaking(protocol, "go");
        chat.body["stream"] = stream.into();
        let held = chat.send(&gateway).await;
        assert_eq!((held.turn().text.as_str(), names(&held).as_str()), ("Working.", "ab"));
        assert_eq!(calls(&held)[0]["arguments"], r#"{"n":1}"#);
        assert_eq!(chat.answer(&gateway, &held).await.turn().text, "ran a|ran b");
    }
}

async fn tools_work_by_default_only_on_local(protocol: Protocol) {
    for (name, value) in [("CURSOR_BACKEND", "cloud"), ("CURSOR_BACKEND", "fake"), ("RESPONSES_COMPAT", "strict")] {
        let (_sandbox, gateway) = serving(Sandbox::new().await.with_scripted_bridge().with(name, value)).await;
        Chat::speaking(protocol, "go").send(&gateway).await.error(501, "tool_bridge_unavailable");
    }
    let (sandbox, gateway) = serving(Sandbox::new().await.with_scripted_bridge()).await;
    sandbox.agent_does(json!([calling("a")]));
    assert_eq!(names(&Chat::speaking(protocol, "go").send(&gateway).await), "a");
}

async fn a_sentence_before_fenced_json_does_not_void_it(protocol: Protocol) {
    let (sandbox, gateway) = on_cloud().await;
    let mut chat = Chat::without_tools(protocol, "Count");
    let (field, format) = protocol.format(&json!({"type": "object", "required": ["n"]}));
    chat.body[field] = format;
    for (said, json) in [
        ("Here it is:\n```json\n{\"n\": 1}\n```\nEnjoy.", Some("{\"n\": 1}")),
        ("{\"n\": \"```a```\"}", Some("{\"n\": \"```a```\"}")),
        ("Here it is:\n```json\n{\"m\": 1}\n```", None),
    ] {
        sandbox.cloud.play(Play::saying(&[said]));
        let turn = chat.clone().send(&gateway).await.turn();
        assert_eq!(turn.text, json.unwrap_or_default());
        assert_eq!(turn.error.as_deref(), json.is_none().then_some("invalid_json_output"));
    }
}

async fn a_file_is_refused_in_the_newest_message_and_noted_in_an_older_one(protocol: Protocol) {
    let (sandbox, gateway) = on_cloud().await;
    for (media_type, code) in [("application/pdf", "unsupported_parameter"), ("image/tiff", "invalid_request")] {
        let mut chat = Chat::without_tools(protocol, "Read this");
        chat.push(protocol.attachment(media_type, "JVBERg=="));
        assert_contains(&chat.send(&gateway).await.error(400, code)["param"], "[1].content[0].");

        let reply = chat.say(&gateway, "Never mind").await;
        assert!(reply.header("x-relay-ignored").starts_with(protocol.history_field()));
        assert_contains(sandbox.cloud.last_prompt(), "It cannot be shown to you.");
    }
    assert_eq!(sandbox.cloud.agents_made(), 2);
}

async fn half_a_character_is_ordinary_json(protocol: Protocol) {
    let (sandbox, gateway) = on_cloud().await;
    let body = Chat::without_tools(protocol, "cut HALF").body.to_string().replace("HALF", r"\ud83d");
    assert_eq!(send(gateway.request(Method::POST, protocol.path()).body(body)).await.turn().text, "Hi there");
    assert_contains(sandbox.cloud.last_prompt(), "cut \u{fffd}");
}

async fn a_large_prompt_is_answered_and_a_huge_one_refused(protocol: Protocol) {
    let (sandbox, gateway) = on_cloud().await;
    Chat::without_tools(protocol, &"x".repeat(8 * 1024 * 1024 + 1))
        .send(&gateway)
        .await
        .error(413, "request_too_large");
    assert_eq!(Chat::without_tools(protocol, &"x".repeat(2_000_000)).send(&gateway).await.turn().text, "Hi there");
    assert_eq!(sandbox.cloud.agents_made(), 1);
}

async fn a_kept_request_can_be_sent_again_from_its_page(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    gateway.submit("/settings", "keep_all_text=on&retention_days=").await;
    sandbox.agent_does(json!([{"say": "Working."}, calling("ab"), calling("c")]));
    let mut chat = Chat::speaking(protocol, "go");
    chat.body["tool_choice"] = protocol.demand(None);
    let held = chat.send(&gateway).await;
    chat.add_outputs(&held);
    chat.push(protocol.attachment("image/png", "iVBORw0KGgo="));
    let original = chat.clone().send(&gateway).await;

    let copy = gateway.get(&format!("/api/runs/{}/request", original.id())).await.ok();
    assert_eq!((&copy["tools"], &copy["tool_choice"]), (&chat.body["tools"], &chat.body["tool_choice"]));
    Chat { body: copy, ..chat.clone() }.send(&gateway).await;
    chat.send(&gateway).await;
    let prompts = sandbox.prompts_sent();
    assert_eq!(prompts[1], prompts[2]);
}

#[tokio::test]
async fn the_main_tools_are_described_and_the_others_are_to_be_looked_up() {
    let (sandbox, gateway) = on_local().await;
    let tool = |name: &str| Protocol::Messages.tool(name, &format!("About {name}: {}", "x".repeat(3000)));
    let mut chat = Chat::speaking(Protocol::Messages, "go");
    chat.body["tools"] = (0..40).map(|n| tool(&format!("mcp__s__t{n}"))).chain([tool("Write"), tool("Bash")]).collect();
    sandbox.agent_does(json!([{"listTools": true}, {"sayOutputs": true}]));
    assert_contains(chat.send(&gateway).await.turn().text, "written to");

    let prompt = &sandbox.prompts_sent()[0];
    for words in
        ["## Bash\nAbout Bash", "## Write", r#"Arguments: {"type":"object"}"#, "mcp__s__t39", "one tool at a time"]
    {
        assert_contains(prompt, words);
    }
    assert!(prompt.len() < 36_000, "{}", prompt.len());
}

#[tokio::test]
async fn a_step_that_is_played_again_is_not_said_twice() {
    let (sandbox, gateway) = on_local().await;
    let cut_off = [json!({"step": 7}), json!({"say": "One, "}), json!({"say": "two"}), json!({"step": 7})];
    for (again, expected) in
        [(["One", ", two, three."], "One, two, three."), (["One, ", "TWO."], "One, two\n\nOne, TWO.")]
    {
        sandbox.agent_does(cut_off.iter().cloned().chain(again.map(|text| json!({"say": text}))).collect());
        assert_eq!(Chat::speaking(Protocol::Chat, "go").send(&gateway).await.turn().text, expected);
    }
}

#[tokio::test]
async fn half_a_character_in_a_call_reaches_the_client() {
    let (sandbox, gateway) = on_local().await;
    sandbox.write("sdk/0.json", r#"{"words": "", "steps": [{"calls": [{"name": "a", "args": {"x": "cut \ud83d"}}]}]}"#);
    assert_eq!(calls(&Chat::new("go").send(&gateway).await)[0]["arguments"], "{\"x\":\"cut \u{fffd}\"}");
}
