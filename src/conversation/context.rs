//! The size of a conversation's context, which clients compact by.
//!
//! What Cursor bills is no guide: it adds up every model call of a run. And a call's own figure
//! comes only after its tools have finished, too late for the reply that asks for them.

use crate::model::{HARNESS_TOKENS, Model};
use crate::types::event::{Event, Usage};

/// It is carried from request to request along with the agent.
#[derive(Debug, Default)]
pub struct ContextEstimate {
    /// Our estimate of the current request.
    estimate: i64,
    /// Our estimate of the request before, while its model call has yet to be reported.
    unreported: Option<i64>,
    /// How far off our estimate was at the last model call that Cursor reported.
    correction: i64,
    /// Cursor's figure for the current request's last model call.
    measured: Option<Usage>,
}

impl ContextEstimate {
    pub fn next_request(&mut self, estimate: i64, resumes_run: bool) {
        self.unreported = Some(self.estimate).filter(|_| resumes_run && self.measured.is_none());
        (self.estimate, self.measured) = (estimate, None);
    }

    pub fn observe(&mut self, event: &Event, model: &Model) {
        match event {
            // The model is answering the current request, so any figure from now on is about that.
            Event::Text(_) | Event::Reasoning(_) | Event::ToolCalls(_) => self.unreported = None,
            Event::Context(call) => self.measure(*call, model),
            _ => {}
        }
    }

    /// A figure that no single call could have is ignored.
    pub fn measure(&mut self, call: Usage, model: &Model) {
        let earlier_estimate = self.unreported.take();
        if call.input_tokens <= model.context_window() + HARNESS_TOKENS {
            self.correction = call.input_tokens - earlier_estimate.unwrap_or(self.estimate);
            self.measured = Some(call).filter(|_| earlier_estimate.is_none());
        }
    }

    pub fn is_measured(&self) -> bool {
        self.measured.is_some()
    }

    pub fn usage(&self, output_bytes: usize) -> Usage {
        self.measured.unwrap_or_else(|| Usage::estimate((self.estimate + self.correction).max(1), output_bytes))
    }
}
