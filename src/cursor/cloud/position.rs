//! How far into a run's stream we are: which events are repeats, and where to resume.

use std::mem::{self, Discriminant};

use crate::types::event::Event;

#[derive(Default)]
pub struct Position {
    /// Kind and id together, as different events share an id.
    seen: foldhash::HashSet<(Discriminant<Event>, String)>,
    latest_id: String,
    /// One id behind, since more events may be due under the latest.
    resume_after: String,
    /// This holds the last id on this connection, and how many events without one have come since.
    last_passed: (String, usize),
}

impl Position {
    pub fn events_seen(&self) -> usize {
        self.seen.len()
    }

    /// Returns the id to resume after.
    pub fn reconnect(&mut self) -> Option<&str> {
        self.last_passed = (self.resume_after.clone(), 0);
        Some(self.resume_after.as_str()).filter(|id| !id.is_empty())
    }

    /// The next connection replays the whole run.
    pub fn rewind(&mut self) {
        self.resume_after.clear();
    }

    /// Whether the event is new.
    pub fn advance(&mut self, event: &Event, id: String) -> bool {
        let (last_id, count) = &mut self.last_passed;
        if id.is_empty() {
            *count += 1;
            return self.seen.insert((mem::discriminant(event), format!("{last_id}\0{count}")));
        }
        last_id.clone_from(&id);
        *count = 0;
        let is_new = self.seen.insert((mem::discriminant(event), id));
        if is_new && self.latest_id != *last_id {
            mem::swap(&mut self.resume_after, &mut self.latest_id);
            self.latest_id.clone_from(last_id);
        }
        is_new
    }
}
