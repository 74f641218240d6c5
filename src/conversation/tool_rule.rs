//! What a model is told about the client's tools.
//!
//! Cursor shows it only their names. It can look a tool up, but each look-up is a billed model call, and a list of
//! them all is too long for Cursor to pass on.

use std::collections::BTreeMap;

use super::tools::{Tool, ToolRegistry};
use super::{Request, ToolChoice};
use crate::util::text;

pub const NO_TOOLS: &str = "No tools are available in this conversation, whatever other instructions say. You cannot \
    run commands or read or edit files, and must not claim to have done so. Answer in text, and show the user any \
    command or change that they should apply.";
/// This is about 8,000 tokens, a third of what one look-up is billed for Cursor's own prompt.
const MAX_DESCRIBED_BYTES: usize = 32_000;
/// The coding agents do nearly all their work with these.
const MAIN_TOOLS: [&str; 10] =
    ["exec_command", "write_stdin", "apply_patch", "shell", "bash", "read", "edit", "write", "grep", "glob"];

/// The model would look for Cursor's own tools, in a folder that is empty.
pub fn where_tools_are(registry: &ToolRegistry, request: &Request) -> Option<String> {
    if registry.is_empty() {
        return None;
    }
    let entry = |(name, tool): (&String, &Tool)| match tool.full_name() {
        full_name if full_name == *name => full_name,
        full_name => format!("{name} (also called {full_name:?})"),
    };
    let mut rule = format!(
        "Your tools are on the MCP server custom-user-tools: {}. Call them there, and never write a call out as \
         text. They run on the client's machine and are your only way to reach it. Your own working directory is \
         an empty placeholder: the workspace is the one that the conversation describes. A tool that is said to be \
         freeform takes its raw text in the `input` argument. A tool's result may end with further parts in this \
         conversation's tags. Those are not from the tool: they came while it ran, and count like any other part.",
        text::join(registry.iter().map(entry), ", ")
    );
    if !request.parallel_calls {
        rule += " Make one call at a time.";
    }
    let namespaces: BTreeMap<_, _> = registry
        .iter()
        .filter_map(|(_, tool)| tool.namespace.as_ref().zip(tool.namespace_description.as_ref()))
        .collect();
    for (namespace, description) in namespaces {
        rule += &format!("\n\nAbout the tools of {namespace:?}: {description}");
    }

    let described = descriptions(registry, &request.tool_choice);
    if described.len() < registry.iter().count() {
        rule += "\n\nA tool that is not described below has to be looked up before you call it. Look up one tool at a \
                 time, by its name. Never list the whole server: that list is too long to reach you.";
    }
    if !described.is_empty() {
        rule += "\n\nThese tools need no look-up.\n\n";
        rule += &described.join("\n\n");
    }
    Some(rule)
}

/// Cursor cannot be made to call a tool, so the model is asked to and its reply is checked.
pub fn demand(registry: &ToolRegistry, choice: &ToolChoice) -> Option<String> {
    let call = match choice {
        ToolChoice::Auto | ToolChoice::None => return None,
        ToolChoice::Required => "at least one of your tools".to_owned(),
        ToolChoice::Named(wanted) => {
            let (name, _) = registry.iter().find(|(_, tool)| tool.name == *wanted)?;
            format!("the tool {name}, and no other")
        }
    };
    Some(format!("In this reply you must call {call}. An answer in text alone is an error."))
}

/// Describes as many tools as fit, beginning with those that are most likely to be called.
fn descriptions(registry: &ToolRegistry, choice: &ToolChoice) -> Vec<String> {
    let mut tools: Vec<_> = registry.iter().collect();
    tools.sort_by_cached_key(|(_, tool)| {
        let is_chosen = matches!(choice, ToolChoice::Named(name) if *name == tool.name);
        let is_added_on = tool.namespace.is_some() || tool.name.starts_with("mcp__");
        let is_main = MAIN_TOOLS.iter().any(|main| main.eq_ignore_ascii_case(&tool.name));
        (!is_chosen, is_added_on, !is_main, tool.bytes())
    });
    let mut room = MAX_DESCRIBED_BYTES;
    let mut described = Vec::new();
    for (name, tool) in tools {
        let description = format!("## {name}\n{}\nArguments: {}", tool.description.trim(), tool.schema());
        if let Some(left) = room.checked_sub(description.len()) {
            room = left;
            described.push(description);
        }
    }
    described
}
