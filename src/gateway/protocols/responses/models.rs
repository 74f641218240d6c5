//! The account's models: OpenAI's list under `data`, and Codex's catalogue under `models`, in one body.

use serde_json::{Value, json};

use crate::config::Compat;
use crate::conversation::MAX_TOOL_OUTPUT_TOKENS;
use crate::model::{Catalogue, Entry, Model};

/// These replace Codex's own prompt.
const CODING_INSTRUCTIONS: &str = include_str!("instructions/coding.md");
const TEXT_ONLY_INSTRUCTIONS: &str = include_str!("instructions/text_only.md");

pub fn list(catalogue: &Catalogue, default: &Model, compat: Compat) -> Value {
    let has_tools = compat != Compat::CodexText;
    let for_codex = |(rank, entry): (usize, &Entry)| {
        let model = entry.usual_variant(default)?;
        Some(codex_model(entry, &model, if entry.id == default.id { 0 } else { rank + 1 }, has_tools))
    };
    json!({
        "object": "list",
        "data": catalogue.items.iter().map(openai_model).collect::<Vec<_>>(),
        "models": catalogue.items.iter().enumerate().filter_map(for_codex).collect::<Vec<_>>(),
    })
}

pub fn openai_model(entry: &Entry) -> Value {
    json!({"id": entry.id, "object": "model", "created": 0, "owned_by": "cursor"})
}

/// One missing field makes Codex drop the whole catalogue.
fn codex_model(entry: &Entry, model: &Model, priority: usize, has_tools: bool) -> Value {
    let levels = entry
        .effort_levels()
        .into_iter()
        .map(|effort| json!({"effort": effort, "description": format!("{effort} effort")}));
    json!({
        "slug": entry.id,
        "display_name": entry.name(),
        "description": entry.description,
        "default_reasoning_level": model.effort(),
        "supported_reasoning_levels": levels.collect::<Vec<_>>(),
        "context_window": model.context_window(),
        // This caps a larger window that the user has set for another provider.
        "max_context_window": model.context_window(),
        "base_instructions": if has_tools { CODING_INSTRUCTIONS } else { TEXT_ONLY_INSTRUCTIONS },
        "shell_type": "unified_exec",
        "apply_patch_tool_type": has_tools.then_some("freeform"),
        "truncation_policy": {"mode": "tokens", "limit": MAX_TOOL_OUTPUT_TOKENS},
        "visibility": "list",
        "priority": priority,
        "supported_in_api": true,
        "support_verbosity": false,
        "experimental_supported_tools": [],
    })
}
