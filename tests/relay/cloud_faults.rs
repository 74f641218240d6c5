//! The Cloud API's quirks and errors. Whatever happens, the text is exact and one run is paid for.

use futures_util::StreamExt;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::prelude::*;

fn wordy() -> Play {
    Play::new([
        Step::Think("Hm"),
        Step::Say("é€".into()),
        Step::Say("é€".into()),
        Step::Tool("read_file"),
        Step::Say("\n\ndata: 𝄞".into()),
    ])
}

const WORDY_TEXT: &str = "é€é€\n\ndata: 𝄞";

#[tokio::test]
async fn a_stream_cut_at_any_byte_gives_the_exact_text_from_one_run() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_RELAY_MAX_RUNS", 64)).await;
    sandbox.cloud.account().improvise = |prompt| {
        let (cuts, has_ids) = serde_json::from_str(prompt.lines().next().unwrap()).unwrap();
        Play { cuts, has_ids, ..wordy() }
    };
    let more_than_the_stream = 1700;
    let every_byte = (0..more_than_the_stream).map(|cut| (vec![cut], true));
    let several_cuts = (prop::collection::vec(0..more_than_the_stream, 1..4), any::<bool>());
    let mut runner = TestRunner::deterministic();
    let cases: Vec<_> =
        every_byte.chain((0..200).map(|_| several_cuts.new_tree(&mut runner).unwrap().current())).collect();

    let check = async |case: &(Vec<usize>, bool)| {
        let reply = gateway.create(json!({"input": json!(case).to_string(), "stream": true})).await;
        assert_eq!((reply.text().as_str(), &reply.response()["status"]), (WORDY_TEXT, &json!("completed")), "{case:?}");
    };
    futures_util::stream::iter(&cases).for_each_concurrent(64, check).await;
    assert_eq!(sandbox.cloud.count(Route::Create), cases.len());
    assert!(sandbox.cloud.account().calls.iter().any(|(_, headers)| headers.contains_key("last-event-id")));
}

#[tokio::test]
async fn odd_streams_are_read() {
    let (sandbox, gateway) = on_cloud().await;
    let noise = Step::Raw(": comment\n\nevent: heartbeat\ndata: {}\n\nevent: novelty\ndata:{\n\n");
    let garbled = Step::Raw("id: 9-9\nevent: assistant\ndata: {\"te\n\n");
    for play in [
        Play { line_end: "\r\n", ..Play::saying(&["a", "b"]) },
        Play::saying(&["a"]).then(noise).then(Step::Say("b".into())),
        Play::saying(&["a"]).then(garbled).then(Step::Say("b".into())),
    ] {
        sandbox.cloud.play(play);
        assert_eq!(gateway.ask("x").await.text(), "ab");
    }
}

#[tokio::test]
async fn an_unavailable_stream_is_tried_again_or_replaced_by_the_result() {
    let (sandbox, gateway) = on_cloud().await;
    let frames = |text: &str| Fault::Reply(200, text.into(), "");
    let unavailable = Fault::error(424, "stream_unavailable", "Not yet");
    for faults in [
        vec![unavailable.clone()],
        vec![frames("event: error\ndata: {\"code\":\"stream_unavailable\"}\n\nevent: done\ndata: {}\n\n")],
        vec![frames("\u{feff}event: done\ndata: {}\n\n")],
        vec![Fault::CutAt(800), Fault::error(400, "invalid_last_event_id", "Unknown id")],
        vec![Fault::CutAt(600), Fault::error(410, "stream_expired", "Too old")],
        vec![Fault::Reply(429, String::new(), "1")],
        vec![unavailable; 5],
    ] {
        sandbox.cloud.play(Play::saying(&["a", "b", "c", "d"]));
        sandbox.cloud.fail(Route::Stream, faults);
        assert_eq!(gateway.ask("x").await.text(), "abcd");
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 7);
}

