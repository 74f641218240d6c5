//! Deciding when a model has made all the tool calls of one step.
//!
//! Calls come as callbacks, on other sockets than the stream that announces and counts them, and
//! up to 1.2 s apart. The count closes a batch at once; a quiet spell does when the count is no help.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

const QUIET: Duration = Duration::from_millis(1500);
/// Lets the stream catch up with a callback that overtook it.
const CATCH_UP: Duration = Duration::from_millis(8);
/// How long a call that is still being written may be silent.
const WRITING_TIMEOUT: Duration = Duration::from_secs(30);

pub struct CallCollector<T> {
    /// Callbacks not yet passed on, under their id in the stream if they gave one.
    pending: Vec<(Option<String>, T)>,
    /// Custom calls that the stream has begun and we have not passed on, in the model's order.
    announced: Vec<String>,
    /// Calls that need no callback, or whose callback was passed on, until the stream completes them.
    dealt_with: HashSet<String>,
    listed: Option<usize>,
    /// How many of the listed calls are dealt with.
    accounted: usize,
    last_sign: Instant,
}

impl<T> CallCollector<T> {
    pub fn new() -> Self {
        Self {
            pending: Vec::new(),
            announced: Vec::new(),
            dealt_with: HashSet::new(),
            listed: None,
            accounted: 0,
            last_sign: Instant::now(),
        }
    }

    pub fn step_started(&mut self) {
        self.announced.clear();
        self.forget_count();
    }

    /// The model is writing, so a count that no call has followed was another step's.
    pub fn model_spoke(&mut self) {
        if self.announced.is_empty() {
            self.forget_count();
        }
        self.last_sign = Instant::now();
    }

    /// The client has answered everything, so the model moves on.
    pub fn all_answered(&mut self) {
        if self.pending.is_empty() {
            self.forget_count();
        }
    }

    pub fn calls_listed(&mut self, count: usize) {
        self.listed = Some(count);
        self.account_for(0);
    }

    pub fn custom_call_announced(&mut self, id: &str) {
        self.call_begins();
        if !self.dealt_with.contains(id) && !self.announced.iter().any(|known| known == id) {
            self.announced.push(id.to_owned());
        }
    }

    pub fn own_tool_used(&mut self, id: &str) {
        self.announced.retain(|known| known != id);
        if self.dealt_with.insert(id.to_owned()) {
            self.account_for(1);
        }
    }

    /// This also ends a custom call that Cursor refused without calling back.
    pub fn call_completed(&mut self, id: &str) {
        if self.announced.iter().any(|known| known == id) {
            self.own_tool_used(id);
        }
        self.dealt_with.remove(id);
    }

    pub fn called_back(&mut self, id: Option<String>, call: T) {
        self.call_begins();
        self.pending.push((id, call));
    }

    /// When to [`close`](Self::close), unless more happens first. Never with no call.
    pub fn deadline(&self) -> Option<Instant> {
        let is_counted_out = self.listed.is_some_and(|listed| self.accounted + self.pending.len() >= listed);
        let wait = if self.pending.is_empty() {
            return None;
        } else if self.announced.len() > self.pending.len() {
            WRITING_TIMEOUT
        } else if !is_counted_out {
            QUIET
        } else if self.pending.iter().all(|(id, _)| self.place_of(id).is_some()) {
            Duration::ZERO
        } else {
            CATCH_UP
        };
        Some(self.last_sign + wait)
    }

    /// The calls so far, in the model's order. A late one starts the next batch.
    pub fn close(&mut self) -> Vec<T> {
        let mut batch = std::mem::take(&mut self.pending);
        batch.sort_by_key(|(id, _)| self.place_of(id).unwrap_or(usize::MAX));
        for (id, _) in &batch {
            // If the two sockets name calls differently, the order is all there is to go by.
            let place = self.place_of(id).or((!self.announced.is_empty()).then_some(0));
            self.dealt_with.extend(place.map(|place| self.announced.remove(place)).or_else(|| id.clone()));
        }
        self.account_for(batch.len());
        batch.into_iter().map(|(_, call)| call).collect()
    }

    fn place_of(&self, id: &Option<String>) -> Option<usize> {
        self.announced.iter().position(|known| Some(known) == id.as_ref())
    }

    /// A count that stood alone for a quiet spell was for calls that the stream never shows.
    fn call_begins(&mut self) {
        let is_first_call = self.pending.is_empty() && self.announced.is_empty() && self.accounted == 0;
        if is_first_call && self.last_sign.elapsed() > QUIET {
            self.forget_count();
        }
        self.last_sign = Instant::now();
    }

    fn account_for(&mut self, calls: usize) {
        self.accounted += calls;
        self.last_sign = Instant::now();
        if self.listed.is_some_and(|listed| self.accounted >= listed) {
            self.forget_count();
        }
    }

    fn forget_count(&mut self) {
        (self.listed, self.accounted) = (None, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a script and returns each batch with the millisecond at which it closed.
    ///
    /// `a` announces a call, `A` is its callback, `!a` completes it, `#2` is a count, `?` a tool of
    /// Cursor's own, `|` a new step, and a number a pause.
    async fn play(script: &str) -> Vec<(u128, String)> {
        let (began, mut collector, mut batches) = (Instant::now(), CallCollector::new(), Vec::new());
        for step in script.split(' ').chain(["99000"]) {
            let until = Instant::now() + Duration::from_millis(step.parse().unwrap_or(0));
            if let Some(deadline) = collector.deadline().filter(|deadline| *deadline <= until) {
                tokio::time::sleep_until(deadline).await;
                batches.push((began.elapsed().as_millis(), collector.close().concat()));
            }
            tokio::time::sleep_until(until).await;
            match step.split_at(1) {
                ("#", count) => collector.calls_listed(count.parse().unwrap()),
                ("!", id) => collector.call_completed(id),
                ("?", _) => collector.own_tool_used("discovery"),
                ("|", _) => collector.step_started(),
                ("a" | "b" | "c", _) => collector.custom_call_announced(step),
                ("A" | "B" | "C", _) => collector.called_back(Some(step.to_lowercase()), step),
                _ => {}
            }
        }
        batches
    }

    #[tokio::test(start_paused = true)]
    async fn batches_close_on_the_count_or_on_quiet() {
        for (script, expected) in [
            ("a b #2 B 1200 A", vec![(1200, "AB")]),
            ("#2 a A 1200 b B", vec![(1200, "AB")]),
            ("A 1200 B #2", vec![(1208, "AB")]),
            ("a A 1200 b B", vec![(2700, "AB")]),
            ("a #3 A", vec![(1500, "A")]),
            ("a b A 5000 B #2", vec![(5000, "AB")]),
            ("a ? #2 A", vec![(0, "A")]),
            ("a b #2 A !b", vec![(0, "A")]),
            ("#1", vec![]),
            ("? #1 a A 1200 b B #2", vec![(1200, "AB")]),
            ("#1 2000 a A 1200 b B #2", vec![(3200, "AB")]),
            ("#1 A | a 1200 b B #2", vec![(1200, "AB")]),
            ("#2 a A 2000 b B", vec![(1500, "A"), (2000, "B")]),
        ] {
            let expected: Vec<_> = expected.into_iter().map(|(at, calls)| (at, calls.to_owned())).collect();
            assert_eq!(play(script).await, expected, "{script}");
        }
    }
}
