//! The state machine that turns a run's events into the Responses event stream. It does no I/O.

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use super::object::{self, Draft, Object};
use crate::conversation::Item;
use crate::event::{Event, Outcome, ToolCall};

/// How the inner events of one kind of item are named.
struct Names {
    /// Of the events for its part, if it has one.
    part: Option<&'static str>,
    text: &'static str,
    /// The field that holds the whole text.
    whole: &'static str,
}

const MESSAGE: Names = Names { part: Some("content_part"), text: "output_text", whole: "text" };
const REASONING: Names = Names { part: Some("reasoning_summary_part"), text: "reasoning_summary_text", whole: "text" };
const FUNCTION_CALL: Names = Names { part: None, text: "function_call_arguments", whole: "arguments" };
const CUSTOM_CALL: Names = Names { part: None, text: "custom_tool_call_input", whole: "input" };

pub struct Machine {
    draft: Draft,
    open: Option<OpenItem>,
    frames: Frames,
}

struct OpenItem {
    names: &'static Names,
    place: Place,
    /// A delta's fields up to its text. There is a delta for every token, so they are written out once.
    delta_opening: String,
}

/// The fields that every inner event of an item has.
#[derive(Serialize)]
struct Place {
    item_id: String,
    output_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_index: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary_index: Option<u8>,
}

#[derive(Serialize)]
struct Inner<'a, T> {
    #[serde(flatten)]
    place: &'a Place,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<[u8; 0]>,
    #[serde(flatten)]
    fields: T,
}

impl Place {
    fn with_text<T>(&self, fields: T) -> Inner<'_, T> {
        Inner { place: self, logprobs: self.content_index.map(|_| []), fields }
    }
}

#[derive(Serialize)]
struct Snapshot<'a> {
    response: Object<'a>,
}

impl Machine {
    pub fn start(draft: Draft) -> Self {
        let mut machine = Self { draft, open: None, frames: Frames::default() };
        machine.snapshot("created");
        machine.keep_alive();
        machine
    }

    /// Codex's idle timer ignores comments, and OpenAI's SDK rejects events that it does not know.
    pub fn keep_alive(&mut self) {
        self.snapshot("in_progress");
    }

    pub fn advance(&mut self, event: Event) {
        // A stream has no event for a cancelled response.
        let event = match event {
            Event::Ended(Outcome::Cancelled(why)) => Event::Ended(Outcome::Failed(why)),
            other => other,
        };
        let known_items = self.draft.output.items.len();
        self.draft.apply(&event);
        for index in known_items..self.draft.output.items.len() {
            self.close_item();
            self.open_item(index);
        }
        match (&event, &self.open) {
            (Event::Text(delta) | Event::Reasoning(delta), Some(open)) => self.frames.delta(open, delta),
            (Event::Ended(_), _) => {
                // Codex would add a finished item to the history, and run it if it is a call.
                if self.draft.failure().is_none() {
                    self.close_item();
                }
                self.snapshot(self.draft.status());
            }
            _ => {}
        }
    }

    pub fn has_ended(&self) -> bool {
        self.draft.has_ended()
    }

    pub fn unsent_bytes(&self) -> usize {
        self.frames.bytes.len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.frames.bytes).into()
    }

    fn open_item(&mut self, index: usize) {
        let item = &self.draft.output.items[index];
        let (names, content_index, summary_index) = match item {
            Item::Reasoning(_) => (&REASONING, None, Some(0)),
            Item::ToolCall(ToolCall { freeform: true, .. }) => (&CUSTOM_CALL, None, None),
            Item::ToolCall(_) => (&FUNCTION_CALL, None, None),
            Item::Message { .. } | Item::ToolOutput { .. } => (&MESSAGE, Some(0), None),
        };
        let place = Place { item_id: self.draft.item_id(index), output_index: index, content_index, summary_index };
        let fields = json!(place.with_text(json!({}))).to_string();
        let delta_opening = format!(r#",{},"delta":"#, fields.trim_matches(['{', '}']));
        let open = self.open.insert(OpenItem { names, place, delta_opening });
        self.frames
            .write(&["output_item", "added"], json!({"output_index": index, "item": self.draft.empty_item(index)}));
        self.frames.part(open, "added", object::part(item, ""));
        if let Item::ToolCall(call) = item {
            self.frames.delta(open, &call.arguments);
        }
    }

    fn close_item(&mut self) {
        let Some(open) = self.open.take() else { return };
        let index = open.place.output_index;
        let item = &self.draft.output.items[index];
        let text = item.text();
        self.frames.write(&[open.names.text, "done"], open.place.with_text(json!({open.names.whole: text})));
        self.frames.part(&open, "done", object::part(item, &text));
        self.frames
            .write(&["output_item", "done"], json!({"output_index": index, "item": self.draft.finished_item(index)}));
    }

    fn snapshot(&mut self, name: &str) {
        self.frames.write(&[name], Snapshot { response: self.draft.object() });
    }
}

/// Numbered server-sent events.
#[derive(Default)]
struct Frames {
    bytes: Vec<u8>,
    sequence_number: u64,
}

impl Frames {
    fn delta(&mut self, open: &OpenItem, delta: &str) {
        self.begin(&[open.names.text, "delta"]);
        self.raw(&open.delta_opening).json(delta).raw("}\n\n");
    }

    fn part(&mut self, OpenItem { names, place, .. }: &OpenItem, step: &str, part: serde_json::Value) {
        if let Some(name) = names.part {
            self.write(&[name, step], Inner { place, logprobs: None, fields: json!({"part": part}) });
        }
    }

    /// `fields` is an object that is not empty.
    fn write(&mut self, name: &[&str], fields: impl Serialize) {
        self.begin(name);
        let opening_brace = self.bytes.len();
        self.json(fields).raw("\n\n");
        self.bytes[opening_brace] = b',';
    }

    /// Leaves the event's object open.
    fn begin(&mut self, name: &[&str]) {
        for opening in ["event: response", "\ndata: {\"type\":\"response"] {
            name.iter().fold(self.raw(opening), |frames, word| frames.raw(".").raw(word));
        }
        let number = self.sequence_number;
        self.raw(r#"","sequence_number":"#).json(number);
        self.sequence_number += 1;
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    fn json(&mut self, value: impl Serialize) -> &mut Self {
        // Writing maps with string keys to memory cannot fail.
        serde_json::to_writer(&mut self.bytes, &value).ok();
        self
    }
}
