//! What a client asks for, in no protocol's format.

use std::sync::Arc;

use serde_json::Value;

use super::{Format, Tool};
use crate::config::Compat;
use crate::model::ModelRequest;
use crate::types::event::Usage;
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;
use crate::types::origin::{Origin, Purpose};

pub struct Request {
    pub fields: &'static FieldNames,
    pub caller: Caller,
    pub model: ModelRequest,
    pub instructions: Option<String>,
    /// A stored run whose history and answer come before `items`.
    pub previous_run: Option<String>,
    pub items: Vec<Item>,
    pub references: Vec<Reference>,
    /// This says why a part of the user's newest message has become a note.
    pub unreadable_part: Option<Failure>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    pub parallel_calls: bool,
    pub compat: Compat,
    pub format: Format,
    pub shows_reasoning: bool,
    pub output_limit: Option<OutputLimit>,
    pub stop_sequences: Vec<String>,
    pub storage: Storage,
    /// The fields that will have no effect.
    pub ignored: Vec<String>,
    /// The protocol's own account of the request, which is kept with the run's text.
    pub description: Vec<Arc<Value>>,
}

/// Who is asking, and what for.
#[derive(Default)]
pub struct Caller {
    pub origin: Origin,
    /// The client's name for the conversation, which its sub-agents share.
    pub conversation: Option<String>,
    pub subagent: Option<String>,
    pub purpose: Purpose,
    /// The client joins a refused message to the next one, so refusing it would end the conversation for good.
    pub resends_refused_messages: bool,
}

/// Names an item that a stored run wrote. If it is found, it takes the place of `items[position]`.
pub struct Reference {
    pub position: usize,
    pub run_id: String,
    pub output_index: usize,
}

#[derive(Clone, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    /// The client declares tools and forbids their use.
    None,
    Required,
    Named(String),
}

#[derive(Clone, Copy)]
pub struct OutputLimit {
    pub tokens: u32,
    pub counts_reasoning: bool,
}

/// What is kept of a run, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    NoText,
    Text,
    /// The run can also be fetched and continued by its id.
    Retrievable,
}

/// What a protocol calls the parts of a request, so that a message can name the field at fault.
pub struct FieldNames {
    pub items: &'static str,
    pub image_url: &'static str,
    pub item_reference: &'static str,
    pub tools: &'static str,
    pub tool_choice: &'static str,
    pub format: &'static str,
    pub effort: &'static str,
    pub previous_run: &'static str,
    pub store: &'static str,
}

impl FieldNames {
    /// These suit a request that no client has written.
    pub const PLAIN: Self = Self {
        items: "items",
        image_url: "image",
        item_reference: "reference",
        tools: "tools",
        tool_choice: "tool_choice",
        format: "format",
        effort: "effort",
        previous_run: "previous_run",
        store: "store",
    };

    pub(super) fn not_stored(&self, id: &str) -> Failure {
        let store = self.store;
        Code::NotFound
            .because(format!("No stored response has the id `{id}`. One made with `{store}: false` is not kept."))
    }
}

impl Request {
    /// Asks the default model for text, and stores nothing.
    pub fn plain(items: Vec<Item>) -> Self {
        Self {
            fields: &FieldNames::PLAIN,
            caller: Caller::default(),
            model: ModelRequest::default(),
            instructions: None,
            previous_run: None,
            items,
            references: Vec::new(),
            unreadable_part: None,
            tools: Vec::new(),
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            compat: Compat::Tools,
            format: Format::Text,
            shows_reasoning: true,
            output_limit: None,
            stop_sequences: Vec::new(),
            storage: Storage::NoText,
            ignored: Vec::new(),
            description: Vec::new(),
        }
    }

    /// Cursor has no tokenizer to ask. This leaves out its own prompt, and ours.
    pub fn estimated_tokens(&self) -> i64 {
        let instruction_bytes = self.instructions.as_ref().map_or(0, String::len);
        let tool_bytes: usize = self.tools.iter().map(Tool::bytes).sum();
        Usage::tokens_in(instruction_bytes + tool_bytes) + self.items.iter().map(Item::estimated_tokens).sum::<i64>()
    }
}

impl Caller {
    /// Returns the name of the one history that this request belongs to.
    pub fn thread(&self) -> Option<&str> {
        self.subagent.as_deref().or(self.conversation.as_deref())
    }
}

impl ToolChoice {
    pub fn demands_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}
