//! The guard process: it stops a child of ours, with everything that the child started.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Context;
use sysinfo::Signal;

use super::tree::{ProcessTree, Tag};

/// The hidden subcommand that runs [`watch`].
pub const COMMAND: &str = "guard";
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
const TIME_TO_DIE: Duration = Duration::from_secs(3);

/// Once standard input closes, stops every process that has the variable `tag`, and its descendants.
pub fn watch(tag: &str) -> anyhow::Result<()> {
    let tag = Tag::parse(tag).context("that is no tag of ours")?;
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
    let mut tree = ProcessTree::new(&tag)?;
    // All are listed before any is signalled, while the tree is still whole.
    for process in tree.living() {
        process.kill_with(Signal::Term).unwrap_or_else(|| process.kill());
    }
    let began = Instant::now();
    while began.elapsed() < TIME_TO_EXIT + TIME_TO_DIE {
        std::thread::sleep(Duration::from_millis(20));
        let survivors = tree.living();
        if survivors.is_empty() {
            break;
        }
        for process in survivors.into_iter().filter(|_| began.elapsed() > TIME_TO_EXIT) {
            process.kill();
        }
    }
    Ok(())
}
