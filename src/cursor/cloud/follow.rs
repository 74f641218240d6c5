//! Following a run to its end across broken connections, with no text lost or repeated.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::position::Position;
use super::tool_calls::ToolCall;
use super::wire::{self, RunStatus};
use super::{ApiError, Cloud, READ_TIMEOUT, sse};
use crate::cursor::failures::run_failure;
use crate::cursor::last_message::LastMessage;
use crate::types::event::{Event, Outcome};
use crate::types::failure::{Code, Result};
use crate::util::{awake, json, text, trace};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(400);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);
/// The stream of a run that has ended is tried this often.
const STREAM_TRIES: u32 = 5;
/// How long Cursor may be out of reach before the run is given up.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(120);
const RUN_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);
const MAX_FRAME_BYTES: usize = 32 * 1024 * 1024;

impl Cloud {
    /// An error means that we lost track of the run, which may still be going.
    pub(super) async fn follow(
        &self,
        agent_id: &str,
        run_id: &str,
        prompt_bytes: usize,
        events: &Sender<Event>,
    ) -> Result<Outcome> {
        let too_long = || Code::RunFailed.because("The run did not end within two hours, so it was stopped.");
        let outcome = self.reader(agent_id, run_id, prompt_bytes, events, OUTAGE_TIMEOUT).follow();
        awake::timeout(RUN_TIMEOUT, outcome).await.ok_or_else(too_long)?
    }

    /// Nobody is waiting on a connection for this run, so neither its length nor an outage ends it.
    pub(super) async fn follow_for_ever(
        &self,
        agent_id: &str,
        run_id: &str,
        prompt_bytes: usize,
        events: &Sender<Event>,
    ) -> Result<Outcome> {
        self.reader(agent_id, run_id, prompt_bytes, events, Duration::MAX).follow().await
    }

    fn reader<'a>(
        &'a self,
        agent_id: &'a str,
        run_id: &'a str,
        prompt_bytes: usize,
        events: &'a Sender<Event>,
        max_outage: Duration,
    ) -> StreamReader<'a> {
        StreamReader {
            max_outage,
            cloud: self,
            path: ["agents", agent_id, "runs", run_id, "stream"],
            // One frame echoes the prompt, and JSON spends up to six bytes on one.
            max_frame_bytes: MAX_FRAME_BYTES + 6 * prompt_bytes,
            events,
            position: Position::default(),
            message: LastMessage::default(),
            has_gap: false,
            heard_at: Instant::now(),
        }
    }
}

struct StreamReader<'a> {
    cloud: &'a Cloud,
    path: [&'a str; 5],
    max_frame_bytes: usize,
    max_outage: Duration,
    events: &'a Sender<Event>,
    position: Position,
    message: LastMessage,
    /// The stream could not be read to its end.
    has_gap: bool,
    /// When Cursor last showed that the run is going.
    heard_at: Instant,
}

enum StreamEnd {
    Result(wire::Run),
    Broken(ApiError),
    /// Reconnecting cannot help, so the run itself has to be read.
    Unusable(String),
}

