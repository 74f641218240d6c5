//! The response object, as a fold of a run's events.

use std::sync::Arc;

use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::{Value, json};

use crate::clock::{self, Millis};
use crate::conversation::{Item, Output, Stored};
use crate::event::{Event, Outcome, ToolCall, Usage};
use crate::failure::Failure;
use crate::http::error;
use crate::store::{Run, Status};

/// A response so far.
pub struct Draft {
    id: String,
    model: String,
    created_at: Millis,
    /// Objects whose fields repeat the request.
    echo: Vec<Arc<Value>>,
    pub output: Output,
    usage: Option<Usage>,
    end: Option<(Outcome, Millis)>,
}

/// The fields of the run, then those of the request.
pub struct Object<'a>(Value, &'a [Arc<Value>]);

impl Draft {
    pub fn new(run: &Run, echo: Vec<Arc<Value>>) -> Self {
        let (id, model) = (run.id.clone(), run.model.clone());
        Self { id, model, created_at: run.created_at, echo, output: Output::default(), usage: None, end: None }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Context(usage) => self.usage = Some(*usage),
            Event::Ended(outcome) => self.end = Some((outcome.clone(), clock::now())),
            content => self.output.add(content),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.end {
            Some((Outcome::Failed(failure) | Outcome::Cancelled(failure), _)) => Some(failure),
            _ => None,
        }
    }

    pub fn status(&self) -> &'static str {
        match self.end {
            None => "in_progress",
            Some((Outcome::Completed, _)) => "completed",
            Some((Outcome::Incomplete, _)) => "incomplete",
            Some((Outcome::Cancelled(_), _)) => "cancelled",
            Some((Outcome::Failed(_), _)) => "failed",
        }
    }

    /// The output is listed only once the response has ended.
    pub fn object(&self) -> Object<'_> {
        let status = self.status();
        let listed = if self.has_ended() { self.output.items.len() } else { 0 };
        let error = self.failure().map(|failure| {
            json!({"code": error::stream_code(failure.code), "message": failure.message, "relay_code": failure.code})
        });
        let mut fields = json!({
            "id": self.id,
            "object": "response",
            "created_at": self.created_at / 1000,
            "completed_at": self.end.as_ref().filter(|_| status == "completed").map(|(_, at)| at / 1000),
            "status": status,
            "model": self.model,
            "error": error,
            "incomplete_details": (status == "incomplete").then(|| json!({"reason": "max_output_tokens"})),
            "usage": self.usage.map(usage),
        });
        fields["output"] = (0..listed).map(|index| self.finished_item(index)).collect();
        Object(fields, &self.echo)
    }

    /// Derived, so that a stored response has the same ids as its stream had.
    pub fn item_id(&self, index: usize) -> String {
        let prefix = match &self.output.items[index] {
            Item::Reasoning(_) => "rs",
            Item::ToolCall(ToolCall { freeform: true, .. }) => "ctc",
            Item::ToolCall(_) => "fc",
            Item::Message { .. } | Item::ToolOutput { .. } => "msg",
        };
        format!("{prefix}_{}{index:02}", self.id.trim_start_matches("resp_"))
    }

    pub fn empty_item(&self, index: usize) -> Value {
        self.item(index, None, "in_progress")
    }

    pub fn finished_item(&self, index: usize) -> Value {
        let was_cut = index + 1 == self.output.items.len() && !matches!(self.end, None | Some((Outcome::Completed, _)));
        self.item(index, Some(&self.output.items[index].text()), if was_cut { "incomplete" } else { "completed" })
    }

    fn item(&self, index: usize, text: Option<&str>, status: &str) -> Value {
        let item = &self.output.items[index];
        let parts: Value = text.map(|text| part(item, text)).into_iter().collect();
        let (mut fields, parts_field) = match item {
            Item::ToolCall(call) => (tool_call(call, text.unwrap_or_default()), None),
            Item::Reasoning(_) => (json!({"type": "reasoning"}), Some("summary")),
            Item::Message { .. } | Item::ToolOutput { .. } => {
                (json!({"type": "message", "role": "assistant"}), Some("content"))
            }
        };
        fields["id"] = self.item_id(index).into();
        fields["status"] = status.into();
        if let Some(name) = parts_field {
            fields[name] = parts;
        }
        fields
    }
}

impl From<Stored> for Draft {
    fn from(Stored { run, description, output }: Stored) -> Self {
        let mut draft = Self::new(&run, description);
        draft.output.items = output;
        draft.usage = run.details.context;
        let outcome = match (run.status, run.error) {
            (_, Some(failure)) => failure.into(),
            (Status::Incomplete, None) => Outcome::Incomplete,
            (_, None) => Outcome::Completed,
        };
        draft.end = run.ended_at.map(|at| (outcome, at));
        draft
    }
}

/// The one part of a message or of a reasoning summary.
pub fn part(item: &Item, text: &str) -> Value {
    match item {
        Item::Reasoning(_) => json!({"type": "summary_text", "text": text}),
        _ => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
    }
}

pub fn tool_call(call: &ToolCall, arguments: &str) -> Value {
    let (kind, field) = if call.freeform { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
    let mut item = json!({"type": kind, "call_id": call.call_id, "name": call.name, field: arguments});
    // Codex routes a call by this field; joined to the name it is lost.
    if let Some(namespace) = &call.namespace {
        item["namespace"] = namespace.as_str().into();
    }
    item
}

/// Codex discards a whole turn if one of these fields is missing.
fn usage(usage: Usage) -> Value {
    let mut fields = json!({
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    });
    if usage.estimated {
        fields["estimated"] = true.into();
    }
    fields
}

impl Serialize for Object<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let objects = [&self.0].into_iter().chain(self.1.iter().map(|echo| &**echo));
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in objects.filter_map(Value::as_object).flatten() {
            map.serialize_entry(name, value)?;
        }
        map.end()
    }
}