#[tokio::test]
async fn a_run_that_did_not_finish_never_looks_completed() {
    let (sandbox, gateway) = on_cloud().await;
    for (status, recorded) in [("CANCELLED", "cancelled"), ("ERROR", "failed"), ("EXPIRED", "failed")] {
        sandbox.cloud.play(Play::saying(&["Half"]).ending(status));
        let reply = gateway.create(json!({"input": "x", "stream": true})).await;
        let response = reply.response();
        assert_eq!((&response["status"], &response["error"]["code"]), (&json!("failed"), &json!("invalid_prompt")));
        assert_lacks(&reply.body, "output_item.done");
        assert_eq!(gateway.run(reply.id()).await["status"], recorded);
    }
    sandbox.cloud.play(Play::saying(&["Half"]).ending("ERROR"));
    assert_eq!(gateway.ask("x").await.header("x-should-retry"), "false");
    assert_eq!(sandbox.cloud.agents_made(), 4);
}

#[tokio::test]
async fn a_run_that_fails_with_no_output_and_no_reason_is_replaced_once() {
    let (sandbox, gateway) = on_cloud().await;
    let failing = || Play::new([]).ending("ERROR");
    sandbox.cloud.play(failing());
    assert_eq!(gateway.ask("x").await.text(), "Hi there");

    [failing(), failing()].into_iter().for_each(|play| sandbox.cloud.play(play));
    gateway.create(json!({"input": "x", "stream": true})).await.error(424, "agent_failed");
    sandbox.cloud.play(Play { error: Some("Prompt too long"), ..failing() });
    assert_contains(&gateway.ask("x").await.error(400, "context_length_exceeded")["message"], "Prompt too long");
    assert_eq!(sandbox.cloud.agents_made(), 5);
    sandbox.cloud.all_agents_are_deleted().await;
}

#[tokio::test]
async fn a_lost_create_reply_makes_no_second_agent() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.fail(Route::Create, [Fault::LoseReply]);
    assert_eq!(gateway.ask("x").await.text(), "Hi there");
    let cap = Fault::error(400, "validation_error", "You have reached the limit. Upgrade to Ultra");
    sandbox.cloud.fail(Route::Create, [Fault::LoseReply, cap]);
    assert_eq!(gateway.ask("x").await.text(), "Hi there");
    assert_eq!(sandbox.cloud.agents_made(), 2);
}

#[tokio::test]
async fn passing_refusals_of_a_create_are_waited_out() {
    let (sandbox, gateway) = on_cloud().await;
    let cap = Fault::error(400, "validation_error", "You have reached the limit. Upgrade to Ultra");
    sandbox
        .cloud
        .fail(Route::Create, [cap, Fault::Reply(429, String::new(), "2"), Fault::Reply(502, "<html>".into(), "")]);
    let reply = gateway.ask("x").await;
    assert_eq!(reply.text(), "Hi there");

    let events = gateway.run(reply.id()).await["events"].take();
    let retries: Vec<_> = events.as_array().unwrap().iter().filter(|event| event["kind"] == "retry").collect();
    assert_contains(&retries[0]["message"], "reached the limit");
    assert!(
        retries[2]["at"].as_i64().unwrap() - retries[1]["at"].as_i64().unwrap() >= 1900,
        "Retry-After was not honoured"
    );
}

