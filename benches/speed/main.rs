//! Times the release binary from outside, against the tests' stand-ins for Cursor. Run it with `scripts/bench`.
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark that cannot measure should stop"
)]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod day;
mod delegation;
mod gateway;
mod history;
mod large;
mod local;
mod measure;
mod protocols;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let picked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for section in
        ["day", "gateway", "protocols", "large", "local", "history", "worker", "copies", "session", "commands"]
    {
        if !picked.is_empty() && !picked.iter().any(|name| name == section) {
            continue;
        }
        println!("\n## {section}");
        match section {
            "gateway" => gateway::run().await,
            "day" => day::run().await,
            "protocols" => protocols::run().await,
            "large" => large::run().await,
            "local" => local::run().await,
            "history" => history::run().await,
            "worker" => delegation::worker().await,
            "copies" => delegation::copies().await,
            "session" => delegation::session().await,
            _ => commands::run().await,
        }
    }
}
