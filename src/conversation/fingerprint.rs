//! Digests of what a request means, to recognise a history that an agent has already seen.
//!
//! Left out is whatever clients change without meaning anything by it: item ids, statuses,
//! reasoning, descriptions, key order, and how text is cut into parts.

use blake3::{Hash, Hasher};
use serde_json::Value;

use super::prepare::Prepared;
use super::{Format, ToolInput};
use crate::types::content::Image;
use crate::types::item::{Item, Role};

/// The digest after each item of a history. Equal digests mean equal histories up to there.
#[derive(Default)]
pub struct HistoryHashes(Vec<Hash>);

impl HistoryHashes {
    pub fn extend<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        for item in items.into_iter().filter(|item| !matches!(item, Item::Reasoning(_))) {
            let mut digest = Digest::default();
            digest.field(self.0.last().map_or(&[][..], |last| last.as_bytes())).item(item);
            self.0.push(digest.0.finalize());
        }
    }

    pub fn end(&self) -> Option<Position> {
        Some(Position { length: self.0.len(), digest: *self.0.last()? })
    }

    /// Whether this history is that one, and then some more.
    pub fn goes_on_from(&self, position: &Position) -> bool {
        position.length < self.0.len() && self.0.get(position.length - 1) == Some(&position.digest)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Position {
    /// This is at least one.
    pub length: usize,
    digest: Hash,
}

/// Everything that an agent is told once, and that cannot be changed afterwards.
pub fn setup(prepared: &Prepared) -> Hash {
    let Prepared { request, model, tool_registry, .. } = prepared;
    let mut digest = Digest::default();
    digest.field(model.to_string()).field(request.compat.to_string()).field([u8::from(request.parallel_calls)]);
    digest
        .field(request.instructions.as_deref().unwrap_or_default())
        .field(request.thread.as_deref().unwrap_or_default());
    match &request.format {
        Format::Text => digest.field("text"),
        Format::JsonObject => digest.field("object"),
        // Its descriptions are instructions for the answer, so here they count.
        Format::JsonSchema { schema, .. } => digest.json(schema, Descriptions::Count),
    };
    digest.field([u8::from(prepared.tools_withheld)]);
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

    fn item(&mut self, item: &Item) {
        match item {
            // Clients trim what the model said.
            Item::Message { role: Role::Assistant, .. } => self.field("assistant").field(item.text().trim()),
            Item::Message { role, .. } => self.field(role.to_string()).field(&*item.text()),
            Item::ToolOutput { call_id, .. } => self.field("output").field(call_id).field(&*item.text()),
            Item::ToolCall(call) => {
                self.field("call")
                    .field(&call.call_id)
                    .field(call.namespace.as_deref().unwrap_or_default())
                    .field(&call.name);
                match serde_json::from_str(&call.arguments).ok().filter(|_| !call.freeform) {
                    Some(arguments) => self.json(&arguments, Descriptions::Count),
                    None => self.field("raw").field(&call.arguments),
                }
            }
            Item::Reasoning(_) => self,
        };
        for image in item.images() {
            self.field(match image {
                Image::Inline { base64, .. } => &**base64,
                Image::Url(url) => url,
            });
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
