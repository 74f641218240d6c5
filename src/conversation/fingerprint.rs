//! Digests of what a request means, to recognise a history that an agent has already seen.
//!
//! Left out is whatever clients change without meaning anything by it: item ids, statuses, reasoning, descriptions,
//! key order, how text is cut into parts, and the arguments of the calls that we handed out.

use blake3::{Hash, Hasher};
use serde_json::Value;

use super::prepare::Prepared;
use super::{Format, ToolInput};
use crate::types::event::ToolCall;
use crate::types::item::{Item, Role};
use crate::util::json;

/// The digest after each step of a history. Equal digests mean equal histories up to there.
///
/// A step is one item, or all that the assistant said and called in a row.
#[derive(Default)]
pub struct HistoryHashes {
    steps: Vec<Step>,
    item_count: usize,
    /// The history ends with this turn, which is no step until it is over.
    open_turn: AssistantTurn,
}

struct Step {
    digest: Hash,
    /// This many items lead up to the step's end.
    item_count: usize,
}

#[derive(Default)]
struct AssistantTurn {
    /// It has no white space, since clients trim, split and join what the model said.
    text: String,
    calls: Vec<Hash>,
}

#[derive(Debug, Clone, Copy)]
pub struct Position {
    last_step: usize,
    pub digest: Hash,
}

impl Position {
    /// Returns a byte that is as good as random, but the same for the same history.
    pub fn as_random_byte(&self) -> u8 {
        self.digest.as_bytes()[0]
    }
}

impl HistoryHashes {
    pub fn extend<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        for item in items {
            match item {
                Item::Reasoning(_) => continue,
                Item::Message { role: Role::Assistant, .. } => {
                    self.open_turn.text.extend(item.text().split_whitespace());
                    self.item_count += 1;
                }
                Item::ToolCall(call) => {
                    self.open_turn.calls.push(Digest::default().call(call).0.finalize());
                    self.item_count += 1;
                }
                Item::Message { role, .. } => self.add_item(&role.to_string(), item),
                Item::ToolOutput { call_id, .. } => self.add_item(&format!("output of {call_id}"), item),
            }
        }
    }

    pub fn end(mut self) -> Option<Position> {
        self.close_turn();
        Some(Position { last_step: self.steps.len().checked_sub(1)?, digest: self.steps.last()?.digest })
    }

    pub fn digests(&self) -> impl DoubleEndedIterator<Item = &Hash> {
        self.steps.iter().map(|step| &step.digest)
    }

    /// If this history is that one and then some more, returns how many of its items that one stands for.
    pub fn items_up_to(&self, position: &Position) -> Option<usize> {
        let step = self.steps.get(position.last_step).filter(|step| step.digest == position.digest)?;
        Some(step.item_count).filter(|seen| *seen < self.item_count)
    }

    fn add_item(&mut self, speaker: &str, item: &Item) {
        self.close_turn();
        let mut digest = self.next_digest();
        digest.field(speaker).field(&*item.text());
        for image in item.images() {
            digest.field(image.data());
        }
        self.item_count += 1;
        self.add_step(&digest);
    }

    /// A blank turn is no step, as some clients drop it.
    fn close_turn(&mut self) {
        let AssistantTurn { text, calls } = std::mem::take(&mut self.open_turn);
        if text.is_empty() && calls.is_empty() {
            return;
        }
        let mut digest = self.next_digest();
        digest.field("assistant").field(text);
        for call in calls {
            digest.field(call.as_bytes());
        }
        self.add_step(&digest);
    }

    fn next_digest(&self) -> Digest {
        let mut digest = Digest::default();
        digest.field(self.steps.last().map_or(&[][..], |last| last.digest.as_bytes()));
        digest
    }

    fn add_step(&mut self, digest: &Digest) {
        self.steps.push(Step { digest: digest.0.finalize(), item_count: self.item_count });
    }
}

/// Everything that an agent is told once, and that cannot be changed afterwards.
pub fn setup(prepared: &Prepared) -> Hash {
    let Prepared { request, tool_registry, .. } = prepared;
    let mut digest = Digest::default();
    digest.field([u8::from(request.parallel_calls), u8::from(prepared.tools_withheld)]);
    digest.field(request.instructions.as_deref().unwrap_or_default());
    digest.field(request.caller.thread().unwrap_or_default());
    match &request.format {
        Format::Text => digest.field("text"),
        Format::JsonObject => digest.field("object"),
        // Its descriptions are instructions for the answer, so here they count.
        Format::JsonSchema { schema, .. } => digest.json(schema, Descriptions::Count),
    };
    for (name, tool) in tool_registry.iter() {
        digest.field(name).field(tool.namespace.as_deref().unwrap_or_default()).field(&tool.name);
        match &tool.input {
            ToolInput::Json(schema) => digest.json(schema, Descriptions::Skip),
            ToolInput::Freeform { grammar } => digest.field("freeform").field(grammar.as_deref().unwrap_or_default()),
        };
    }
    digest.0.finalize()
}

#[derive(Clone, Copy, PartialEq)]
enum Descriptions {
    Count,
    Skip,
}

#[derive(Default)]
struct Digest(Hasher);

impl Digest {
    /// The length is hashed too, so that no two lists of fields run together alike.
    fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(&bytes.as_ref().len().to_le_bytes()).update(bytes.as_ref());
        self
    }

    fn call(&mut self, call: &ToolCall) -> &mut Self {
        self.field(&call.call_id).field(&call.name);
        if call.has_our_id() {
            return self;
        }
        self.field(call.namespace.as_deref().unwrap_or_default());
        match json::parse(&call.arguments).ok().filter(|_| !call.freeform) {
            Some(arguments) => self.json(&arguments, Descriptions::Count),
            None => self.field("raw").field(&call.arguments),
        }
    }

    fn json(&mut self, value: &Value, descriptions: Descriptions) -> &mut Self {
        match value {
            Value::Object(fields) => {
                let is_skipped = |name: &str, value: &Value| {
                    descriptions == Descriptions::Skip && name == "description" && value.is_string()
                };
                let mut fields: Vec<_> = fields.iter().filter(|(name, value)| !is_skipped(name, value)).collect();
                fields.sort_by_key(|(name, _)| *name);
                self.field("{").field(fields.len().to_le_bytes());
                fields.into_iter().fold(self, |digest, (name, value)| digest.field(name).json(value, descriptions))
            }
            Value::Array(items) => {
                self.field("[").field(items.len().to_le_bytes());
                items.iter().fold(self, |digest, item| digest.json(item, descriptions))
            }
            scalar => self.field(scalar.to_string()),
        }
    }
}
