//! One run in the bridge: its stream, its tool callbacks and the client's answers, woven into events.

mod replay;

use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::callbacks::{Call, Callback};
use super::connect::CallError;
use super::parallel_calls::CallCollector;
use super::{Agent, Rights, ToolOutput, wire};
use crate::cursor::Prompt;
use crate::cursor::failures::{refusal, run_failure};
use crate::cursor::last_message::LastMessage;
use crate::types::event::{Activity, Event, Outcome, ToolCall};
use crate::types::failure::{Code, Failure};
use crate::util::awake::Timer;
use crate::util::{json, text};
use replay::ReplayFilter;

/// The bridge sends a keep-alive every 15 s, but none before the run exists.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_OPEN_CALLS: usize = 256;

/// A call from its first callback until the stream says that Cursor has its result.
struct OpenCall {
    /// The id is ours, since Cursor's can be missing or hold a line break.
    call_id: String,
    call: Call,
    /// A reconnect can deliver a call again.
    replies: Vec<oneshot::Sender<Value>>,
    result: Option<Value>,
}

struct Run<'a> {
    agent: &'a Agent,
    events: &'a mpsc::Sender<Event>,
    id: Option<String>,
    collector: CallCollector<ToolCall>,
    calls: Vec<OpenCall>,
    message: LastMessage,
    error_said: Option<String>,
    silence: Timer,
    replay: ReplayFilter,
    /// An outage ends the run only until the model begins. Work in progress is worth waiting for.
    minds_outage: bool,
}

enum Input {
    Frame(Result<BytesMut, CallError>),
    Callback(Callback),
    CallsAreComplete,
    Outage,
    Outputs(Vec<ToolOutput>),
}

impl Agent {
    /// Sends one prompt and reports the run, until that ends or `events` is closed.
    /// After [`Event::ToolCalls`] the run waits for `outputs`.
    pub async fn run(&self, prompt: Prompt, events: mpsc::Sender<Event>, outputs: mpsc::Receiver<Vec<ToolOutput>>) {
        let mut outage = pin!(self.until_cursor_is_unreachable());
        let outcome = tokio::select! {
            biased;
            opened = self.open() => match opened {
                Ok(()) if events.is_closed() => return,
                Ok(()) => run(self, prompt, &events, outputs, outage).await,
                Err(error) => Outcome::Failed(self.failure(&error).await),
            },
            () = &mut outage => Outcome::Failed(unreachable()),
        };
        events.send(Event::Ended(outcome)).await.ok();
    }
}

async fn run(
    agent: &Agent,
    prompt: Prompt,
    events: &mpsc::Sender<Event>,
    mut outputs: mpsc::Receiver<Vec<ToolOutput>>,
    mut outage: Pin<&mut impl Future<Output = ()>>,
) -> Outcome {
    let bridge = &agent.bridge;
    let mut callbacks = bridge.callbacks.subscribe(&agent.id);
    let mut frames =
        bridge.connect.stream("SdkAgentService/Send", wire::Send::new(&agent.id, &prompt, agent.is_resumed));
    drop(prompt);

    let mut run = Run {
        agent,
        events,
        id: None,
        collector: CallCollector::new(),
        calls: Vec::new(),
        message: LastMessage::default(),
        error_said: None,
        silence: Timer::new(SILENCE_TIMEOUT),
        replay: ReplayFilter::default(),
        minds_outage: true,
    };

    let failure = loop {
        let calls_deadline = run.collector.deadline();
        let input = tokio::select! {
            biased;
            // A run can only be cancelled once its id is known.
            () = events.closed(), if run.id.is_some() => break Code::Cancelled.because("Nobody is waiting for it."),
            Some(outputs) = outputs.recv() => Input::Outputs(outputs),
            frame = frames.next() => Input::Frame(frame.unwrap_or_else(|| broken("the stream ended without a result"))),
            Some(callback) = callbacks.recv() => Input::Callback(callback),
            () = sleep_until(calls_deadline.unwrap_or_else(Instant::now)), if calls_deadline.is_some() => Input::CallsAreComplete,
            () = bridge.lost.cancelled() => Input::Frame(broken("it has exited")),
            () = &mut outage, if run.minds_outage => Input::Outage,
            () = run.silence.elapsed() => break run.give_up_on_silence(),
        };
        match run.take(input).await {
            Ok(None) => {}
            Ok(Some(outcome)) => return outcome,
            Err(failure) => break failure,
        }
    };
    // Before the open calls are dropped: a failed callback alone would leave the model running, and billed.
    run.cancel().await;
    failure.into()
}

