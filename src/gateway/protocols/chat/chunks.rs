//! The chunks of a streamed completion.

use serde::Serialize;

use super::completion::{self, BETWEEN_MESSAGES, Call, FinishReason, Usage};
use crate::gateway::error;
use crate::gateway::protocols::draft::Draft;
use crate::gateway::protocols::protocol::Encoder;
use crate::gateway::protocols::sse::SseWriter;
use crate::types::item::Item;

#[derive(Default)]
pub struct ChunkEncoder {
    wants_usage: bool,
    /// This is kept, as each chunk repeats it.
    id: String,
    has_text: bool,
    has_reasoning: bool,
    call_count: usize,
}

#[derive(Serialize)]
struct Chunk<'a> {
    id: &'a str,
    object: &'static str,
    created: i64,
    model: &'a str,
    choices: &'a [Choice<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Choice<'a> {
    index: u8,
    delta: Delta<'a>,
    finish_reason: Option<FinishReason>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Delta<'a> {
    Role { role: &'static str, content: &'static str },
    Text { content: &'a str },
    Reasoning { reasoning_content: &'a str },
    Call { tool_calls: [NumberedCall<'a>; 1] },
    Empty {},
}

#[derive(Serialize)]
struct NumberedCall<'a> {
    index: usize,
    #[serde(flatten)]
    call: Call<'a>,
}

impl ChunkEncoder {
    pub fn new(wants_usage: bool) -> Self {
        Self { wants_usage, ..Self::default() }
    }

    fn write_delta(&self, draft: &Draft, delta: Delta, out: &mut SseWriter) {
        self.write(draft, &[Choice { index: 0, delta, finish_reason: None }], None, out);
    }

    fn write(&self, draft: &Draft, choices: &[Choice], usage: Option<Usage>, out: &mut SseWriter) {
        let (object, created) = ("chat.completion.chunk", draft.created_at / 1000);
        out.data(&Chunk { id: &self.id, object, created, model: &draft.model, choices, usage });
    }
}

impl Encoder for ChunkEncoder {
    fn start(&mut self, draft: &Draft, out: &mut SseWriter) {
        self.id = completion::id(draft);
        self.write_delta(draft, Delta::Role { role: "assistant", content: "" }, out);
    }

    fn start_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter) {
        let has_begun = match draft.output.items[index] {
            Item::ToolCall(_) => return,
            Item::Reasoning(_) => &mut self.has_reasoning,
            Item::Message { .. } | Item::ToolOutput { .. } => &mut self.has_text,
        };
        if std::mem::replace(has_begun, true) {
            self.delta(draft, index, BETWEEN_MESSAGES, out);
        }
    }

    fn delta(&mut self, draft: &Draft, index: usize, delta: &str, out: &mut SseWriter) {
        match draft.output.items[index] {
            Item::ToolCall(_) => {}
            Item::Reasoning(_) => self.write_delta(draft, Delta::Reasoning { reasoning_content: delta }, out),
            Item::Message { .. } | Item::ToolOutput { .. } => {
                self.write_delta(draft, Delta::Text { content: delta }, out)
            }
        }
    }

    /// A call goes out whole, since some clients run it as soon as its arguments parse.
    fn end_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter) {
        if let Item::ToolCall(call) = &draft.output.items[index] {
            let numbered = NumberedCall { index: self.call_count, call: call.into() };
            self.call_count += 1;
            self.write_delta(draft, Delta::Call { tool_calls: [numbered] }, out);
        }
    }

    fn end(&mut self, draft: &Draft, out: &mut SseWriter) {
        if let Some(failure) = draft.failure() {
            return out.data(&error::default_body(failure));
        }
        let last = Choice { index: 0, delta: Delta::Empty {}, finish_reason: Some(FinishReason::of(draft)) };
        self.write(draft, &[last], None, out);
        if self.wants_usage {
            self.write(draft, &[], Some(draft.usage.unwrap_or_default().into()), out);
        }
        out.raw_data("[DONE]");
    }

    /// Qwen Code's idle timer ignores comments.
    fn keep_alive(&mut self, draft: &Draft, out: &mut SseWriter) {
        self.write_delta(draft, Delta::Empty {}, out);
    }
}
