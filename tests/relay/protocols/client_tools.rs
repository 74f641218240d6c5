//! Tool calls through the real bridge: a whole loop is one run at Cursor.

use crate::prelude::*;
use crate::support::chat::{Chat, calling, calls, names};

#[tokio::test]
async fn every_kind_of_tool_and_output_makes_the_round_trip() {
    let (sandbox, gateway) = on_local().await;
    let schema = json!({"type": "object", "properties": {"id": {"type": "string"}, "ms": {"type": "number"}}});
    let tools = json!([
        {"type": "function", "name": "run", "parameters": schema},
        {"type": "namespace", "name": "mcp__x", "description": "About x.", "tools": [{"type": "function", "name": "run"}]},
    ]);
    let patch_tool = json!({
        "type": "additional_tools",
        "tools": [{"type": "custom", "name": "patch", "format": {"definition": "start: x"}}],
    });
    sandbox.agent_does(json!([
        {"say": "Working."},
        {"calls": [
            {"name": "run", "args": {"id": 4, "ms": 120000.0}, "repeat": true},
            {"name": "mcp__x__run"},
            {"name": "patch", "args": {"input": "+a \"b\"\n"}},
        ], "gap": 50, "reversed": true},
        {"sayOutputs": true},
    ]));
    let first = gateway.create(json!({"input": [patch_tool, user("go")], "tools": tools, "stream": true})).await;
    let made = calls(&first);
    assert_eq!(first.text(), "Working.");
    let shape = |call: &Value| {
        json!([call["type"], call["namespace"], call["name"], call.get("input").or(call.get("arguments"))])
    };
    assert_eq!(
        made.iter().map(shape).collect::<Value>(),
        json!([
            ["function_call", null, "run", r#"{"id":"4","ms":120000}"#],
            ["function_call", "mcp__x", "run", "{}"],
            ["custom_tool_call", null, "patch", "+a \"b\"\n"],
        ])
    );
    assert_eq!(first.events().iter().filter(|event| event["type"] == "response.output_item.done").count(), 4);
    assert_contains(&sandbox.prompts_sent()[0], "About x.");

    let parts = json!([{"type": "input_text", "text": "two"}, {"type": "input_image", "image_url": PNG}]);
    let outputs = json!([
        patch_tool,
        {"type": "custom_tool_call_output", "call_id": made[2]["call_id"], "output": "three"},
        {"type": "function_call_output", "call_id": made[0]["call_id"], "output": "one"},
        {"type": "function_call_output", "call_id": made[1]["call_id"], "output": parts},
    ]);
    let second = gateway.create(json!({"input": outputs, "tools": tools, "previous_response_id": first.id()})).await;
    assert_eq!(second.text(), "one|two<image/png>|three");
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

#[tokio::test]
async fn a_batch_is_whole_whatever_the_count_says() {
    let (sandbox, gateway) = on_local().await;
    let two = |count: Value| json!({"calls": [{"name": "a"}, {"name": "b"}], "count": count, "gap": 300});
    let discovery = json!({"update": {"type": "tool-requests-listed", "callCount": 1}});
    sandbox
        .agent_does(json!([discovery, {"sleep": 50}, two(json!(2)), two(json!(5)), two(Value::Null), {"say": "Done"}]));
    let mut chat = Chat::new("go");
    let mut reply = chat.send(&gateway).await;
    for _ in 0..3 {
        assert_eq!(names(&reply), "ab");
        // Codex rewords descriptions between requests.
        chat.body["tools"][0]["description"] = reply.id().into();
        reply = chat.answer(&gateway, &reply).await;
    }
    assert_eq!((reply.text().as_str(), sandbox.prompts_sent().len()), ("Done", 1));
}

#[tokio::test]
async fn calls_come_one_at_a_time_or_not_at_all_if_the_client_says_so() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("ab"), {"sayOutputs": true}]));
    let mut chat = Chat::new("go");
    chat.body["parallel_tool_calls"] = false.into();
    let first = chat.send(&gateway).await;
    let second = chat.answer(&gateway, &first).await;
    assert_eq!([names(&first), names(&second), chat.answer(&gateway, &second).await.text()], ["a", "b", "ran a|ran b"]);

    let mut chat = Chat::new("go");
    chat.body["tool_choice"] = "none".into();
    chat.send(&gateway).await;
    assert_eq!(sandbox.sdk_saw("create")[1]["options"]["tools"], json!([]));
}

