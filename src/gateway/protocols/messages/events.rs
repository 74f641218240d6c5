//! The events of a streamed message.

use serde::Serialize;
use serde_json::Map;

use super::message::{Block, Error, Message, SIGNATURE, Stop, Usage};
use crate::gateway::protocols::draft::Draft;
use crate::gateway::protocols::protocol::Encoder;
use crate::gateway::protocols::sse::SseWriter;
use crate::types::item::Item;

/// Claude Code gives up after ten minutes of pings, but not while a block gets deltas, even empty ones.
const MAX_PINGS_IN_A_ROW: usize = 240;

#[derive(Default)]
pub struct EventEncoder {
    shows_thinking: bool,
    /// This is the index of the open block, or else of the next.
    index: usize,
    open_block: Option<BlockKind>,
    pings_in_a_row: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum BlockKind {
    Text,
    Thinking,
    ToolUse,
}

#[derive(Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Event<'a> {
    MessageStart { message: Message<'a> },
    ContentBlockStart { index: usize, content_block: Block<'a> },
    ContentBlockDelta { index: usize, delta: Delta<'a> },
    ContentBlockStop { index: usize },
    MessageDelta { delta: Stop<'a>, usage: Usage },
    MessageStop,
    Ping,
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Delta<'a> {
    #[serde(rename = "text_delta")]
    Text { text: &'a str },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: &'a str },
    #[serde(rename = "signature_delta")]
    Signature { signature: &'a str },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: &'a str },
}

impl Encoder for EventEncoder {
    fn start(&mut self, draft: &Draft, out: &mut SseWriter) {
        write(out, Event::MessageStart { message: Message::of(draft) });
    }

    fn start_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter) {
        self.close_block(out);
        match &draft.output.items[index] {
            Item::Reasoning(_) => self.open(Block::Thinking { thinking: "", signature: "" }, out),
            Item::ToolCall(call) => {
                self.open(Block::ToolUse { id: &call.call_id, name: &call.name, input: Map::new() }, out);
            }
            Item::Message { .. } | Item::ToolOutput { .. } => self.open(Block::Text { text: "".into() }, out),
        }
    }

    fn delta(&mut self, _: &Draft, _: usize, delta: &str, out: &mut SseWriter) {
        let delta = match self.open_block {
            Some(BlockKind::Thinking) => Delta::Thinking { thinking: delta },
            Some(BlockKind::ToolUse) => Delta::Input { partial_json: delta },
            Some(BlockKind::Text) | None => Delta::Text { text: delta },
        };
        self.pings_in_a_row = 0;
        write(out, Event::ContentBlockDelta { index: self.index, delta });
    }

    fn end_item(&mut self, _: &Draft, _: usize, out: &mut SseWriter) {
        self.close_block(out);
    }

    fn end(&mut self, draft: &Draft, out: &mut SseWriter) {
        let Some(failure) = draft.failure() else {
            self.close_block(out);
            let usage = draft.usage.unwrap_or_default().into();
            write(out, Event::MessageDelta { delta: Stop::of(draft), usage });
            return write(out, Event::MessageStop);
        };
        // Claude Code repeats the request unless a block has been closed. It would run a call whose block is.
        if failure.may_be_billed {
            if self.open_block == Some(BlockKind::ToolUse) {
                (self.index, self.open_block) = (self.index + 1, None);
            }
            if self.open_block.is_none() {
                self.open(Block::Text { text: "".into() }, out);
            }
            self.close_block(out);
        }
        out.event("error", &Error::from(failure));
    }

    fn keep_alive(&mut self, draft: &Draft, out: &mut SseWriter) {
        self.pings_in_a_row += 1;
        let can_send_delta = self.open_block.is_some() || self.shows_thinking;
        if self.pings_in_a_row <= MAX_PINGS_IN_A_ROW || !can_send_delta {
            return write(out, Event::Ping);
        }
        if self.open_block.is_none() {
            self.open(Block::Thinking { thinking: "", signature: "" }, out);
        }
        self.delta(draft, 0, "", out);
    }
}

impl EventEncoder {
    pub fn new(shows_thinking: bool) -> Self {
        Self { shows_thinking, ..Self::default() }
    }

    fn open(&mut self, content_block: Block, out: &mut SseWriter) {
        self.open_block = Some(match content_block {
            Block::Text { .. } => BlockKind::Text,
            Block::Thinking { .. } => BlockKind::Thinking,
            Block::ToolUse { .. } => BlockKind::ToolUse,
        });
        write(out, Event::ContentBlockStart { index: self.index, content_block });
    }

    fn close_block(&mut self, out: &mut SseWriter) {
        let Some(kind) = self.open_block.take() else { return };
        let index = self.index;
        if kind == BlockKind::Thinking {
            write(out, Event::ContentBlockDelta { index, delta: Delta::Signature { signature: SIGNATURE } });
        }
        write(out, Event::ContentBlockStop { index });
        self.index += 1;
    }
}

fn write(out: &mut SseWriter, event: Event) {
    out.event((&event).into(), &event);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long_silence(shows_thinking: bool) -> String {
        let (mut encoder, mut out) = (EventEncoder::new(shows_thinking), SseWriter::default());
        (0..2 * MAX_PINGS_IN_A_ROW + 2).for_each(|_| encoder.keep_alive(&Draft::default(), &mut out));
        String::from_utf8(out.take().into()).unwrap()
    }

    #[test]
    fn a_long_silence_has_empty_thoughts_if_the_client_takes_thinking() {
        let events = long_silence(true);
        assert_eq!(
            (events.matches("event: content_block_start").count(), events.matches("thinking_delta").count()),
            (1, 2)
        );
        assert!(!long_silence(false).contains("content_block"));
    }
}
