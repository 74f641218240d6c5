//! The reply as its client gets it: redacted, cut where the client wants, and held back while it may not be JSON.

use tokio::sync::mpsc::{self, OwnedPermit};

use super::stop::StopFinder;
use super::{Format, OutputLimit, Request};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::Output;
use crate::util::redact::{Redactor, StreamRedactor};
use crate::util::text;

/// A run never waits for its client, so this many events may pile up before the client is given up on.
const CLIENT_BACKLOG: usize = 250_000;
const MAX_ANSWER_BYTES: usize = 32 * 1024 * 1024;

pub struct Answer {
    pub output: Output,
    /// All that the model wrote, also what was held back or cut off.
    pub bytes: usize,
    /// The reply ended at a stop sequence, so the model has written more than the client knows.
    pub has_stopped_early: bool,
    limit: Option<OutputLimit>,
    /// This much counts towards the limit.
    limited_bytes: usize,
    stop_finder: StopFinder,
    redactor: StreamRedactor,
    /// The text that `redactor` is reading is reasoning.
    is_reasoning: bool,
    /// The output so far, when its text has to be checked before the client sees any.
    held: Option<Output>,
    client: mpsc::Sender<Event>,
    /// Room for the two closing events, however full the channel gets.
    closing: [OwnedPermit<Event>; 2],
}

impl Answer {
    pub fn new(request: &Request, redactor: Redactor) -> Result<(Self, mpsc::Receiver<Event>)> {
        let (client, events) = mpsc::channel(CLIENT_BACKLOG);
        let reserve = || client.clone().try_reserve_owned().map_err(|_| client_left());
        let answer = Self {
            output: Output::default(),
            bytes: 0,
            has_stopped_early: false,
            limit: request.output_limit,
            limited_bytes: 0,
            stop_finder: StopFinder::new(request.stop_sequences.clone()),
            redactor: StreamRedactor::new(redactor),
            is_reasoning: false,
            held: request.format.is_json().then(Output::default),
            closing: [reserve()?, reserve()?],
            client,
        };
        Ok((answer, events))
    }

    pub async fn abandoned(&self) -> Failure {
        self.client.closed().await;
        client_left()
    }

    /// Returns an outcome if the reply ends here. A call's arguments stay as they are: they may be a file's content.
    pub fn write(&mut self, event: Event) -> Result<Option<Outcome>> {
        let goes_on =
            if self.is_reasoning { matches!(event, Event::Reasoning(_)) } else { matches!(event, Event::Text(_)) };
        if !goes_on {
            if let Some(end) = self.finish_item()? {
                return Ok(Some(end));
            }
            self.is_reasoning = matches!(event, Event::Reasoning(_));
        }
        match event {
            Event::Text(delta) | Event::Reasoning(delta) => {
                let clean = self.redactor.push(delta);
                self.write_delta(clean)
            }
            other => self.write_within_limit(other),
        }
    }

    /// Lets go of the text that might have begun a secret or a stop sequence.
    fn finish_item(&mut self) -> Result<Option<Outcome>> {
        let rest = self.redactor.finish();
        if let Some(end) = self.write_delta(rest)? {
            return Ok(Some(end));
        }
        let rest = self.stop_finder.finish();
        self.write_within_limit(Event::Text(rest))
    }

    fn write_delta(&mut self, delta: String) -> Result<Option<Outcome>> {
        if self.is_reasoning {
            return self.write_within_limit(Event::Reasoning(delta));
        }
        let (text, stop_sequence) = self.stop_finder.push(delta);
        let cut_short = self.write_within_limit(Event::Text(text))?;
        let Some(sequence) = stop_sequence.filter(|_| cut_short.is_none()) else { return Ok(cut_short) };
        self.has_stopped_early = true;
        self.pass_on(Event::StopSequence(sequence))?;
        Ok(Some(Outcome::Completed))
    }

    fn write_within_limit(&mut self, mut event: Event) -> Result<Option<Outcome>> {
        let limit = self.limit.filter(|limit| limit.counts_reasoning || !matches!(event, Event::Reasoning(_)));
        let byte_limit = limit.map(|limit| (limit.tokens as usize).saturating_mul(Usage::BYTES_PER_TOKEN));
        let room = byte_limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.limited_bytes));
        let bytes = match &event {
            Event::Text(delta) | Event::Reasoning(delta) => delta.len(),
            Event::ToolCalls(calls) => calls.iter().map(|call| call.arguments.len()).sum(),
            _ => 0,
        };
        self.bytes += bytes;
        if limit.is_some() {
            self.limited_bytes += bytes;
        }
        if self.bytes > MAX_ANSWER_BYTES {
            return Err(Code::RunFailed.because("The answer grew past 32 MB, so the run was stopped."));
        }
        let outcome = (bytes > room).then_some(Outcome::Incomplete);
        match &mut event {
            Event::Text(delta) | Event::Reasoning(delta) => {
                delta.truncate(text::head(delta, room).len());
                if delta.is_empty() {
                    return Ok(outcome);
                }
            }
            // Half a call is of no use.
            _ if outcome.is_some() => return Ok(outcome),
            _ => {}
        }
        if let Some(held) = &mut self.held {
            held.add(&event);
        }
        match event {
            Event::Text(_) if self.held.is_some() => {}
            // Alone, it would make a stream send its headers before an early failure is known.
            Event::MessageEnd if self.output.items.is_empty() => {}
            event => self.pass_on(event)?,
        }
        Ok(outcome)
    }

    /// Checks the text that was held back, and passes it on.
    pub fn release_json(&mut self, format: &Format) -> Result<()> {
        if let Some(held) = self.held.take() {
            // The answer is the last message, unless reasoning has cut that in pieces.
            let messages: Vec<_> = held.messages().collect();
            let (last, whole) = (messages.last().map_or("", AsRef::as_ref), messages.concat());
            let json = format.check(last).or_else(|failure| format.check(&whole).map_err(|_| failure))?;
            self.pass_on(Event::Text(json.to_owned()))?;
        }
        Ok(())
    }

    pub fn end(self, context: Option<Usage>, outcome: Outcome) {
        let [for_context, for_outcome] = self.closing;
        if let Some(context) = context {
            for_context.send(Event::Context(context));
        }
        for_outcome.send(Event::Ended(outcome));
    }

    fn pass_on(&mut self, event: Event) -> Result<()> {
        self.output.add(&event);
        self.client.try_send(event).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => {
                Code::Cancelled.because("The client stopped reading, so the run was cancelled.")
            }
            mpsc::error::TrySendError::Closed(_) => client_left(),
        })
    }
}

fn client_left() -> Failure {
    Code::Cancelled.because("The client went away, so the run was cancelled.")
}
