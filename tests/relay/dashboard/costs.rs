//! What runs cost: Cursor's figures, our estimates, their sums, and the budget.

use crate::prelude::*;
use crate::support::chat::{Chat, calling};

const HARNESS_TOKENS: i64 = 24_000;

fn bill(input_tokens: i64, cents: f64) -> Value {
    json!({"bill": {"inputTokens": input_tokens, "outputTokens": 10, "rawCostCents": cents, "chargedCents": 0}})
}

fn usage(input_tokens: i64) -> Value {
    json!({"usage": {"inputTokens": input_tokens, "outputTokens": 10}})
}

async fn costed(gateway: &Gateway, run_id: &str) -> Value {
    eventually("the cost", async || gateway.run(run_id).await["usage"]["cost_cents"].is_number()).await;
    let usage = gateway.run(run_id).await["usage"].take();
    json!([usage["input_tokens"], usage["cost_cents"], usage["estimated"]])
}

/// This is a request of Codex's, in a thread and a folder.
async fn from_codex(gateway: &Gateway, thread: &str, folder: &str, subagent: Option<&str>) -> Reply {
    let input = [user(&format!("<environment_context><cwd>{folder}</cwd></environment_context>")), user("zebra")];
    let mut request = gateway.post(&json!({"input": input, "store": false})).header("x-codex-turn-metadata", "{}");
    request = match subagent {
        Some(name) => request.header("thread-id", name).header("session-id", thread).header("x-openai-subagent", name),
        None => request.header("thread-id", thread),
    };
    send(request).await
}

#[tokio::test]
async fn each_turn_of_a_local_agent_gets_its_own_cost() {
    let (sandbox, gateway) = on_local().await;
    let mut chat = Chat::new("one");
    sandbox.agent_does(json!([{"say": "a"}, usage(1000), bill(1000, 2.0)]));
    assert_eq!(costed(&gateway, chat.send(&gateway).await.id()).await, json!([1000, 2.0, false]));

    let mut late = bill(3000, 5.0);
    late["after"] = 2000.into();
    sandbox.agent_does(json!([{"say": "b"}, usage(3000), late]));
    assert_eq!(costed(&gateway, chat.say(&gateway, "two").await.id()).await, json!([3000, 5.0, false]));
    assert_eq!(gateway.get("/api/usage").await.ok()["total"]["cost_cents"], 7.0);
}

#[tokio::test]
async fn a_cost_that_lags_behind_the_next_turn_does_not_hide_that_turns_own() {
    let (sandbox, gateway) = on_local().await;
    let tokens = json!({"inputTokens": 100, "outputTokens": 1});
    let mut chat = Chat::new("go");
    for (cents, lag) in [(2, 0), (50, 5000)] {
        sandbox.agent_does(json!([{"say": "Hi"}, {"usage": tokens}, {"bill": tokens}, {"bill": {"rawCostCents": cents}, "after": lag}]));
        chat.say(&gateway, "Next").await;
    }
    eventually("both costs", async || gateway.get("/api/usage").await.ok()["total"]["cost_cents"] == 52.0).await;
}

#[tokio::test]
async fn a_deleted_turn_is_not_billed_again_with_the_next() {
    let (sandbox, gateway) = on_local().await;
    let mut chat = Chat::new("one");
    sandbox.agent_does(json!([{"say": "a"}, usage(1000), bill(1000, 2.0)]));
    let first = chat.send(&gateway).await;
    costed(&gateway, first.id()).await;
    gateway.submit(&format!("/runs/{}/delete", first.id()), "").await;

    sandbox.agent_does(json!([{"say": "b"}, usage(3000), bill(3000, 5.0)]));
    assert_eq!(costed(&gateway, chat.say(&gateway, "two").await.id()).await, json!([3000, 5.0, false]));
}

