//! The real binary, driven from outside. Only Cursor is replaced, at the network or process edge.
#![expect(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "that is how a test fails")]

#[expect(dead_code, reason = "the benchmarks use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod bridge_life;
mod checks;
mod cleanup;
mod cloud_faults;
mod cloud_jobs;
mod copies;
mod copy_checks;
mod dashboard;
mod evidence;
mod job_commands;
mod job_processes;
mod job_reach;
mod mcp_hosts;
mod protocols;
mod reviews;
mod run_life;
mod session_faults;
mod sessions;
mod setup;
mod soak;
mod storage_faults;
mod subagents;
mod undo;
mod upgrades;
mod wheel;
mod worker;

mod prelude {
    pub use std::time::Duration;

    pub use reqwest::Method;
    pub use serde_json::{Value, json};

    pub use crate::support::chat::user;
    pub use crate::support::cloud::{Fault, Play, Route, Step};
    pub use crate::support::gateway::{Gateway, Reply, send};
    pub use crate::support::mcp::{Mcp, changes};
    pub use crate::support::sandbox::{Sandbox, run, tool};
    pub use crate::support::{CURSOR_KEY, RELAY_KEY, assert_contains, assert_lacks, eventually};

    pub const PNG: &str = "data:image/png;base64,iVBORw0KGgo=";

    pub async fn on_cloud() -> (Sandbox, Gateway) {
        serving(Sandbox::new().await).await
    }

    pub async fn on_local() -> (Sandbox, Gateway) {
        serving(Sandbox::new().await.with_scripted_bridge()).await
    }

    pub async fn worker() -> (Sandbox, Mcp) {
        let sandbox = Sandbox::new().await.with_scripted_bridge();
        let mcp = sandbox.mcp(&[]).await;
        (sandbox, mcp)
    }

    pub async fn sessions() -> (Sandbox, Mcp) {
        let sandbox = Sandbox::new().await.with_scripted_cli();
        let mcp = sandbox.mcp(&["--tools", "session"]).await;
        (sandbox, mcp)
    }

    pub async fn serving(sandbox: Sandbox) -> (Sandbox, Gateway) {
        let gateway = sandbox.serve().await;
        (sandbox, gateway)
    }

    /// A streamed run that has begun to answer and never ends. Dropping it disconnects.
    pub async fn hanging_run(sandbox: &Sandbox, gateway: &Gateway) -> (String, reqwest::Response) {
        sandbox.cloud.play(Play::saying(&["So"]).then(Step::Hang));
        let response = gateway.post(&json!({"input": "hang", "stream": true})).send().await.unwrap();
        (response.headers()["x-request-id"].to_str().unwrap().to_owned(), response)
    }
}
