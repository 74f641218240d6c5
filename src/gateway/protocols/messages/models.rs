//! The account's models in Anthropic's form.

use serde_json::{Value, json};

use crate::model::{Catalogue, Entry, Model};

/// There are few enough for one page.
pub fn list(catalogue: &Catalogue, default: &Model) -> Value {
    json!({
        "data": catalogue.items.iter().map(|entry| model(entry, default)).collect::<Value>(),
        "has_more": false,
        "first_id": catalogue.items.first().map(|entry| &entry.id),
        "last_id": catalogue.items.last().map(|entry| &entry.id),
    })
}

pub fn model(entry: &Entry, default: &Model) -> Value {
    json!({
        "type": "model",
        "id": entry.id,
        "display_name": entry.name(),
        // Anthropic gives this date too where it knows none.
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": entry.usual_variant(default).map(|model| model.context_window()),
    })
}
