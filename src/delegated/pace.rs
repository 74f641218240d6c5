//! How long ago an event that arrives now may have happened.

use std::time::{Duration, SystemTime};

use crate::workspace::journal::EVENT_DELAY;

/// A longer gap between two ticks means that this process was stopped, while the agent may have gone on.
const MAX_USUAL_GAP: Duration = Duration::from_millis(600);
/// After such a gap, the events from it take up to this long to be read.
const CATCHING_UP: Duration = Duration::from_secs(2);

pub struct Pace {
    ticked_at: SystemTime,
    /// This has the start of the last gap, and when we will have caught up with it.
    backlog: Option<(SystemTime, SystemTime)>,
}

impl Pace {
    pub fn new(now: SystemTime) -> Self {
        Self { ticked_at: now, backlog: None }
    }

    /// This has to be called several times a second. It returns the earliest time of an event that arrives `now`.
    pub fn tick(&mut self, now: SystemTime) -> SystemTime {
        self.backlog.take_if(|(_, caught_up_at)| *caught_up_at < now);
        if self.ticked_at + MAX_USUAL_GAP < now {
            let behind_since = self.backlog.map_or(self.ticked_at, |(since, _)| since);
            self.backlog = Some((behind_since, now + CATCHING_UP));
        }
        self.ticked_at = now;
        self.backlog.map_or(now, |(since, _)| since) - EVENT_DELAY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_pause_events_may_be_from_any_time_in_it() {
        let at = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        let mut pace = Pace::new(at(1000));
        assert_eq!(pace.tick(at(1100)), at(600));
        for millis in (96_000..=98_000).step_by(100) {
            assert_eq!(pace.tick(at(millis)), at(600));
        }
        assert_eq!(pace.tick(at(98_100)), at(97_600));
    }
}