#[tokio::test]
async fn early_errors_get_their_true_status_in_any_shape() {
    let (sandbox, gateway) = on_cloud().await;
    let raw = |status, body: Value, wait| Fault::Reply(status, body.to_string(), wait);
    for (fault, status, code, words) in [
        (
            raw(401, json!({"code": "error", "message": format!("Bad key {CURSOR_KEY}")}), ""),
            401,
            "invalid_cursor_api_key",
            "Bad key [redacted]",
        ),
        (Fault::error(403, "plan_required", "Upgrade"), 403, "cursor_forbidden", "Upgrade"),
        (Fault::error(400, "usage_limit_exceeded", "Spent"), 402, "usage_limit_exceeded", "Spent"),
        (Fault::error(429, "usage_limit_exceeded", "Spent"), 402, "usage_limit_exceeded", "Spent"),
        (Fault::error(400, "validation_error", "Privacy mode"), 400, "cursor_rejected", "Privacy mode"),
        (
            raw(429, json!({"error": "Too Many Requests", "message": "Slow down"}), "90"),
            429,
            "rate_limit_exceeded",
            "Slow down",
        ),
    ] {
        sandbox.cloud.fail(Route::Create, [fault]);
        let reply = gateway.create(json!({"input": "x", "stream": true})).await;
        assert_contains(&reply.error(status, code)["message"], words);
        let expected = if status == 429 { ("90", "") } else { ("", "false") };
        assert_eq!((reply.header("retry-after"), reply.header("x-should-retry")), expected);
        assert_eq!(gateway.run(reply.id()).await["usage"], Value::Null);
    }
    assert_eq!(sandbox.cloud.count(Route::Create), 6);
    assert_lacks(sandbox.everything_in(""), CURSOR_KEY);
}

#[tokio::test]
async fn the_wire_gets_the_context_and_the_store_the_bill() {
    let (sandbox, gateway) = on_cloud().await;
    let billed = async |reply: &Reply| {
        eventually("Cursor's usage", async || gateway.run(reply.id()).await["usage"]["estimated"] == false).await;
        gateway.run(reply.id()).await["usage"].take()
    };
    let usage = billed(&gateway.ask("x").await).await;
    assert_eq!(
        (&usage["input_tokens"], &usage["cached_tokens"], &usage["cost_cents"]),
        (&json!(15_412), &json!(15_000), &json!(1.5))
    );

    for play in [Play { input_tokens: 1_100_000, ..Play::saying(&["Hi"]) }, wordy()] {
        sandbox.cloud.play(play);
        let reply = gateway.ask("x").await;
        assert!(
            reply.ok()["usage"]["input_tokens"].as_i64().unwrap() < 100 && reply.ok()["usage"]["estimated"] == true
        );
        assert!(billed(&reply).await["input_tokens"].as_i64().unwrap() > 15_000);
    }
    assert_eq!(gateway.runs().await[0]["cursor_tools"], json!(["read_file"]));

    let per_call = json!({
        "type": "model-call-completed",
        "usage": {"inputTokens": 900, "outputTokens": 5, "cacheReadTokens": 800},
    });
    sandbox.cloud.play(wordy().then(Step::Update(per_call)));
    assert_eq!(gateway.ask("x").await.ok()["usage"]["total_tokens"], 905);
}

#[tokio::test]
async fn without_usage_the_estimate_stays_marked_and_the_agent_still_goes() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.fail(Route::Usage, vec![Fault::error(403, "feature_unavailable", "No"); 2]);
    sandbox.cloud.fail(Route::Delete, [Fault::error(500, "internal_error", "Later")]);
    let reply = gateway.ask("x").await;
    sandbox.cloud.all_agents_are_deleted().await;
    assert_eq!(gateway.run(reply.id()).await["usage"]["estimated"], true);
    let routes: Vec<_> = sandbox.cloud.account().calls.iter().map(|(route, _)| *route).collect();
    assert!(routes.ends_with(&[Route::Usage, Route::Archive, Route::Delete, Route::Delete]), "{routes:?}");
}

#[tokio::test]
async fn a_run_with_neither_a_stream_nor_a_result_is_no_empty_success() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.fail(Route::Stream, [Fault::error(410, "stream_expired", "Gone")]);
    sandbox.cloud.fail(Route::GetRun, [Fault::Reply(200, json!({"status": "FINISHED"}).to_string(), "")]);
    assert_contains(&gateway.ask("x").await.error(424, "cursor_error")["message"], "kept no result");
}
