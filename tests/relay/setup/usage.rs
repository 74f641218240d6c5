//! `cursor-relay usage`.

use crate::prelude::*;

#[tokio::test]
async fn it_gives_the_gateways_figures_when_that_has_stopped() {
    let (sandbox, gateway) = on_local().await;
    for (model, tokens) in [("grok-4.6", 100), ("grok-4.6", 200), ("composer-2.5", 4000)] {
        sandbox.agent_does(json!([{"say": "OK"}, {"usage": {"inputTokens": tokens, "outputTokens": 5}}]));
        gateway.create(json!({"model": model, "input": format!("{tokens}")})).await.ok();
    }
    gateway.terminate().await;

    let report: Value = sandbox.relay(&["usage", "--by", "model", "--json"]).await.success().parse().unwrap();
    let rows = report["rows"].as_array().unwrap().iter();
    let rows: Value = rows.map(|row| json!([row["model"], row["billed_runs"], row["input_tokens"]])).collect();
    assert_eq!(rows, json!([["composer-2.5", 1, 4000], ["grok-4.6", 2, 300]]));

    let table = sandbox.relay(&["usage", "--by", "project", "--days", "2"]).await.success();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["(unknown)", "3", "0", "3", "4300", "0", "15", "unknown"]);
}

#[tokio::test]
async fn echoes_are_kept_apart_from_what_was_billed() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_BACKEND", "fake")).await;
    gateway.ask("x").await.ok();
    assert_contains(sandbox.relay(&["usage"]).await.success(), "Total");
    assert_contains(sandbox.relay(&["usage", "--backend", "cursor"]).await.success(), "No runs in the last 30 days");
}
