//! Use your own Cursor plan from Codex, Claude Code, curl or an OpenAI SDK.
//!
//! `docs/architecture.md` shows how these modules fit together.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

// Doors.
mod api;
pub mod cli;
mod dashboard;
mod mcp;
mod responses;
mod router;

// What several doors share.
mod checks;
mod clients;
mod http;

// The core.
mod conversation;
mod delegate;
mod relay;
mod runs;

// Edges.
mod cursor;
mod store;
mod supervisor;

// Words and helpers for every layer.
mod backend;
mod clock;
mod config;
mod content;
mod event;
mod failure;
mod files;
mod model;
mod private;
mod question;
mod redact;
mod secrets;
mod text;

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(8787);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
