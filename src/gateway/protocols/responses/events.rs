//! The events of a streamed response.

use serde::Serialize;

use super::object::{self, EmptyList, OutputItem, Part, Response, Status};
use crate::gateway::protocols::draft::Draft;
use crate::gateway::protocols::protocol::Encoder;
use crate::gateway::protocols::sse::SseWriter;
use crate::types::event::ToolCall;
use crate::types::item::Item;

#[derive(Default)]
pub struct EventEncoder {
    sequence_number: u64,
    /// The id of the open item is kept, as each of its deltas repeats it.
    item_id: String,
}

#[derive(Serialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    sequence_number: u64,
    #[serde(flatten)]
    payload: Payload<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload<'a> {
    Response {
        response: Box<Response<'a>>,
    },
    Item {
        output_index: usize,
        item: OutputItem<'a>,
    },
    Part {
        #[serde(flatten)]
        place: Place<'a>,
        part: Part<'a>,
    },
    Text {
        #[serde(flatten)]
        place: Place<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        logprobs: Option<EmptyList>,
        #[serde(flatten)]
        text: Text<'a>,
    },
}

/// Where in the output an event belongs.
#[derive(Serialize)]
struct Place<'a> {
    item_id: &'a str,
    output_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_index: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary_index: Option<u8>,
}

/// The variant names the field that holds the text.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Text<'a> {
    Delta(&'a str),
    #[serde(rename = "text")]
    Whole(&'a str),
    Arguments(&'a str),
    Input(&'a str),
}

impl Encoder for EventEncoder {
    fn start(&mut self, draft: &Draft, out: &mut SseWriter) {
        let response = Box::new(Response::of(draft));
        write(out, &mut self.sequence_number, "response.created", Payload::Response { response });
        self.keep_alive(draft, out);
    }

    fn start_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter) {
        self.item_id = object::item_id(draft, index);
        let added = Payload::Item { output_index: index, item: OutputItem::empty(draft, index) };
        write(out, &mut self.sequence_number, "response.output_item.added", added);

        let item = &draft.output.items[index];
        let kind = match item {
            Item::ToolCall(_) => return,
            Item::Reasoning(_) => "response.reasoning_summary_part.added",
            Item::Message { .. } | Item::ToolOutput { .. } => "response.content_part.added",
        };
        let part = Payload::Part { place: Place::new(&self.item_id, index, item), part: Part::new(item, "".into()) };
        write(out, &mut self.sequence_number, kind, part);
    }

    fn delta(&mut self, draft: &Draft, index: usize, delta: &str, out: &mut SseWriter) {
        let item = &draft.output.items[index];
        let kind = match item {
            Item::ToolCall(ToolCall { freeform: true, .. }) => "response.custom_tool_call_input.delta",
            Item::ToolCall(_) => "response.function_call_arguments.delta",
            Item::Reasoning(_) => "response.reasoning_summary_text.delta",
            Item::Message { .. } | Item::ToolOutput { .. } => "response.output_text.delta",
        };
        write(out, &mut self.sequence_number, kind, Place::new(&self.item_id, index, item).with(Text::Delta(delta)));
    }

    fn end_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter) {
        let item = &draft.output.items[index];
        let whole = item.text();
        let (text_kind, text, part_kind) = match item {
            Item::ToolCall(ToolCall { freeform: true, .. }) => {
                ("response.custom_tool_call_input.done", Text::Input(&whole), None)
            }
            Item::ToolCall(_) => ("response.function_call_arguments.done", Text::Arguments(&whole), None),
            Item::Reasoning(_) => (
                "response.reasoning_summary_text.done",
                Text::Whole(&whole),
                Some("response.reasoning_summary_part.done"),
            ),
            Item::Message { .. } | Item::ToolOutput { .. } => {
                ("response.output_text.done", Text::Whole(&whole), Some("response.content_part.done"))
            }
        };
        let place = || Place::new(&self.item_id, index, item);
        write(out, &mut self.sequence_number, text_kind, place().with(text));
        if let Some(kind) = part_kind {
            write(out, &mut self.sequence_number, kind, Payload::Part { place: place(), part: Part::new(item, whole) });
        }
        let done = Payload::Item { output_index: index, item: OutputItem::finished(draft, index) };
        write(out, &mut self.sequence_number, "response.output_item.done", done);
    }

    fn end(&mut self, draft: &Draft, out: &mut SseWriter) {
        let mut response = Box::new(Response::of(draft));
        let kind = match response.status {
            Status::Completed => "response.completed",
            Status::Incomplete => "response.incomplete",
            // A stream has no event for a cancelled response.
            Status::Failed | Status::Cancelled | Status::InProgress => {
                response.status = Status::Failed;
                "response.failed"
            }
        };
        write(out, &mut self.sequence_number, kind, Payload::Response { response });
    }

    /// Codex's idle timer ignores comments, and OpenAI's SDK rejects events that it does not know.
    fn keep_alive(&mut self, draft: &Draft, out: &mut SseWriter) {
        let response = Box::new(Response::of(draft));
        write(out, &mut self.sequence_number, "response.in_progress", Payload::Response { response });
    }
}

impl<'a> Place<'a> {
    fn new(item_id: &'a str, output_index: usize, item: &Item) -> Self {
        let content_index = matches!(item, Item::Message { .. }).then_some(0);
        let summary_index = matches!(item, Item::Reasoning(_)).then_some(0);
        Self { item_id, output_index, content_index, summary_index }
    }

    fn with(self, text: Text<'a>) -> Payload<'a> {
        Payload::Text { logprobs: self.content_index.map(|_| []), place: self, text }
    }
}

fn write(out: &mut SseWriter, sequence_number: &mut u64, kind: &'static str, payload: Payload) {
    out.event(kind, &Event { kind, sequence_number: *sequence_number, payload });
    *sequence_number += 1;
}
