//! What a client asks for, in no protocol's format.

use std::sync::Arc;

use serde_json::Value;

use super::{Format, Tool};
use crate::config::Compat;
use crate::model::ModelRequest;
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;

pub struct Request {
    pub fields: &'static FieldNames,
    pub model: ModelRequest,
    pub instructions: Option<String>,
    /// A stored run whose history and answer come before `items`.
    pub previous_run: Option<String>,
    pub items: Vec<Item>,
    pub tools: Vec<Tool>,
    /// `false` when the client declares tools and forbids their use.
    pub may_call_tools: bool,
    pub parallel_calls: bool,
    pub compat: Compat,
    pub format: Format,
    pub max_output_tokens: Option<u32>,
    /// Whether the run can be fetched and continued by its id.
    pub store: bool,
    /// The client's name for the conversation.
    pub thread: Option<String>,
    /// The fields that will have no effect.
    pub ignored: Vec<String>,
    /// The protocol's own account of the request, which is kept with the run's text.
    pub description: Vec<Arc<Value>>,
}

/// What a protocol calls the parts of a request, so that a message can name the field at fault.
pub struct FieldNames {
    pub items: &'static str,
    pub image_url: &'static str,
    pub tools: &'static str,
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
        tools: "tools",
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
            model: ModelRequest::default(),
            instructions: None,
            previous_run: None,
            items,
            tools: Vec::new(),
            may_call_tools: true,
            parallel_calls: true,
            compat: Compat::Tools,
            format: Format::Text,
            max_output_tokens: None,
            store: false,
            thread: None,
            ignored: Vec::new(),
            description: Vec::new(),
        }
    }
}
