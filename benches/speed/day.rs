//! What a working day in each real client costs at Cursor.

use crate::measure::table;
use crate::support::day::{self, Client};

pub async fn run() {
    table(&["Client", "Requests", "Upstream runs", "Fewest possible", "Rebuilds", "KB sent", "KB with no kept agent"]);
    for (name, client) in [("Codex", Client::Codex), ("Claude Code", Client::ClaudeCode)] {
        let bill = day::play(client).await;
        let (sent, without_agents) = (bill.sent_bytes / 1000, bill.bytes_without_agents / 1000);
        let (runs, fewest, rebuilds) = (bill.upstream_runs, bill.fewest_runs, bill.rebuilds.join(", "));
        println!("| {name} | {} | {runs} | {fewest} | {rebuilds} | {sent} | {without_agents} |", bill.requests);
    }
}
