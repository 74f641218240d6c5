//! Use your own Cursor plan from Codex, Claude Code, curl or an OpenAI SDK.
//!
//! `docs/architecture.md` shows how these modules fit together.

// Doors.
pub mod cli;
mod dashboard;
mod http;
mod mcp;
mod responses;

// What the command line and the dashboard both offer.
mod checks;
mod clients;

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
mod clock;
mod config;
mod event;
mod failure;
mod files;
mod model;
mod private;
mod secrets;
mod text;

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(8787);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
