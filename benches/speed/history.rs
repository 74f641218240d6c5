//! Every page and `/api` route, with a long history.

use std::time::Duration;

use crate::gateway::{BURST, Contender, cpu_and_time};
use crate::measure::{median_time, side_by_side};
use crate::support::process::Process;
use crate::support::protocol::Protocol;
use crate::support::sandbox::Sandbox;

const PATHS: &[&str] = &[
    "/",
    "/?days=30",
    "/?days=90",
    "/conversations",
    "/conversations?project=/srv/7&client=client-1",
    "/conversations?project=unknown&client=client-1",
    "/conversations/thread-7",
    "/refusals",
    "/runs",
    "/runs?status=failed&kind=worker&model=model-3",
    "/runs?status=completed&kind=session",
    "/runs?since=30d&after=95000",
    "/runs?conversation=thread-7",
    "/runs/resp_00000000000000000000000000000007",
    "/runs?q=0000002a",
    "/logs",
    "/logs?run=0000002a",
    "/logs?level=warn",
    "/logs?run=resp_00000000000000000000000000000007&level=error",
    "/models",
    "/playground",
    "/agents",
    "/setup",
    "/setup/codex",
    "/settings",
    "/api/status",
    "/api/usage",
    "/api/usage?days=366",
    "/api/conversations",
    "/api/settings/question?retention_days=30",
    "/api/runs",
    "/api/runs?limit=1000",
    "/runs?q=resp_0000",
    "/runs?q=topic77+parser",
    "/runs?q=the+pars",
    "/runs?q=case",
    "/runs?q=the&kind=session",
    "/runs?q=the&conversation=thread-7",
    "/runs?q=the&status=failed",
];

pub async fn run() {
    side_by_side(&["Time", "100,000 runs", "1,000,000 runs"], &[with_runs(100_000).await, with_runs(1_000_000).await]);
}

async fn with_runs(count: i64) -> Vec<(String, f64)> {
    let sandbox = Sandbox::new().await;
    sandbox.serve().await.terminate().await;
    sqlx::query(include_str!("history.sql")).bind(count).execute(&mut sandbox.database().await).await.unwrap();
    let (start_up, gateway) = crate::measure::timed(sandbox.serve()).await;

    let mut results = vec![("start-up".to_owned(), start_up)];
    for &path in PATHS {
        results.push((
            format!("`{path}`"),
            median_time(7, async |_| assert_eq!(gateway.get(path).await.status, 200, "{path}")).await,
        ));
    }

    let contender =
        Contender { url: &gateway.url, process: Process::of(&gateway.process), protocol: Protocol::Responses };
    let request = async || cpu_and_time(&sandbox, &gateway.http, &contender, &BURST).await.1;
    results.push(("a 200-delta response".to_owned(), request().await));
    // Ten times as often as open pages do, so that the short measurement meets some of it.
    let three_open_pages = async {
        loop {
            for path in ["/", "/runs", "/logs"] {
                gateway.get(path).await;
            }
            tokio::time::sleep(Duration::from_millis(150)).await;
        }
    };
    let beside_dashboard = tokio::select! { time = request() => time, never = three_open_pages => never };
    results.push(("the same beside an open dashboard".to_owned(), beside_dashboard));
    results
}