impl StreamReader<'_> {
    async fn follow(mut self) -> Result<Outcome> {
        let run = self.until_ended().await?;
        Ok(self.conclude(run).await)
    }

    async fn until_ended(&mut self) -> Result<wire::Run> {
        let mut has_stream = true;
        let mut failed_tries: u32 = 0;
        let mut ended_run = None;
        loop {
            let mut pause = (FIRST_RETRY_DELAY * failed_tries.saturating_sub(STREAM_TRIES).max(1)).min(MAX_RETRY_DELAY);
            if has_stream {
                let seen_before = self.position.events_seen();
                match self.read_stream().await {
                    StreamEnd::Result(run) => return Ok(run),
                    StreamEnd::Unusable(why) => {
                        has_stream = false;
                        self.emit(Event::Retry(format!("{why}; waiting for the run's result instead"))).await;
                    }
                    StreamEnd::Broken(error) => {
                        self.emit(Event::Retry(format!("reading the stream: {error}"))).await;
                        if self.position.events_seen() > seen_before {
                            failed_tries = 0;
                            continue;
                        }
                        pause = error.retry_delay(pause).unwrap_or(pause);
                    }
                }
            }
            failed_tries += 1;
            if ended_run.is_none() {
                match self.cloud.read::<wire::Run>(&self.path[..4]).await {
                    Ok(run) if run.status == RunStatus::Live => self.heard_at = Instant::now(),
                    Ok(run) => ended_run = Some(run),
                    Err(error) => match error.retry_delay(pause) {
                        Some(delay) if self.heard_at.elapsed() + delay < self.max_outage => pause = delay,
                        // A run that was only just created may not be readable yet.
                        None if error.is_not_found() && failed_tries < 3 => {}
                        Some(_) => return Err(ApiError::unclear(error.to_string()).failure()),
                        None => return Err(error.failure()),
                    },
                }
            }
            // The run holds only its last message, so the stream is worth a few more tries.
            let stream_is_lost = !has_stream || failed_tries >= STREAM_TRIES || pause > MAX_RETRY_DELAY;
            if let Some(run) = ended_run.take_if(|_| stream_is_lost) {
                self.has_gap = true;
                let why =
                    "the stream is lost, so the run's result stands in; remarks before its last message may be missing";
                self.emit(Event::Retry(why.to_owned())).await;
                self.emit(Event::Gap).await;
                return Ok(run);
            }
            sleep(pause.min(OUTAGE_TIMEOUT)).await;
        }
    }

    async fn read_stream(&mut self) -> StreamEnd {
        let response = match self.connect().await {
            Ok(response) => response,
            Err(error) if error.is_gone() => return StreamEnd::Unusable("the stream has expired".to_owned()),
            Err(error) => {
                if error.is("invalid_last_event_id") {
                    self.position.rewind();
                }
                return StreamEnd::Broken(error);
            }
        };
        let mut frames = pin!(sse::events(response, self.max_frame_bytes));
        loop {
            let step = match frames.next().await {
                Some(Ok(frame)) => self.take(frame).await,
                Some(Err(error)) => Break(StreamEnd::Broken(ApiError::unclear(error))),
                None => Break(StreamEnd::Broken(ApiError::unclear("it ended without a result".to_owned()))),
            };
            if let Break(end) = step {
                return end;
            }
        }
    }

    async fn connect(&mut self) -> Result<reqwest::Response, ApiError> {
        let mut request = self.cloud.request(Method::GET, &self.path).await?.header("accept", "text/event-stream");
        if let Some(id) = self.position.reconnect() {
            request = request.header("last-event-id", id);
        }
        let answered = timeout(READ_TIMEOUT * 3, self.cloud.send(request)).await;
        answered.map_err(|_| ApiError::unclear("no answer in time".to_owned()))?
    }

    /// Content is taken from the simple events only; their `interaction_update` twins repeat it.
    /// `status` is not to be trusted: a cancelled run says `FINISHED` there.
    async fn take(&mut self, frame: eventsource_stream::Event) -> ControlFlow<StreamEnd> {
        self.heard_at = Instant::now();
        let data = frame.data.as_str();
        trace::record("cloud", &frame.event, data);
        let event = match frame.event.as_str() {
            "assistant" => json::parse(data).map(|wire::Delta { text }| Event::Text(text)),
            "thinking" => json::parse(data).map(|wire::Delta { text }| Event::Reasoning(text)),
            "tool_call" => json::parse(data)
                .map(|call: ToolCall| Event::Activity(Box::new(call.into_activity(&self.cloud.redactor)))),
            "interaction_update" => match usage_in(data) {
                Some(event) => Ok(event),
                None => return Continue(()),
            },
            "result" => match json::parse::<wire::Run>(data) {
                Ok(run) if run.status != RunStatus::Live => return Break(StreamEnd::Result(run)),
                _ => return Continue(()),
            },
            "error" => {
                let said = text::excerpt(&self.cloud.redactor.clean(data), 200);
                return Break(StreamEnd::Broken(ApiError::unclear(said)));
            }
            "done" => return Break(StreamEnd::Broken(ApiError::unclear("it ended without a result".to_owned()))),
            _ => return Continue(()),
        };
        let Ok(event) = event else {
            // Going on would leave a hole in the text.
            return Break(StreamEnd::Unusable(format!("a `{}` event is unreadable", frame.event)));
        };
        if self.position.advance(&event, frame.id) {
            self.emit(event).await;
        }
        Continue(())
    }

    async fn conclude(&mut self, run: wire::Run) -> Outcome {
        let cause = run.error["message"].as_str().or(run.error.as_str());
        match run.status {
            RunStatus::Finished if self.has_gap && run.result.as_deref().is_none_or(str::is_empty) => Outcome::Failed(
                Code::CursorError.because("The run finished, but its stream is lost and Cursor kept no result."),
            ),
            RunStatus::Finished => {
                for event in self.message.rest(&run.result.unwrap_or_default(), self.has_gap) {
                    self.emit(event).await;
                }
                Outcome::Completed
            }
            RunStatus::Cancelled => Outcome::Cancelled(Code::Cancelled.because("The run was cancelled at Cursor.")),
            RunStatus::Expired => Outcome::Failed(Code::CursorError.because("The run expired at Cursor.")),
            RunStatus::Error | RunStatus::Live => Outcome::Failed(run_failure(cause, &self.cloud.redactor)),
        }
    }

    async fn emit(&mut self, event: Event) {
        self.message.observe(&event);
        self.events.send(event).await.ok();
    }
}

fn usage_in(update: &str) -> Option<Event> {
    let update: wire::Update = serde_json::from_str(update).ok()?;
    let usage = update.usage?.usage()?;
    match update.kind.as_ref() {
        "model-call-completed" => Some(Event::Context(usage)),
        "turn-ended" => Some(Event::Usage(usage)),
        _ => None,
    }
}
