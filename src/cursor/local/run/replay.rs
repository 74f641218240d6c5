//! Keeping text from being said twice.
//!
//! After a reconnect the SDK plays the current step again from its start. The only sign is the step's repeated id.

use serde_json::Value;

use crate::types::event::Event;

#[derive(Default)]
pub struct ReplayFilter {
    step_id: Value,
    /// The step's text that has been passed on.
    said: String,
    /// While the step is played again, this much of `said` has come a second time.
    repeated_bytes: Option<usize>,
}

impl ReplayFilter {
    pub fn step_started(&mut self, step_id: Value) {
        if step_id == self.step_id && !step_id.is_null() && !self.said.is_empty() {
            self.repeated_bytes = Some(0);
        } else {
            *self = Self { step_id, ..Self::default() };
        }
    }

    /// The text before a call is over, whatever the next step's id is.
    pub fn tool_called(&mut self) {
        self.said.clear();
        self.repeated_bytes = None;
    }

    pub fn is_repeating(&self) -> bool {
        self.repeated_bytes.is_some()
    }

    /// Returns what is new in the delta.
    pub fn text(&mut self, delta: String) -> Vec<Event> {
        let Some(repeated_bytes) = self.repeated_bytes.take() else {
            self.said.push_str(&delta);
            return vec![Event::Text(delta)];
        };
        let expected = &self.said[repeated_bytes..];
        if let Some(new) = delta.strip_prefix(expected) {
            self.said.push_str(new);
            return Vec::from_iter((!new.is_empty()).then(|| Event::Text(new.to_owned())));
        }
        if expected.starts_with(&delta) {
            self.repeated_bytes = Some(repeated_bytes + delta.len());
            return Vec::new();
        }
        // The model is saying something else this time. What was sent cannot be taken back, so this is a new message.
        self.said.replace_range(repeated_bytes.., &delta);
        vec![Event::MessageEnd, Event::Text(self.said.clone())]
    }
}
