//! Use your own Cursor plan from Codex, Claude Code, curl or an OpenAI SDK.
//!
//! `docs/architecture.md` shows how these modules fit together.

pub mod clock;
pub mod config;
pub mod cursor;
pub mod event;
pub mod failure;
pub mod model;
pub mod private;
pub mod runs;
pub mod secrets;
pub mod store;
pub mod text;

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(8787);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
