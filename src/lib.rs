//! Use your own Cursor plan from Codex, Claude Code, curl or an OpenAI SDK.
//!
//! `docs/architecture.md` shows how these modules fit together.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod cli;
mod config;
mod conversation;
mod cursor;
mod delegated;
mod gateway;
mod jobs;
mod mcp;
mod model;
mod relay;
mod runs;
mod sessions;
mod setup;
mod store;
mod subagents;
mod supervisor;
mod types;
mod util;
mod workspace;

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(8787);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
