//! The trace that a refused request leaves.

use crate::prelude::*;

async fn refusals(gateway: &Gateway) -> Vec<Value> {
    gateway.get("/api/refusals").await.ok()["data"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_refusal_is_on_each_page_where_a_user_looks() {
    let (_sandbox, gateway) = on_cloud().await;
    gateway.create(json!({"input": "x", "model": "gpt-nine"})).await.error(400, "model_not_found");
    for path in ["/", "/conversations", "/runs", "/logs", "/refusals"] {
        assert_contains(gateway.get(path).await.body, "<code>gpt-nine</code>");
    }
}

#[tokio::test]
async fn a_client_that_loops_fills_one_row() {
    let (_sandbox, gateway) = on_cloud().await;
    for _ in 0..20 {
        gateway.create(json!({"input": "x", "model": "gpt-nine"})).await;
    }
    let [refusal] = <[Value; 1]>::try_from(refusals(&gateway).await).unwrap();
    assert_eq!(
        json!([refusal["count"], refusal["model"], refusal["protocol"], refusal["error"]["code"]]),
        json!([20, "gpt-nine", "responses", "model_not_found"])
    );
}

#[tokio::test]
async fn only_the_latest_refusals_are_kept() {
    let (_sandbox, gateway) = on_cloud().await;
    for number in 0..205 {
        gateway.create(json!({"input": "x", "model": format!("gpt-{number}")})).await;
    }
    let kept = refusals(&gateway).await;
    assert_eq!((kept.len(), &kept[0]["model"]), (200, &json!("gpt-204")));
}

#[tokio::test]
async fn a_refusal_keeps_no_text_and_no_key() {
    let (sandbox, gateway) = on_cloud().await;
    gateway.create(json!({"input": [{"role": "zebra", "content": "x"}], "store": false})).await;
    gateway.create(json!({"input": "x", "model": CURSOR_KEY})).await;
    assert_eq!(refusals(&gateway).await.len(), 2);
    for private in ["zebra", CURSOR_KEY] {
        assert_lacks(sandbox.everything_in("home"), private);
    }
}

#[tokio::test]
async fn a_job_that_is_refused_is_listed_too() {
    let (sandbox, mut mcp) = worker().await;
    mcp.refused("cursor_execute", mcp.task(json!({"model": "gpt-nine"})), "model_not_found").await;
    let [refusal] = <[Value; 1]>::try_from(refusals(&sandbox.serve().await).await).unwrap();
    assert_eq!(
        json!([refusal["client"], refusal["project"], refusal["model"]]),
        json!(["test", mcp.project, "gpt-nine"])
    );
}
