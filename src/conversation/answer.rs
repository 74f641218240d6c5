//! The reply as its client gets it: redacted, cut at the output limit, and held back while it may not be JSON.

use tokio::sync::mpsc::{self, OwnedPermit};

use super::Format;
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
    byte_limit: Option<usize>,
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
    pub fn new(format: &Format, max_tokens: Option<u32>, redactor: Redactor) -> Result<(Self, mpsc::Receiver<Event>)> {
        let (client, events) = mpsc::channel(CLIENT_BACKLOG);
        let reserve = || client.clone().try_reserve_owned().map_err(|_| client_left());
        let answer = Self {
            output: Output::default(),
            bytes: 0,
            byte_limit: max_tokens.map(|tokens| (tokens as usize).saturating_mul(Usage::BYTES_PER_TOKEN)),
            redactor: StreamRedactor::new(redactor),
            is_reasoning: false,
            held: format.is_json().then(Output::default),
            closing: [reserve()?, reserve()?],
            client,
        };
        Ok((answer, events))
    }

    pub async fn abandoned(&self) -> Failure {
        self.client.closed().await;
        client_left()
    }

    /// `Some` if the output limit is reached. A call's arguments stay as they are: they may be a file's new content.
    pub fn write(&mut self, mut event: Event) -> Result<Option<Outcome>> {
        let goes_on =
            if self.is_reasoning { matches!(event, Event::Reasoning(_)) } else { matches!(event, Event::Text(_)) };
        if !goes_on {
            let rest = self.redactor.finish();
            let rest = if self.is_reasoning { Event::Reasoning(rest) } else { Event::Text(rest) };
            self.is_reasoning = matches!(event, Event::Reasoning(_));
            if let Some(cut_short) = self.write_clean(rest)? {
                return Ok(Some(cut_short));
            }
        }
        if let Event::Text(delta) | Event::Reasoning(delta) = &mut event {
            *delta = self.redactor.push(std::mem::take(delta));
        }
        self.write_clean(event)
    }

    fn write_clean(&mut self, mut event: Event) -> Result<Option<Outcome>> {
        let room = self.byte_limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.bytes));
        let bytes = match &event {
            Event::Text(delta) | Event::Reasoning(delta) => delta.len(),
            Event::ToolCalls(calls) => calls.iter().map(|call| call.arguments.len()).sum(),
            _ => 0,
        };
        self.bytes += bytes;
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

    /// The model has finished.
    pub fn complete(&mut self, format: &Format) -> Result<Outcome> {
        if let Some(cut_short) = self.write(Event::MessageEnd)? {
            return Ok(cut_short);
        }
        if let Some(held) = self.held.take() {
            // The answer is the last message, unless reasoning has cut that in pieces.
            let messages: Vec<_> = held.messages().collect();
            let (last, whole) = (messages.last().map_or("", AsRef::as_ref), messages.concat());
            let json = format.check(last).or_else(|failure| format.check(&whole).map_err(|_| failure))?;
            self.pass_on(Event::Text(json.to_owned()))?;
        }
        Ok(Outcome::Completed)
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