#[tokio::test]
async fn a_message_in_place_of_the_output_cancels_the_held_run_before_its_call_is_answered() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), {"hang": true}]));
    let mut chat = Chat::new("go");
    chat.send(&gateway).await;
    let rebuilt = chat.say(&gateway, "Stop that").await;
    assert_eq!(gateway.run(rebuilt.id()).await["continuation"], "rebuilt_interrupted_tools");

    sandbox.until_sdk_saw("result", 1).await;
    sandbox.until_sdk_saw("delete", 1).await;
    let place = |kind: &str| sandbox.sdk_log().iter().position(|entry| entry["kind"] == kind).unwrap();
    assert!(place("cancel") < place("result") && place("cancel") < place("close") && place("close") < place("delete"));
}

#[tokio::test]
async fn after_a_crash_or_a_restart_the_new_agent_is_told_what_has_run() {
    let (sandbox, mut gateway) = on_local().await;
    for restarts_gateway in [false, true] {
        sandbox.agent_does(json!([calling("a"), {"crash": true}]));
        let mut chat = Chat::new("go");
        let held = chat.send(&gateway).await;
        if restarts_gateway {
            gateway.kill().await;
            gateway = sandbox.serve().await;
        }
        assert_eq!(chat.answer(&gateway, &held).await.text(), "OK");
        let prompt = sandbox.prompts_sent().pop().unwrap();
        assert!(["name=\"a\"", "ran a", "have already run"].iter().all(|words| prompt.contains(words)), "{prompt}");
    }
}

#[tokio::test]
async fn a_run_that_stops_waiting_for_a_call_is_cancelled_and_the_output_still_counts() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"calls": [{"name": "a", "giveUpOnce": sandbox.path("go")}]}, {"hang": true}]));
    let mut chat = Chat::new("go");
    let held = chat.send(&gateway).await;
    sandbox.write("go", "");
    sandbox.until_sdk_saw("cancel", 1).await;

    assert_eq!(chat.answer(&gateway, &held).await.text(), "OK");
    assert_contains(&sandbox.prompts_sent()[1], "ran a");
}

#[tokio::test]
async fn held_runs_take_no_slot_and_are_bounded() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().with("CURSOR_RELAY_MAX_RUNS", 1);
    let (sandbox, gateway) = serving(sandbox).await;
    for number in 0..65 {
        sandbox.agent_does(json!([calling("a")]));
        assert_eq!(names(&Chat::new(&number.to_string()).send(&gateway).await), "a");
    }
    sandbox.until_sdk_saw("cancel", 1).await;
    gateway.terminate().await;
    assert_eq!(sandbox.sdk_saw("cancel").len(), 65);
}

#[tokio::test]
async fn each_turn_has_usage_and_the_loop_is_billed_once() {
    let (sandbox, gateway) = on_local().await;
    let per_call =
        json!({"update": {"type": "model-call-completed", "usage": {"inputTokens": 20_000, "outputTokens": 9}}});
    let total = json!({"usage": {"inputTokens": 61_000, "outputTokens": 30}});
    sandbox.agent_does(json!([calling("a"), per_call, calling("b"), {"say": "Done"}, total]));
    let mut chat = Chat::new("go");
    let first = chat.send(&gateway).await;
    let second = chat.answer(&gateway, &first).await;
    let third = chat.answer(&gateway, &second).await;

    let [first, second, third] =
        [first, second, third].map(|reply| reply.response()["usage"]["input_tokens"].as_i64().unwrap());
    assert!(
        0 < first && first < 1000 && 20_000 < second && second < third && third < 20_100,
        "{first} {second} {third}"
    );
    let runs = gateway.runs().await;
    assert_eq!(
        runs.iter().map(|run| &run["usage"]["input_tokens"]).cloned().collect::<Value>(),
        json!([61_000, null, null])
    );
    assert!(runs[0]["client_wait_ms"].is_i64());
    let total = gateway.get("/api/usage").await.ok()["total"].take();
    assert_eq!((&total["input_tokens"], &total["estimated"]), (&json!(61_000), &json!(false)));
}

#[tokio::test]
async fn a_forbidden_tool_during_a_hold_is_reported_and_starts_no_new_run() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"later": {"use": "shell"}, "once": sandbox.path("go")}, calling("a"), {"hang": true}]));
    let mut chat = Chat::new("go");
    let held = chat.send(&gateway).await;
    sandbox.write("go", "");
    sandbox.until_sdk_saw("result", 1).await;
    chat.add_outputs(&held);
    assert_contains(gateway.create(chat.body).await.body, "tool_restriction_ignored");
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

#[tokio::test]
async fn a_call_past_the_output_limit_is_not_handed_out() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"calls": [{"name": "a", "args": {"text": "x".repeat(500)}}]}]));
    let mut chat = Chat::new("go");
    chat.body["max_output_tokens"] = 20.into();
    let reply = chat.send(&gateway).await;
    assert_eq!((names(&reply).as_str(), &reply.response()["status"]), ("", &json!("incomplete")));
}