#[tokio::test]
async fn a_cancelled_local_run_gets_cursors_figures() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([bill(31_000, 4.0), {"say": "So"}, {"hang": true}]));
    let stream = gateway.post(&json!({"input": "x", "stream": true})).send().await.unwrap();
    let id = stream.headers()["x-request-id"].to_str().unwrap().to_owned();
    drop(stream);
    assert_eq!(costed(&gateway, &id).await, json!([31_000, 4.0, false]));
}

#[tokio::test]
async fn a_cancelled_job_gets_cursors_figures() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([bill(52_000, 9.0), {"edit": "a", "text": "a"}, {"hang": true}]));
    let job = mcp.start(json!({})).await;
    sandbox.until_exists("project/a").await;
    mcp.call("cursor_cancel", job.clone()).await;
    assert_eq!(costed(&sandbox.serve().await, job["job_id"].as_str().unwrap()).await, json!([52_000, 9.0, false]));
}

#[tokio::test]
async fn the_estimate_of_a_job_has_cursors_prompt_in_each_model_call() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"read": "a"}, {"read": "b"}, {"say": "Done"}]));
    let usage = mcp.execute(json!({})).await["usage"].take();
    let harnesses = ["input_tokens", "cached_tokens"].map(|field| usage[field].as_i64().unwrap() / HARNESS_TOKENS);
    assert_eq!((harnesses, &usage["estimated"]), ([3, 2], &json!(true)));
}

#[tokio::test]
async fn a_job_that_is_still_going_has_its_estimate_on_record() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"read": "a"}, {"hang": true}]));
    mcp.start(json!({})).await;
    let gateway = sandbox.serve().await;
    let tokens = async || gateway.get("/api/usage").await.ok()["total"]["input_tokens"].as_i64().unwrap();
    eventually("the estimate", async || tokens().await > 2 * HARNESS_TOKENS).await;
}

#[tokio::test]
async fn the_estimate_of_an_unfinished_loop_has_the_cache() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), calling("b"), calling("c")]));
    let mut chat = Chat::new("go");
    let first = chat.send(&gateway).await;
    chat.answer(&gateway, &first).await;

    let total = gateway.get("/api/usage").await.ok()["total"].take();
    let harnesses = ["input_tokens", "cached_tokens"].map(|field| total[field].as_i64().unwrap() / HARNESS_TOKENS);
    assert_eq!(harnesses, [2, 1]);
    assert_eq!(json!([total["runs"], total["billed_runs"], total["estimated"]]), json!([2, 1, true]));
}

#[tokio::test]
async fn usage_is_added_up_by_project_and_by_client() {
    let (sandbox, gateway) = on_cloud().await;
    for (thread, folder) in [("one", "/srv/shop"), ("two", "/srv/shop"), ("three", "/srv/blog")] {
        from_codex(&gateway, thread, folder, None).await.ok();
    }
    gateway.ask("x").await.ok();
    sandbox.cloud.all_agents_are_deleted().await;

    let usage = gateway.get("/api/usage?days=1").await.ok();
    let billed = |list: &str, key: &str| -> Value {
        usage[list].as_array().unwrap().iter().map(|row| json!([row[key], row["billed_runs"]])).collect()
    };
    assert_eq!(billed("projects", "project"), json!([["/srv/shop", 2], [null, 1], ["/srv/blog", 1]]));
    assert_eq!(billed("clients", "client"), json!([["codex", 3], [null, 1]]));
    assert_eq!(
        usage["clients"][0]["input_tokens"].as_i64().unwrap() * 4,
        usage["total"]["input_tokens"].as_i64().unwrap() * 3
    );
}

