//! What a door asks for, in no client's format.

use std::sync::Arc;

use serde_json::Value;

use super::{Format, Item, Tool};
use crate::config::Compat;
use crate::model::Wish;

pub struct Request {
    pub model: Wish,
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
    /// The door's own account of the request, kept with the run's text.
    pub description: Vec<Arc<Value>>,
}

impl Request {
    /// Text for text on the default model, and nothing stored.
    pub fn plain(items: Vec<Item>) -> Self {
        Self {
            model: Wish::default(),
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
