//! A run's text as its page shows it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::markdown;
use crate::gateway::protocols;
use crate::store::{Part, Preview, Store};
use crate::types::failure::{Code, Result};
use crate::types::item::{Item, Role};
use crate::util::text;

/// This much of each part is read.
const MAX_PART_BYTES: u32 = 500_000;
const MAX_BLOCK_BYTES: usize = 100_000;
const MAX_EARLIER_ITEMS: usize = 200;

pub struct Transcript {
    pub description: Vec<Arc<Value>>,
    /// This is the end of the history. Its larger images have no data.
    pub input: Vec<Item>,
    /// The request has this size in the store, with its images.
    pub request_bytes: usize,
    /// These are the instructions, and the history before what this run answers.
    pub earlier: Vec<Block>,
    pub blocks: Vec<Block>,
    /// So many items are stored, but not shown.
    pub left_out: usize,
}

pub struct Block {
    pub label: String,
    pub text: String,
    pub style: Style,
}

#[derive(PartialEq)]
pub enum Style {
    Plain,
    Code,
    Folded,
    /// The text is HTML from [`markdown::to_html`].
    Rendered,
}

impl Transcript {
    pub async fn read(store: &Store, run_id: &str) -> Result<Self> {
        let read = |part| store.preview(run_id, part, MAX_PART_BYTES);
        let (request, input, output) =
            (read(Part::Request).await?, read(Part::Input).await?, read(Part::Output).await?);
        // A single item can have many megabytes, and this thread also carries every stream.
        let built = tokio::task::spawn_blocking(move || Self::new(&request, &input, &output)).await;
        built.map_err(|_| Code::StorageFailed.because("The run's text cannot be read."))
    }

    fn new(request: &Preview, input: &Preview, output: &Preview) -> Self {
        let description: Vec<Arc<Value>> = parse(request);
        let (asked, said): (Vec<Item>, Vec<Item>) = (parse(input), parse(output));
        let instructions = protocols::instructions(&description).map(|text| Item::said(Role::System, text));

        let new_outputs = asked.iter().rev().take_while(|item| matches!(item, Item::ToolOutput { .. })).count();
        let (history, newest) = asked.split_at(asked.len().saturating_sub(new_outputs.max(1)));
        let (oldest, earlier) = history.split_at(history.len().saturating_sub(MAX_EARLIER_ITEMS));
        Self {
            request_bytes: request.stored_bytes + input.stored_bytes,
            earlier: instructions.iter().chain(earlier).map(block).collect(),
            blocks: newest.iter().chain(&said).map(block).collect(),
            left_out: input.left_out + oldest.len() + output.left_out,
            description,
            input: asked,
        }
    }
}

fn parse<T: DeserializeOwned>(preview: &Preview) -> Vec<T> {
    preview.documents.iter().filter_map(|document| serde_json::from_str(document).ok()).collect()
}

fn block(item: &Item) -> Block {
    let whole = item.text();
    let mut text = text::head(&whole, MAX_BLOCK_BYTES).to_owned();
    if text.len() < whole.len() {
        text += &format!("\n\n[{} more bytes are stored, but not shown]", whole.len() - text.len());
    }
    let (label, style) = match item {
        Item::Message { role: Role::Assistant, .. } => ("assistant".to_owned(), Style::Rendered),
        Item::Message { role, .. } => (role.to_string(), Style::Plain),
        Item::Reasoning(_) => ("reasoning".to_owned(), Style::Folded),
        Item::ToolCall(call) => {
            (format!("tool call: {}", text::join(call.namespace.iter().chain([&call.name]), ".")), Style::Code)
        }
        Item::ToolOutput { .. } => ("tool output".to_owned(), Style::Code),
    };
    let label = match item.images().count() {
        0 => label,
        1 => format!("{label}, with an image"),
        images => format!("{label}, with {images} images"),
    };
    Block { label, text: if style == Style::Rendered { markdown::to_html(&text) } else { text }, style }
}