#[tokio::test]
async fn a_conversation_has_its_steps_and_side_runs_without_any_text() {
    let (sandbox, gateway) = on_cloud().await;
    from_codex(&gateway, "a thread/1", "/srv/shop", None).await.ok();
    from_codex(&gateway, "other", "/srv/blog", None).await.ok();
    from_codex(&gateway, "a thread/1", "/srv/shop", None).await.ok();
    from_codex(&gateway, "a thread/1", "/srv/shop", Some("review")).await.ok();

    let rows = gateway.get("/api/conversations?project=/srv/shop").await.ok()["data"].take();
    let [row] = rows.as_array().unwrap().as_slice() else { panic!("{rows}") };
    assert_eq!(
        json!([row["id"], row["client"], row["title"], row["steps"], row["side_runs"], row["usage"]["billed_runs"]]),
        json!(["a thread/1", "codex", null, 2, 1, 3])
    );
    assert_contains(gateway.get("/conversations").await.body, "/conversations/a%20thread%2F1");
    let page = gateway.get("/conversations/a%20thread%2F1").await.body;
    assert_contains(&page, "codex in shop");
    assert_contains(&page, ">review<");
    assert_lacks(sandbox.everything_in("home"), "zebra");
}

#[tokio::test]
async fn a_conversation_goes_with_its_last_run() {
    let (_sandbox, gateway) = on_cloud().await;
    let first = gateway.ask("one").await;
    let second = gateway.create(json!({"input": "two", "previous_response_id": first.id()})).await;
    let rows = async || gateway.get("/api/conversations").await.ok()["data"].take();
    assert_eq!(rows().await[0]["rebuilds"], 1);

    gateway.submit(&format!("/runs/{}/delete", second.id()), "").await;
    assert_eq!(rows().await[0]["latest"]["id"], first.id());
    gateway.submit(&format!("/runs/{}/delete", first.id()), "").await;
    assert_eq!(rows().await, json!([]));
}

#[tokio::test]
async fn jobs_of_one_agent_have_a_row_each() {
    let (sandbox, mut mcp) = worker().await;
    mcp.execute(json!({})).await;
    sandbox.in_project(&["run", "Again"]).await.success();
    let rows = sandbox.serve().await.get("/api/conversations").await.ok()["data"].take();
    let origins: Value = rows.as_array().unwrap().iter().map(|row| json!([row["client"], row["project"]])).collect();
    assert_eq!(origins, json!([["command line", mcp.project], ["test", mcp.project]]));
}

#[tokio::test]
async fn the_budget_ends_a_tool_loop_with_a_refusal_that_is_not_retried() {
    let (sandbox, gateway) = on_local().await;
    gateway.submit("/settings/budget", "daily_tokens=40k").await;
    sandbox.agent_does(json!([calling("a"), calling("b"), calling("c")]));
    let mut chat = Chat::new("go");
    let first = chat.send(&gateway).await;
    let second = chat.answer(&gateway, &first).await;

    chat.add_outputs(&second);
    let refused = gateway.create(chat.body.clone()).await;
    assert_contains(&refused.error(402, "budget_exceeded")["message"], "Settings");
    assert_eq!(refused.header("x-should-retry"), "false");

    gateway.submit("/settings/budget", "daily_tokens=").await;
    chat.send(&gateway).await;
    assert_eq!(sandbox.sdk_saw("send").len(), 1);
}

#[tokio::test]
async fn what_a_gateway_has_spent_counts_against_a_job_of_another_process() {
    let (sandbox, gateway) = on_local().await;
    gateway.submit("/settings/budget", "daily_tokens=1000").await;
    gateway.ask("x").await.ok();
    let mut mcp = sandbox.mcp(&[]).await;
    mcp.refused("cursor_execute", mcp.task(json!({})), "budget_exceeded").await;
    assert_eq!(sandbox.sdk_saw("send").len(), 1);
}

#[tokio::test]
async fn a_queued_request_is_refused_if_the_budget_went_meanwhile() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_RELAY_MAX_RUNS", 1)).await;
    gateway.submit("/settings/budget", "daily_tokens=1000").await;
    let (_, first) = hanging_run(&sandbox, &gateway).await;
    let free_the_slot = async {
        gateway.newest_run_is("queued").await;
        drop(first);
    };
    let (queued, ()) = tokio::join!(gateway.ask("x"), free_the_slot);
    queued.error(402, "budget_exceeded");
    assert_eq!(sandbox.cloud.agents_made(), 1);
}
