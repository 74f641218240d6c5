//! One turn of a session: a prompt, the updates and requests that follow, and its end.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::incoming::Incoming;
use super::questions::{self, Open};
use super::{Connection, errors};
use crate::cursor::updates::shell_action;
use crate::types::event::{Action, Activity, Event, Outcome};
use crate::types::failure::{Code, Result};
use crate::types::question::{About, Answer, Decision};
use crate::util::text;

/// A cancel normally takes milliseconds. After this the process is given up on.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(4);

struct PromptTurn<'a> {
    connection: &'a mut Connection,
    events: &'a mpsc::Sender<Event>,
    request_id: u64,
    open: Vec<Open>,
    /// Each call's fields so far, since an update brings only what is new.
    calls: HashMap<String, Map<String, Value>>,
    /// Text that is an error if nothing follows it.
    possible_error: Option<String>,
}

impl Connection {
    /// Reports the turn until it ends, or cancels it when `events` is closed. The session lives on either way.
    pub async fn prompt(&mut self, text: &str, events: mpsc::Sender<Event>, answers: mpsc::Receiver<Answer>) {
        let outcome = async {
            self.tidy()?;
            let request_id = self
                .request(
                    "session/prompt",
                    json!({"sessionId": self.session_id, "prompt": [{"type": "text", "text": text}]}),
                )
                .await?;
            events.send(Event::Started { cursor_run_id: self.session_id.clone() }).await.ok();
            let turn = PromptTurn {
                connection: self,
                events: &events,
                request_id,
                open: Vec::new(),
                calls: HashMap::new(),
                possible_error: None,
            };
            turn.run(answers).await
        };
        events.send(Event::Ended(outcome.await.unwrap_or_else(Outcome::from))).await.ok();
    }
}

