//! Queueing, cancelling, stopping and crashing. No run goes on unwatched, and none is forgotten.

use crate::prelude::*;

async fn is_cancelled_and_gone(sandbox: &Sandbox) {
    sandbox.cloud.all_agents_are_deleted().await;
    assert!(sandbox.cloud.account().agents.values().all(|agent| agent.cancelled));
}

#[tokio::test]
async fn a_disconnect_cancels_the_run() {
    let (sandbox, gateway) = on_cloud().await;
    drop(hanging_run(&sandbox, &gateway).await);
    gateway.newest_run_is("cancelled").await;
    is_cancelled_and_gone(&sandbox).await;
}

#[tokio::test]
async fn a_disconnect_during_a_slow_create_cancels_the_run() {
    for fault in [Fault::SlowEffect(Duration::from_secs(3)), Fault::SlowReply(Duration::from_secs(600))] {
        let (sandbox, gateway) = on_cloud().await;
        sandbox.cloud.play(Play::new([Step::Hang]));
        sandbox.cloud.fail(Route::Create, [fault]);
        tokio::select! {
            _ = gateway.ask("x") => panic!("it was answered"),
            () = eventually("the create", async || sandbox.cloud.count(Route::Create) == 1) => {}
        }
        is_cancelled_and_gone(&sandbox).await;
    }
}

#[tokio::test]
async fn any_process_can_cancel_a_run() {
    let (sandbox, gateway) = on_cloud().await;
    let other = sandbox.serve().await;
    for canceller in [&gateway, &other] {
        let (id, response) = hanging_run(&sandbox, &gateway).await;
        send(canceller.request(Method::POST, &format!("/api/runs/{id}/cancel"))).await.ok();
        assert_contains(response.text().await.unwrap(), "event: response.failed");
        assert_eq!(other.run(&id).await["status"], "cancelled");
    }
    is_cancelled_and_gone(&sandbox).await;
}

#[tokio::test]
async fn runs_beyond_the_limit_queue_and_a_full_queue_refuses() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_RELAY_MAX_RUNS", 1)).await;
    let first = hanging_run(&sandbox, &gateway).await;
    let waiting: Vec<_> = (0..128).map(|_| tokio::spawn(send(gateway.post(&json!({"input": "x"}))))).collect();
    eventually("a full queue", async || gateway.get("/api/status").await.ok()["runs"]["queued"] == 128).await;

    let refused = gateway.ask("x").await;
    refused.error(429, "queue_full");
    assert_eq!((refused.header("retry-after"), sandbox.cloud.agents_made()), ("5", 1));
    drop(first);
    for reply in waiting {
        assert_eq!(reply.await.unwrap().text(), "Hi there");
    }
}

#[tokio::test]
async fn a_kill_loses_no_completed_run_and_strands_no_agent() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.account().usage_lags = true;
    let completed = gateway.ask("x").await;
    assert_eq!(gateway.run(completed.id()).await["usage"]["estimated"], true);
    let (cut_id, _response) = hanging_run(&sandbox, &gateway).await;
    // This agent comes into being only after the restart has first looked for it.
    sandbox.cloud.play(Play::new([Step::Hang]));
    sandbox.cloud.fail(Route::Create, [Fault::SlowEffect(Duration::from_secs(3))]);
    let _pending = tokio::spawn(gateway.post(&json!({"input": "x"})).send());
    eventually("the third create", async || sandbox.cloud.count(Route::Create) == 3).await;
    gateway.kill().await;

    sandbox.cloud.account().usage_lags = false;
    let gateway = sandbox.serve().await;
    assert_eq!(gateway.get(&format!("/v1/responses/{}", completed.id())).await.text(), "Hi there");
    assert_eq!(gateway.run(&cut_id).await["status"], "interrupted");
    eventually("the late agent", async || sandbox.cloud.agents_made() == 3).await;
    sandbox.cloud.all_agents_are_deleted().await;
    assert_eq!(sandbox.cloud.account().agents.values().filter(|agent| agent.cancelled).count(), 2);

    assert_eq!(gateway.run(completed.id()).await["usage"]["estimated"], false);
    let total = gateway.get("/api/usage").await.ok()["total"].take();
    assert_eq!(
        (&total["input_tokens"], &total["estimated"], &total["runs"]),
        (&json!(3 * 15_412), &json!(false), &json!(3))
    );
}

#[tokio::test]
async fn a_new_process_leaves_a_living_one_alone() {
    let (sandbox, gateway) = on_cloud().await;
    let (id, _response) = hanging_run(&sandbox, &gateway).await;
    sandbox.serve().await.terminate().await;
    assert_eq!(gateway.run(&id).await["status"], "running");
    assert_eq!(sandbox.cloud.count(Route::Cancel) + sandbox.cloud.count(Route::GetAgent), 0);
}

#[tokio::test]
async fn a_stop_signal_ends_streams_and_cleans_up() {
    let (sandbox, gateway) = on_cloud().await;
    let (id, response) = hanging_run(&sandbox, &gateway).await;
    gateway.terminate().await;
    assert_contains(response.text().await.unwrap(), "shutting_down");
    is_cancelled_and_gone(&sandbox).await;
    assert_eq!(std::fs::read_dir(sandbox.path("home/.cursor-relay/owners")).unwrap().count(), 0);
    assert_eq!(sandbox.serve().await.run(&id).await["status"], "cancelled");
}
