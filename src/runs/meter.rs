//! Our estimate of an upstream run's bill, which stands in until Cursor gives its own figures.
//!
//! Cursor bills every model call of a run. Each call reads Cursor's own prompt and all that came before, and what the
//! call before it has read comes from the cache.

use std::collections::HashSet;

use crate::model::HARNESS_TOKENS;
use crate::types::event::{Event, Usage};

/// Most results of Cursor's own tools are not shown to us. This is assumed for a round of them.
const TOOL_RESULT_TOKENS: i64 = 1000;
/// The model is assumed to write this much to ask for such a round.
const TOOL_CALL_TOKENS: i64 = 150;

#[derive(Clone, Default)]
pub struct Meter {
    /// The agent has served an earlier run, so all but this much of the first call comes from the cache.
    uncached_tokens: Option<i64>,
    estimated_calls: Vec<Usage>,
    /// A newer bridge reports each call once its tools have finished.
    reported_calls: Vec<Usage>,
    open_tools: HashSet<String>,
    /// Each round of Cursor's own tools leads to another call. These rounds are in no estimate yet.
    tool_rounds: i64,
}

impl Meter {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Context(call) => self.reported_calls.push(*call),
            Event::Activity(activity) if activity.finished => {
                self.open_tools.remove(&activity.call_id);
                self.tool_rounds += i64::from(self.open_tools.is_empty());
            }
            Event::Activity(activity) => {
                self.open_tools.insert(activity.call_id.clone());
            }
            _ => {}
        }
    }

    /// Adds one run of ours. `visible` counts what we gave the model and what it said, and nothing of Cursor's.
    ///
    /// `new_tokens` is the size of the prompt, if the agent has served an earlier run.
    pub fn add_run(&mut self, visible: Usage, new_tokens: Option<i64>) {
        if self.estimated_calls.is_empty() {
            self.uncached_tokens = new_tokens;
        }
        let rounds = std::mem::take(&mut self.tool_rounds);
        for round in 0..=rounds {
            self.estimated_calls.push(Usage {
                input_tokens: HARNESS_TOKENS + visible.input_tokens + round * (TOOL_CALL_TOKENS + TOOL_RESULT_TOKENS),
                output_tokens: if round < rounds { TOOL_CALL_TOKENS } else { visible.output_tokens },
                ..Usage::default()
            });
        }
    }

    pub fn total(&self) -> Usage {
        let mut total = Usage::estimate(0, 0);
        let mut previous_input = None;
        // Once a call is reported, the later estimates are taken to be as far off as its own was.
        let mut correction = 0;
        for index in 0..self.estimated_calls.len().max(self.reported_calls.len()) {
            let estimate = self.estimated_calls.get(index).copied().unwrap_or_default();
            let call = match self.reported_calls.get(index) {
                Some(reported) => {
                    correction = reported.input_tokens - estimate.input_tokens;
                    *reported
                }
                None => {
                    let input_tokens = (estimate.input_tokens + correction).max(0);
                    let known = previous_input.or(self.uncached_tokens.map(|uncached| input_tokens - uncached));
                    Usage { input_tokens, cached_tokens: known.unwrap_or(0).clamp(0, input_tokens), ..estimate }
                }
            };
            total.input_tokens += call.input_tokens;
            total.cached_tokens += call.cached_tokens;
            total.output_tokens += call.output_tokens;
            previous_input = Some(call.input_tokens);
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::event::Activity;

    fn tokens(meter: &Meter) -> [i64; 3] {
        let total = meter.total();
        [total.input_tokens, total.cached_tokens, total.output_tokens]
    }

    fn tool(call_id: &str, finished: bool) -> Event {
        Event::Activity(Box::new(Activity { call_id: call_id.into(), finished, ..Activity::default() }))
    }

    #[test]
    fn each_step_of_a_loop_finds_the_one_before_in_the_cache() {
        let mut meter = Meter::default();
        meter.add_run(Usage::estimate(1000, 40), None);
        meter.add_run(Usage::estimate(1500, 40), None);
        assert_eq!(tokens(&meter), [25_000 + 25_500, 25_000, 20]);
    }

    #[test]
    fn a_continued_agent_reads_only_what_is_new_without_the_cache() {
        let mut meter = Meter::default();
        meter.add_run(Usage::estimate(1000, 0), Some(100));
        assert_eq!(tokens(&meter), [25_000, 24_900, 0]);
    }

    #[test]
    fn tools_that_run_together_lead_to_one_further_call() {
        let mut meter = Meter::default();
        [tool("a", false), tool("b", false), tool("a", true), tool("b", true)].iter().for_each(|e| meter.observe(e));
        meter.add_run(Usage::estimate(0, 40), None);
        assert_eq!(tokens(&meter), [24_000 + 25_150, 24_000, 160]);
    }

    #[test]
    fn a_reported_call_replaces_its_estimate_and_corrects_the_later_ones() {
        let mut meter = Meter::default();
        meter.add_run(Usage::estimate(1000, 40), None);
        meter.observe(&Event::Context(Usage { input_tokens: 9000, output_tokens: 7, ..Usage::default() }));
        meter.add_run(Usage::estimate(1500, 40), None);
        assert_eq!(tokens(&meter), [9000 + 9500, 9000, 17]);
    }
}
