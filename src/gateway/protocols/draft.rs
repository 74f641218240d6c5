//! A reply so far, as a fold of its run's events.

use std::sync::Arc;

use serde_json::Value;

use super::retries;
use crate::conversation::Stored;
use crate::store::{Run, Status};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::Failure;
use crate::types::item::Output;
use crate::util::clock::{self, Millis};

#[derive(Default)]
pub struct Draft {
    pub id: String,
    pub model: String,
    pub client: Option<String>,
    pub created_at: Millis,
    /// What the protocol gave as the request's description.
    pub description: Vec<Arc<Value>>,
    pub output: Output,
    pub stop_sequence: Option<String>,
    /// The size of the context.
    pub usage: Option<Usage>,
    /// This is `None` until the reply has ended, and so is `ended_at`.
    pub outcome: Option<Outcome>,
    pub ended_at: Option<Millis>,
}

impl Draft {
    pub fn new<D>(run: &Run<D>, description: Vec<Arc<Value>>) -> Self {
        Self {
            id: run.id.clone(),
            model: run.model.clone(),
            client: run.origin.client.clone(),

            created_at: run.created_at,
            description,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Context(usage) => self.usage = Some(*usage),
            Event::StopSequence(sequence) => self.stop_sequence = Some(sequence.clone()),
            Event::Ended(outcome) => {
                let worded = |failure| retries::worded_for(self.client.as_deref(), failure);
                self.outcome = Some(match outcome {
                    Outcome::Failed(failure) => Outcome::Failed(worded(failure)),
                    Outcome::Cancelled(failure) => Outcome::Cancelled(worded(failure)),
                    other => other.clone(),
                });
                self.ended_at = Some(clock::now());
            }
            content => self.output.add(content),
        }
    }

    /// Returns the run's id without its prefix, for a protocol to put its own before.
    pub fn bare_id(&self) -> &str {
        self.id.split_once('_').map_or(&self.id, |(_, digits)| digits)
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.outcome {
            Some(Outcome::Failed(failure) | Outcome::Cancelled(failure)) => Some(failure),
            _ => None,
        }
    }
}

impl From<Stored> for Draft {
    fn from(Stored { run, description, output }: Stored) -> Self {
        let mut draft = Self::new(&run, description);
        draft.output.items = output;
        draft.usage = run.details.response().and_then(|details| details.context);
        draft.ended_at = run.ended_at;
        draft.outcome = run.ended_at.map(|_| match (run.status, run.error) {
            (_, Some(failure)) => failure.into(),
            (Status::Incomplete, None) => Outcome::Incomplete,
            (_, None) => Outcome::Completed,
        });
        draft
    }
}