/// `Some` when the run has ended by itself. An error means that we have to end it.
type Step = Result<Option<Outcome>, Failure>;

fn unreachable() -> Failure {
    refusal(Code::CursorUnreachable, "the run could not begin, and was cancelled. Cursor's bridge uses no proxy")
}

fn broken(how: &str) -> Result<BytesMut, CallError> {
    Err(CallError::Broken(how.to_owned()))
}

impl Run<'_> {
    async fn take(&mut self, input: Input) -> Step {
        match input {
            Input::Frame(Ok(frame)) => return self.take_frame(&frame).await,
            Input::Frame(Err(error)) => return Err(self.failure(&error).await),
            Input::Callback(callback) => self.take_callback(callback)?,
            Input::Outputs(outputs) => self.answer(outputs),
            Input::Outage if self.id.is_some() => return Err(unreachable()),
            // The caller need not wait until the run has an id to be cancelled by.
            Input::Outage => {
                self.minds_outage = false;
                self.emit(Event::Ended(Outcome::Failed(unreachable()))).await;
            }
            Input::CallsAreComplete => {
                let calls = self.collector.close();
                self.emit(Event::ToolCalls(calls)).await;
            }
        }
        Ok(None)
    }

    fn give_up_on_silence(&self) -> Failure {
        // Without the run's id, ending the bridge is the only way to stop it.
        if self.id.is_none() {
            self.agent.bridge.lost.cancel();
        }
        Code::CursorError.because("Cursor's bridge said nothing for 90 s, so the run was stopped.")
    }

    async fn take_frame(&mut self, frame: &[u8]) -> Step {
        self.silence = Timer::new(SILENCE_TIMEOUT);
        // Skipping it could lose text, or miss a forbidden tool.
        let unreadable = |_| Code::CursorError.because("Cursor's bridge sent an event that cannot be read.");
        let frame: wire::Frame = json::parse(frame).map_err(unreadable)?;
        if let Some(wire::SdkMessage { kind, message }) = frame.sdk_message {
            if let (None, Some(id)) = (&self.id, message.run_id) {
                self.id = Some(id.clone());
                self.emit(Event::Started { cursor_run_id: id }).await;
            }
            if let ("status", Some(said)) = (kind.as_str(), message.message) {
                self.error_said = json::parse(said.get()).ok();
            }
        }
        if let Some(update) = frame.interaction_update {
            self.take_update(&update.kind, update.update).await?;
        }
        Ok(match frame.result {
            Some(end) => Some(self.conclude(end).await),
            None => None,
        })
    }

    async fn take_update(&mut self, kind: &str, update: wire::Update) -> Result<(), Failure> {
        let usage = update.usage.as_ref().and_then(|tokens| tokens.usage());
        self.minds_outage &= kind == "user-message-appended";
        let event = match kind {
            "text-delta" => {
                self.collector.model_spoke();
                for event in self.replay.text(update.text) {
                    self.emit(event).await;
                }
                None
            }
            "thinking-delta" => {
                self.collector.model_spoke();
                (!self.replay.is_repeating()).then_some(Event::Reasoning(update.text))
            }
            // Checked, but not passed on: half a path would be mistaken for a whole one.
            "partial-tool-call" => self.take_tool_event(update, false).map(|_| None)?,
            "tool-call-started" => self.take_tool_event(update, false)?,
            "tool-call-completed" => self.take_tool_event(update, true)?,
            "tool-requests-listed" => {
                self.collector.calls_listed(update.call_count as usize);
                None
            }
            "step-started" => {
                self.collector.step_started();
                self.replay.step_started(update.step_id);
                None
            }
            "model-call-completed" => usage.map(Event::Context),
            "turn-ended" => usage.map(Event::Usage),
            _ => None,
        };
        if let Some(event) = event {
            self.emit(event).await;
        }
        Ok(())
    }

    fn take_tool_event(&mut self, update: wire::Update, finished: bool) -> Result<Option<Event>, Failure> {
        let wire::Update { call_id, tool_call, .. } = update;
        let tool = text::excerpt(&tool_call.kind, 80);
        if self.agent.options.rights.forbid(&tool) {
            // Logged here, since no request may be listening: the run can be held.
            tracing::error!("an agent used the tool `{tool}`, which it was not given; its run is cancelled");
            let cause = format!("The agent used `{tool}`, which it was not given, so the run was cancelled.");
            return Err(Code::ToolRestrictionIgnored.with_advice(cause));
        }
        self.replay.tool_called();
        let is_custom = tool == "mcp";
        match (is_custom, finished) {
            (true, false) => self.collector.custom_call_announced(&call_id),
            (true, true) => {
                let mut completed = self.calls.extract_if(.., |open| open.call.tool_call_id.as_ref() == Some(&call_id));
                // The model would go on without the client's output, and might repeat the call.
                if completed.any(|open| open.result.is_none()) {
                    return Err(Code::AgentFailed.because("Cursor stopped waiting for a tool's output."));
                }
            }
            (false, _) => self.collector.own_tool_used(&call_id),
        }
        if finished {
            self.collector.call_completed(&call_id);
        }
        Ok((!is_custom).then(|| {
            Event::Activity(Box::new(Activity { call_id, tool, finished, action: tool_call.action(), edit: None }))
        }))
    }

    fn take_callback(&mut self, (call, reply): Callback) -> Result<(), Failure> {
        self.minds_outage = false;
        match self.calls.iter_mut().find(|open| call.tool_call_id.is_some() && open.call == call) {
            Some(OpenCall { result: Some(result), .. }) => {
                reply.send(result.clone()).ok();
            }
            Some(open) => open.replies.push(reply),
            None => {
                // The model has moved on, so what it was told before cannot be asked for again.
                self.calls.retain(|open| open.result.is_none());
                let call_id = ToolCall::new_id();
                let arguments = Value::Object(call.args.clone()).to_string();
                let name = call.tool_name.clone();
                let delivered =
                    ToolCall { call_id: call_id.clone(), namespace: None, name, arguments, freeform: false };
                self.collector.called_back(call.tool_call_id.clone(), delivered);
                self.calls.push(OpenCall { call_id, call, replies: vec![reply], result: None });
            }
        }
        if self.calls.len() > MAX_OPEN_CALLS {
            return Err(
                Code::RunFailed.because(format!("The model made more than {MAX_OPEN_CALLS} tool calls at once."))
            );
        }
        Ok(())
    }

    fn answer(&mut self, outputs: Vec<ToolOutput>) {
        for output in outputs {
            if let Some(open) = self.calls.iter_mut().find(|open| open.call_id == output.call_id) {
                let result = open.result.insert(output.result());
                for reply in open.replies.drain(..) {
                    reply.send(result.clone()).ok();
                }
            }
        }
        if self.calls.iter().all(|open| open.result.is_some()) {
            self.collector.all_answered();
        }
    }

    async fn conclude(&mut self, end: wire::RunEnd) -> Outcome {
        if let Some(usage) = end.result.usage.and_then(|tokens| tokens.usage()) {
            self.emit(Event::Usage(usage)).await;
        }
        match end.status.trim_start_matches("RUN_LIFECYCLE_STATUS_") {
            "FINISHED" => {
                for event in self.message.rest(&end.result.result, false) {
                    self.emit(event).await;
                }
                Outcome::Completed
            }
            "CANCELLED" => Outcome::Cancelled(Code::Cancelled.because("The run was cancelled at Cursor.")),
            _ => {
                let cause = end.result.error_message.or(self.error_said.take());
                let lacks_sandbox = cause.as_ref().is_some_and(|cause| cause.contains(super::NO_SANDBOX_WORDS));
                Outcome::Failed(if lacks_sandbox {
                    super::no_sandbox()
                } else {
                    run_failure(cause.as_deref(), &self.agent.bridge.redactor)
                })
            }
        }
    }

    async fn failure(&self, error: &CallError) -> Failure {
        let failure = self.agent.failure(error).await;
        // An agent without tools of its own has left no trace when it dies with its bridge. Any other may have.
        let has_died_cleanly = self.agent.is_lost() && matches!(self.agent.options.rights, Rights::ClientTools(_));
        let may_have_acted = matches!(error, CallError::Broken(_)) && !has_died_cleanly;
        // Once the run exists, a broken stream must not say that a retry is free.
        match self.id {
            Some(_) if failure.code.is_overload() || may_have_acted => {
                Code::CursorError.because(self.agent.bridge.redactor.clean(format!("The run's stream broke: {error}")))
            }
            _ => failure,
        }
    }

    async fn cancel(&self) {
        let bridge = &self.agent.bridge;
        let Some(id) = self.id.as_ref().filter(|_| !bridge.lost.is_cancelled()) else { return };
        // With `agentId` the bridge may route this to the cloud.
        if let Err(CallError::Broken(error)) =
            bridge.connect.call("SdkAgentService/CancelRun", &json!({"runId": id})).await
        {
            tracing::warn!("cannot cancel a run, so the bridge is stopped: {error}");
            bridge.lost.cancel();
        }
    }

    async fn emit(&mut self, event: Event) {
        self.message.observe(&event);
        self.events.send(event).await.ok();
    }
}
