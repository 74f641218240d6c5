//! A day in a real client's terminal interface costs no more runs than it has to.

use crate::support::day::{self, Client};

#[tokio::test]
async fn codex_rebuilds_only_for_a_compaction() {
    let bill = day::play(Client::Codex).await;
    assert_eq!(bill.upstream_runs, bill.fewest_runs);
    assert!(bill.rebuilds.len() <= 2 && bill.rebuilds[0] == "compaction", "{:?}", bill.rebuilds);
}

#[tokio::test]
async fn claude_code_rebuilds_only_after_a_compaction() {
    let bill = day::play(Client::ClaudeCode).await;
    assert_eq!(bill.upstream_runs, bill.fewest_runs);
    assert!(bill.rebuilds.len() <= 1, "{:?}", bill.rebuilds);
}