impl PromptTurn<'_> {
    async fn run(mut self, mut answers: mpsc::Receiver<Answer>) -> Result<Outcome> {
        loop {
            tokio::select! {
                biased;
                () = self.events.closed() => return self.cancel().await,
                Some(Answer { question_id, decision }) = answers.recv() => {
                    if let Some(place) = self.open.iter().position(|open| open.question_id == question_id) {
                        self.connection.write(self.open.remove(place).reply(&decision)).await?;
                    }
                }
                incoming = self.connection.output.next() => match incoming? {
                    // A sub-agent's words are not the answer.
                    Incoming::Text { session_id, .. } if session_id != self.connection.session_id => {}
                    Incoming::Text { text, is_thought: true, .. } => self.emit([Event::Reasoning(text)]).await,
                    Incoming::Text { text, .. } => self.take_text(text).await,
                    Incoming::Message(message) => match self.connection.result_of(self.request_id, &message) {
                        Some(result) => return Ok(self.conclude(&result?).await),
                        None => self.take_message(message).await?,
                    },
                },
            }
        }
    }

    /// An error can come in several chunks, so a paragraph is held back for as long as it could be one.
    async fn take_text(&mut self, text: String) {
        let paragraph = if text.starts_with("\n\n") {
            self.emit([]).await;
            text
        } else if let Some(held_back) = self.possible_error.take() {
            held_back + &text
        } else {
            return self.emit([Event::Text(text)]).await;
        };
        if errors::may_become_error(&paragraph) {
            self.possible_error = Some(paragraph);
        } else {
            self.emit([Event::Text(paragraph)]).await;
        }
    }

    async fn take_message(&mut self, mut message: Value) -> Result<()> {
        match message["method"].as_str().unwrap_or_default() {
            "session/update" => {
                let update = message.pointer_mut("/params/update").map(Value::take);
                if let Some(activity) = update.and_then(|update| self.activity(update)) {
                    // Not through `emit`: a tool may end after the error that ended the turn.
                    self.events.send(Event::Activity(Box::new(activity))).await.ok();
                }
            }
            method if questions::needs_a_person(method) && message.get("id").is_some() => {
                self.complete_call_in(&mut message);
                let (open, question) = Open::new(message);
                self.open.push(open);
                // The plan is in no message, so the answer would lack it.
                if let About::Plan { body } = &question.about {
                    self.emit([Event::MessageEnd, Event::Text(body.clone()), Event::MessageEnd]).await;
                }
                self.emit([Event::Question(Box::new(question))]).await;
            }
            _ => self.connection.dismiss(&message).await?,
        }
        Ok(())
    }

    /// A request may carry only the id of the call that it is about.
    fn complete_call_in(&self, request: &mut Value) {
        let Some(Value::Object(call)) = request.pointer_mut("/params/toolCall") else { return };
        let known = call.get("toolCallId").and_then(Value::as_str).and_then(|id| self.calls.get(id));
        for (name, value) in known.into_iter().flatten() {
            let field = call.entry(name).or_insert(Value::Null);
            if field.is_null() {
                *field = value.clone();
            }
        }
    }

    fn activity(&mut self, update: Value) -> Option<Activity> {
        let Value::Object(update) = update else { return None };
        let call_id = update.get("toolCallId")?.as_str()?.to_owned();
        let known = self.calls.entry(call_id.clone()).or_default();
        known.extend(update.into_iter().filter(|(_, value)| !value.is_null()));
        let field = |name: &str| known.get(name).unwrap_or(&Value::Null);

        let tool = text::excerpt(field("kind").as_str().unwrap_or("other"), 80);
        let action = match tool.as_str() {
            "edit" | "delete" | "move" => {
                let places = ["locations", "content"].into_iter().filter_map(|name| field(name).as_array()).flatten();
                let mut paths: Vec<PathBuf> = [field("rawInput")]
                    .into_iter()
                    .chain(places)
                    .filter_map(|place| place["path"].as_str())
                    .map(Into::into)
                    .collect();
                paths.dedup();
                Action::Write(paths)
            }
            "execute" => shell_action(field("rawInput"), field("rawOutput")),
            _ => Action::Look(field("title").as_str().unwrap_or_default().to_owned()),
        };
        let finished = matches!(field("status").as_str(), Some("completed" | "failed"));
        if finished {
            self.calls.remove(&call_id);
        }
        Some(Activity { call_id, tool, finished, action, edit: None })
    }

    async fn conclude(&mut self, result: &Value) -> Outcome {
        let error =
            self.possible_error.as_ref().and_then(|text| errors::of_last_paragraph(text, &self.connection.redactor));
        if error.is_none() {
            self.emit([]).await;
        }
        match (error, result["stopReason"].as_str().unwrap_or_default()) {
            (Some(failure), _) => Outcome::Failed(failure),
            (None, "end_turn") => Outcome::Completed,
            (None, "cancelled") => Outcome::Cancelled(Code::Cancelled.because("Cursor cancelled the turn.")),
            (None, other) => Outcome::Failed(
                Code::RunFailed.because(format!("Cursor stopped the turn early: `{}`.", text::excerpt(other, 80))),
            ),
        }
    }

    /// The cancel goes first: a refused request alone would let the turn go on.
    async fn cancel(self) -> Result<Outcome> {
        let Self { connection, open, request_id, .. } = self;
        connection.write(json!({"method": "session/cancel", "params": {"sessionId": connection.session_id}})).await?;
        for open in open {
            connection.write(open.reply(&Decision::Cancelled)).await?;
        }
        match timeout(CANCEL_TIMEOUT, connection.reply_to(request_id)).await {
            Ok(reply) => reply.map(|_| Outcome::Cancelled(Code::Cancelled.because("The turn was cancelled."))),
            Err(_) => Err(connection
                .output
                .give_up(Code::CliFailed.because("Cursor's CLI did not obey a cancel, so it was stopped."))),
        }
    }

    /// Whatever was held back as a possible error was just text.
    async fn emit<const N: usize>(&mut self, events: [Event; N]) {
        for event in self.possible_error.take().map(Event::Text).into_iter().chain(events) {
            self.events.send(event).await.ok();
        }
    }
}
