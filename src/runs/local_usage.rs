//! Asking Cursor what a `local` run cost.
//!
//! The bridge gives one total for all runs of an agent, and that lags. What it has beyond the bills on record belongs
//! to the runs whose tokens or cost are still unknown.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{LiveRun, Runs, UpstreamRun};
use crate::cursor::local::Agent;
use crate::store::{Bill, Transaction};
use crate::types::event::Usage;
use crate::types::failure::Result;

/// These are the seconds before each look. Cursor's figures may never come.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 15];
/// An agent that nobody else needs is kept open for this many looks, as it takes memory in the bridge.
const LOOKS_AT_DROPPED_AGENT: usize = 3;
const LOOK_TIMEOUT: Duration = Duration::from_secs(2);
const JOB_PAUSE: Duration = Duration::from_millis(500);

impl Runs {
    /// Follows the bill of a response's upstream run in the background, once that has ended.
    pub(super) fn follow_local_usage(self: &Arc<Self>, agent: Arc<Agent>, upstream_run_id: String) {
        let runs = self.clone();
        self.spawn(async move {
            if let Err(failure) = runs.settle(agent, &upstream_run_id).await {
                tracing::warn!("cannot record what Cursor billed: {failure}");
            }
        });
    }

    async fn settle(&self, agent: Arc<Agent>, upstream_run_id: &str) -> Result<()> {
        let watched = Arc::downgrade(&agent);
        let mut kept_open = Some(agent);
        let mut previous_total = None;
        for (look, pause) in PAUSES.into_iter().enumerate() {
            let is_last_moment = self.closing.run_until_cancelled(sleep(Duration::from_secs(pause))).await.is_none();
            let Some(agent) = watched.upgrade().filter(|agent| !agent.is_lost()) else { break };
            kept_open.take_if(|_| look + 1 >= LOOKS_AT_DROPPED_AGENT);
            if let Some(total) = total_of(&agent).await {
                let bills = self.store.bills_of_agent(agent.id()).await?;
                // The total may have a part of a later run by now. That run's own looks settle both.
                let Some(latest) = bills.last().filter(|latest| latest.upstream_run_id == upstream_run_id) else {
                    break;
                };
                // Without the run's own count of tokens, only a total that stands still is known to be whole.
                let is_whole = latest.is_reported() || previous_total.replace(total) == Some(total);
                let is_last_look = is_last_moment || look + 1 == PAUSES.len() || Arc::strong_count(&agent) == 1;
                let mut corrected = apportion(&total, &bills);
                // A cost that several runs would share may be only that of the earlier ones so far.
                if !is_last_look && (!is_whole || corrected.len() > 1) {
                    corrected.clear();
                }
                if !corrected.is_empty() {
                    self.store.write(|transaction| record(transaction, &corrected)).await?;
                }
                if has_cost(&corrected) {
                    break;
                }
            }
            if is_last_moment {
                break;
            }
        }
        Ok(())
    }
}

impl<D: Serialize> LiveRun<D> {
    /// A job's bridge ends with the job, so this cannot be left to the background. It looks at least once.
    pub async fn settle_local_usage(&mut self, upstream: &UpstreamRun, max_wait: Duration) {
        let Some(agent) = upstream.local_agent.as_ref().and_then(|agent| agent.upgrade()) else { return };
        let Ok(mut bills) = self.runs.store.bills_of_agent(agent.id()).await else { return };
        let Some(latest) = bills.last_mut().filter(|latest| latest.upstream_run_id == upstream.id) else { return };
        latest.usage = Some(upstream.billed.unwrap_or_else(|| upstream.meter.total()));

        let mut corrected = Vec::new();
        for look in 0..=max_wait.as_millis() / JOB_PAUSE.as_millis() {
            if look > 0 {
                sleep(JOB_PAUSE).await;
            }
            let Some(total) = total_of(&agent).await else { continue };
            corrected = apportion(&total, &bills);
            if has_cost(&corrected) {
                break;
            }
        }
        record(&mut self.transaction, &corrected);
    }
}

async fn total_of(agent: &Agent) -> Option<Usage> {
    timeout(LOOK_TIMEOUT, agent.usage()).await.ok().flatten()
}

fn record<'a>(transaction: &'a mut Transaction, corrected: &[(String, Usage)]) -> &'a mut Transaction {
    for (upstream_run_id, usage) in corrected {
        transaction.bill(upstream_run_id, usage);
    }
    transaction
}

fn has_cost(corrected: &[(String, Usage)]) -> bool {
    corrected.last().is_some_and(|(_, usage)| usage.cost_cents.is_some())
}

