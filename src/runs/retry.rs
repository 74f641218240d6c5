//! The one case in which a run is given to a second agent. Any other retry could be billed twice.

use std::time::Duration;

use tokio::time::Instant;

use super::LiveRun;
use crate::failure::{Code, Failure};
use crate::store::Level;

/// A new agent that fails later than this has probably been working, and billing.
const QUICK_FAILURE: Duration = Duration::from_secs(30);

/// One agent's try at a run.
pub struct Attempt {
    began: Instant,
    /// It has served an earlier run.
    pub agent_was_idle: bool,
}

impl Attempt {
    pub fn begin(agent_was_idle: bool) -> Self {
        Self { began: Instant::now(), agent_was_idle }
    }

    /// An agent that has been idle fails in more ways than a new one: it loses its sign-in, or its place in the store.
    fn blames_agent(&self, code: Code) -> bool {
        match code {
            Code::AgentFailed => self.agent_was_idle || self.began.elapsed() < QUICK_FAILURE,
            Code::InvalidCursorApiKey | Code::RunFailed | Code::CursorError => self.agent_was_idle,
            _ => false,
        }
    }
}

impl LiveRun {
    /// Whether a new agent is to take over: once, if this one is at fault and has produced nothing.
    pub fn replaces_agent_after(&mut self, attempt: &Attempt, failure: &Failure) -> bool {
        if self.has_produced || self.has_replaced_agent || !attempt.blames_agent(failure.code) {
            return false;
        }
        self.has_replaced_agent = true;
        self.note(Level::Warn, "retry", format!("nothing was produced, so a new agent takes over: {failure}"));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_new_agent_that_fails_late_may_have_been_billed() {
        let (new, idle) = (Attempt::begin(false), Attempt::begin(true));
        assert!(new.blames_agent(Code::AgentFailed) && !new.blames_agent(Code::RunFailed));
        tokio::time::sleep(QUICK_FAILURE).await;
        assert!(!new.blames_agent(Code::AgentFailed) && idle.blames_agent(Code::AgentFailed));
    }
}
