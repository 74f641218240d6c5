//! The client's tools, and their plain names on Cursor's side.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments;
use crate::cursor::local::CustomTool;
use crate::types::event::ToolCall;
use crate::util::text;

const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, Clone)]
pub struct Tool {
    pub namespace: Option<String>,
    /// What the namespace as a whole is for.
    pub namespace_description: Option<Arc<str>>,
    pub name: String,
    pub description: String,
    pub input: ToolInput,
}

#[derive(Debug, Clone)]
pub enum ToolInput {
    /// Arguments as this JSON Schema describes them.
    Json(Value),
    Freeform {
        grammar: Option<String>,
    },
}

/// Finds a client's tool by the name that Cursor knows it under.
#[derive(Default)]
pub struct ToolRegistry(BTreeMap<String, Tool>);

impl ToolRegistry {
    pub fn new(mut tools: Vec<Tool>) -> Self {
        let mut seen = HashSet::new();
        tools.retain(|tool| seen.insert((tool.namespace.clone(), tool.name.clone())));
        let mut uses = HashMap::<String, usize>::new();
        for tool in &tools {
            *uses.entry(tool.name.clone()).or_default() += 1;
        }
        let keeps_name =
            |tool: &Tool| is_valid(&tool.name) && (tool.namespace.is_none() || uses.get(&tool.name) == Some(&1));
        let (plain, mut renamed): (Vec<_>, Vec<_>) = tools.into_iter().partition(keeps_name);

        let mut by_name: BTreeMap<_, _> = plain.into_iter().map(|tool| (tool.name.clone(), tool)).collect();
        // Sorted, so that the order of declaration cannot change the names.
        renamed.sort_by_key(Tool::full_name);
        for tool in renamed {
            let readable = tool.full_name().replace('.', "__").replace(|c| !is_name_character(c), "_");
            let numbered = (2..).map(|number| format!("{}_{number}", text::head(&readable, MAX_NAME_BYTES - 8)));
            let mut candidates = [readable.clone()].into_iter().chain(numbered);
            let name = candidates.find(|name| is_valid(name) && !by_name.contains_key(name));
            by_name.insert(name.unwrap_or(readable), tool);
        }
        Self(by_name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Tool)> {
        self.0.iter()
    }

    pub fn declarations(&self) -> Vec<CustomTool> {
        let declare = |(name, tool): (&String, &Tool)| CustomTool {
            name: name.clone(),
            description: tool.description.clone(),
            schema: tool.schema(),
        };
        self.iter().map(declare).collect()
    }

    pub fn client_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, |tool| &tool.name)
    }

    /// A call from Cursor as the client declared it. An unknown name passes, for the client to refuse.
    pub fn restore(&self, call: ToolCall) -> ToolCall {
        let Some(tool) = self.0.get(&call.name) else { return call };
        let mut given: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let (arguments, freeform) = match &tool.input {
            ToolInput::Json(schema) => {
                arguments::repair(&mut given, schema);
                (given.to_string(), false)
            }
            ToolInput::Freeform { .. } => {
                let only_field =
                    given.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
                let raw = given.get("input").or(only_field).and_then(Value::as_str);
                (raw.map_or(call.arguments, str::to_owned), true)
            }
        };
        ToolCall {
            call_id: call.call_id,
            namespace: tool.namespace.clone(),
            name: tool.name.clone(),
            arguments,
            freeform,
        }
    }
}

impl Tool {
    /// About how much it adds to the context.
    pub(super) fn bytes(&self) -> usize {
        let input_bytes = match &self.input {
            ToolInput::Json(schema) => serde_json::to_vec(schema).map_or(0, |json| json.len()),
            ToolInput::Freeform { grammar } => grammar.as_ref().map_or(0, String::len),
        };
        self.name.len() + self.description.len() + input_bytes
    }

    /// Cursor takes only JSON arguments, so a freeform tool gets one that holds its text.
    pub(super) fn schema(&self) -> Value {
        match &self.input {
            ToolInput::Json(schema) => schema.clone(),
            ToolInput::Freeform { grammar } => {
                let grammar = grammar.as_ref().map(|grammar| format!(" It must follow this grammar:\n{grammar}"));
                let description = format!("The tool's whole raw input, as one string.{}", grammar.unwrap_or_default());
                json!({
                    "type": "object",
                    "properties": {"input": {"type": "string", "description": description}},
                    "required": ["input"],
                })
            }
        }
    }

    pub(super) fn full_name(&self) -> String {
        text::join(self.namespace.iter().chain([&self.name]), ".")
    }
}

/// The bridge keeps tools in a JavaScript object, where `__proto__` is no ordinary key.
fn is_valid(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_name_character) && name != "__proto__"
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tool((namespace, name): (Option<String>, String)) -> Tool {
        Tool {
            namespace,
            namespace_description: None,
            name,
            description: String::new(),
            input: ToolInput::Json(json!({})),
        }
    }

    #[test]
    fn a_valid_unique_name_is_kept() {
        let declared = [(None, "run"), (Some("mcp__a"), "run"), (Some("mcp__a"), "status"), (None, "a b")];
        let tool_registry =
            ToolRegistry::new(declared.map(|(space, name)| tool((space.map(Into::into), name.into()))).into());
        assert_eq!(tool_registry.0.keys().collect::<Vec<_>>(), ["a_b", "mcp__a__run", "run", "status"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_tool_is_reachable_under_a_valid_name(
            names in prop::collection::btree_set((prop::option::of("[a_.]{1,2}"), "[a_.é]{1,4}|a{70}"), 0..20),
        ) {
            let tool_registry = ToolRegistry::new(names.iter().cloned().map(tool).collect());
            let restore = |declared: CustomTool| {
                assert!(is_valid(&declared.name));
                let call = tool_registry.restore(ToolCall { name: declared.name, ..ToolCall::default() });
                (call.namespace, call.name)
            };
            prop_assert_eq!(names, tool_registry.declarations().into_iter().map(restore).collect());
        }
    }
}
