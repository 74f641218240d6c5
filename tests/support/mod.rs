//! What the tests and benchmarks share: the real binary in a scratch home, and stand-ins for Cursor.

pub mod acp;
pub mod bridge;
pub mod chat;
pub mod cloud;
pub mod day;
pub mod gateway;
pub mod hosts;
pub mod mcp;
pub mod process;
pub mod protocol;
pub mod sandbox;
pub mod terminal;

use std::time::{Duration, Instant};

pub const CURSOR_KEY: &str = "crsr_secret_0123456789";
pub const RELAY_KEY: &str = "relay_secret_0123456789";

/// Waits for something that has to happen. The limit only ends a hang; it measures nothing.
pub async fn eventually(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !has_happened().await {
        assert!(began.elapsed() < Duration::from_secs(40), "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_contains(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, unwanted: &str) {
    let text = text.to_string();
    assert!(!text.contains(unwanted), "{unwanted:?} is in:\n{text}");
}