/// Returns the bills that an agent's total corrects, or none if it does not cover the last of them yet.
///
/// Where several lack a figure, they share it by their tokens.
fn apportion(total: &Usage, bills: &[Bill]) -> Vec<(String, Usage)> {
    let Some((latest, earlier)) = bills.split_last() else { return Vec::new() };
    // An earlier run with no usage at all failed before a model was called.
    let billed: Vec<&Bill> = earlier.iter().filter(|bill| bill.usage.is_some()).chain([latest]).collect();
    let mut usages: Vec<Usage> = billed.iter().map(|bill| bill.usage.unwrap_or(Usage::estimate(0, 0))).collect();

    let rest = |tokens: fn(&Usage) -> i64| {
        tokens(total) - usages.iter().filter(|usage| !usage.estimated).map(tokens).sum::<i64>()
    };
    let [input, cached, output] =
        [rest(|usage| usage.input_tokens), rest(|usage| usage.cached_tokens), rest(|usage| usage.output_tokens)];
    if input < 0 || input == 0 && !latest.is_reported() {
        return Vec::new();
    }
    if input > 0 {
        for (usage, share) in shares(&mut usages, |usage| usage.estimated) {
            let part = |tokens: i64| (tokens.max(0) as f64 * share).round() as i64;
            (usage.input_tokens, usage.cached_tokens, usage.output_tokens) = (part(input), part(cached), part(output));
            usage.estimated = share < 1.0;
        }
    }

    let rest = |cents: fn(&Usage) -> Option<f64>| Some(cents(total)? - usages.iter().filter_map(cents).sum::<f64>());
    let (cost, charged) = (rest(|usage| usage.cost_cents), rest(|usage| usage.charged_cents));
    // What is left below a millionth of a cent is rounding, and the cost has yet to come.
    if let Some(cost) = cost.filter(|cost| *cost > 1e-6) {
        for (usage, share) in shares(&mut usages, |usage| usage.cost_cents.is_none()) {
            usage.cost_cents = Some(cost * share);
            usage.charged_cents = charged.map(|charged| charged.max(0.0) * share);
        }
    }

    let changed = billed.into_iter().zip(usages).filter(|(bill, usage)| bill.usage != Some(*usage));
    changed.map(|(bill, usage)| (bill.upstream_run_id.clone(), usage)).collect()
}

/// Returns the picked usages, each with its share of their tokens.
fn shares(usages: &mut [Usage], is_picked: fn(&Usage) -> bool) -> Vec<(&mut Usage, f64)> {
    let weight = |usage: &Usage| (usage.input_tokens + usage.output_tokens).max(1) as f64;
    let whole: f64 = usages.iter().filter(|usage| is_picked(usage)).map(weight).sum();
    let mut shares = Vec::new();
    for usage in usages.iter_mut().filter(|usage| is_picked(usage)) {
        let share = weight(usage) / whole;
        shares.push((usage, share));
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reported(input_tokens: i64, cost_cents: Option<f64>) -> Usage {
        Usage { input_tokens, cost_cents, ..Usage::default() }
    }

    fn corrected(total: Usage, usages: &[Usage]) -> Vec<(String, Usage)> {
        let bill = |(index, usage): (usize, &Usage)| Bill { upstream_run_id: index.to_string(), usage: Some(*usage) };
        apportion(&total, &usages.iter().enumerate().map(bill).collect::<Vec<_>>())
    }

    #[test]
    fn the_latest_run_costs_what_the_total_has_grown_by() {
        let bills = [reported(100, Some(2.0)), reported(300, None)];
        assert_eq!(corrected(reported(400, Some(7.0)), &bills), [("1".into(), reported(300, Some(5.0)))]);
    }

    #[test]
    fn a_total_that_lags_changes_nothing() {
        for latest in [reported(300, None), Usage::estimate(300, 0)] {
            assert_eq!(corrected(reported(100, Some(2.0)), &[reported(100, Some(2.0)), latest]), []);
        }
    }

    #[test]
    fn an_estimate_gives_way_to_the_rest_of_the_tokens() {
        let bills = [reported(100, None), Usage::estimate(900, 0)];
        assert_eq!(corrected(reported(350, None), &bills), [("1".into(), reported(250, None))]);
    }

    #[test]
    fn runs_without_a_cost_share_it_by_their_tokens() {
        let expected = [("0".into(), reported(100, Some(2.0))), ("1".into(), reported(300, Some(6.0)))];
        assert_eq!(corrected(reported(400, Some(8.0)), &[reported(100, None), reported(300, None)]), expected);
    }

    #[test]
    fn tokens_that_several_runs_share_stay_estimates() {
        let expected = [("0".into(), Usage::estimate(50, 0)), ("1".into(), Usage::estimate(150, 0))];
        assert_eq!(corrected(reported(200, None), &[Usage::estimate(100, 0), Usage::estimate(300, 0)]), expected);
    }
}
