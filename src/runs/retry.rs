//! Which failures are the agent's fault, so that a new agent may take over. Any other retry could be billed twice.

use std::time::Duration;

use tokio::time::Instant;

use crate::types::failure::Code;

/// An agent that fails later than this has probably been working, and billing.
const QUICK_FAILURE: Duration = Duration::from_secs(30);

/// One agent's try at a run.
pub struct Attempt {
    began: Instant,
}

impl Attempt {
    pub fn begin() -> Self {
        Self { began: Instant::now() }
    }

    pub fn blames_new_agent(&self, code: Code) -> bool {
        code == Code::AgentFailed && self.began.elapsed() < QUICK_FAILURE
    }

    /// An agent that has been idle fails in more ways than a new one: it loses its sign-in, or its place in the store.
    ///
    /// Each of these is Cursor's own word that the run is over. Silence or a broken stream is not among them.
    pub fn blames_reused_agent(&self, code: Code) -> bool {
        matches!(code, Code::AgentFailed | Code::InvalidCursorApiKey)
            || code == Code::RunFailed && self.began.elapsed() < QUICK_FAILURE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_new_agent_that_fails_late_may_have_been_billed() {
        let attempt = Attempt::begin();
        assert!(attempt.blames_new_agent(Code::AgentFailed));
        assert!(!attempt.blames_new_agent(Code::RunFailed));
        tokio::time::sleep(QUICK_FAILURE).await;
        assert!(!attempt.blames_new_agent(Code::AgentFailed));
        assert!(attempt.blames_reused_agent(Code::AgentFailed));
        assert!(!attempt.blames_reused_agent(Code::RunFailed));
        assert!(!attempt.blames_reused_agent(Code::CursorError));
    }
}
