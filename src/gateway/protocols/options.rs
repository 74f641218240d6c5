//! Reading the options that the protocols have in common. `field` is the protocol's name for the option.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::VariantNames;

use crate::conversation::{Format, Tool, ToolChoice, ToolInput};
use crate::model::{Effort, ModelRequest};
use crate::types::failure::{Failure, Result};
use crate::util::text;

const MAX_TOOLS: usize = 2000;
const MAX_TOOL_NAME_BYTES: usize = 256;
const MAX_STOP_SEQUENCES: usize = 64;
const MAX_STOP_SEQUENCE_BYTES: usize = 256;

/// This is how Responses and Messages write a format.
#[derive(Deserialize)]
pub struct WireFormat {
    #[serde(rename = "type")]
    pub kind: String,
    pub schema: Option<Value>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub strict: Option<bool>,
}

pub fn model(name: Option<&str>, effort: Option<&str>, effort_field: &str) -> Result<ModelRequest> {
    let wrong = |_| Failure::invalid(effort_field, format!("expected one of {}.", Effort::VARIANTS.join(", ")));
    Ok(ModelRequest { effort: effort.map(str::parse).transpose().map_err(wrong)?, ..ModelRequest::named(name)? })
}

pub fn format(kind: &str, schema: Option<Value>, field: &str, schema_field: &str) -> Result<Format> {
    match (kind, schema) {
        ("text", _) => Ok(Format::Text),
        ("json_object", _) => Ok(Format::JsonObject),
        ("json_schema", None) => Err(Failure::invalid(schema_field, "the format `json_schema` needs a schema.")),
        ("json_schema", Some(schema)) => Format::json_schema(schema).map_err(|problem| {
            Failure::invalid(schema_field, format!("not a usable JSON Schema: {}", text::excerpt(&problem, 300)))
        }),
        _ => Err(Failure::invalid(format!("{field}.type"), "expected text, json_object or json_schema.")),
    }
}

pub fn stop_sequences(mut sequences: Vec<String>, field: &str) -> Result<Vec<String>> {
    sequences.retain(|sequence| !sequence.is_empty());
    if sequences.len() > MAX_STOP_SEQUENCES || sequences.iter().any(|sequence| sequence.len() > MAX_STOP_SEQUENCE_BYTES)
    {
        let problem = format!("give {MAX_STOP_SEQUENCES} at most, of up to {MAX_STOP_SEQUENCE_BYTES} bytes each.");
        return Err(Failure::invalid(field, problem));
    }
    Ok(sequences)
}

pub fn json_input(schema: Option<Map<String, Value>>) -> ToolInput {
    let mut schema = schema.unwrap_or_default();
    schema.entry("type").or_insert(json!("object"));
    ToolInput::Json(schema.into())
}

/// `place` is the field that holds the tool.
pub fn tool(name: Option<String>, description: Option<String>, input: ToolInput, place: &str) -> Result<Tool> {
    Ok(Tool {
        namespace: None,
        namespace_description: None,
        name: tool_name(name, place)?,
        description: description.unwrap_or_default(),
        input,
    })
}

pub fn tool_name(name: Option<String>, place: &str) -> Result<String> {
    let problem = || format!("a name of 1 to {MAX_TOOL_NAME_BYTES} bytes is required.");
    let name = name.filter(|name| (1..=MAX_TOOL_NAME_BYTES).contains(&name.len()));
    name.ok_or_else(|| Failure::invalid(format!("{place}.name"), problem()))
}

/// Cursor has one tier, so only a request for another goes unmet.
pub fn is_special_tier(service_tier: Option<&str>) -> bool {
    service_tier.is_some_and(|tier| !matches!(tier, "auto" | "default"))
}

/// OpenAI's two protocols differ only in where a choice has its `name`.
pub fn openai_tool_choice(choice: &Value, name: Option<&str>) -> Result<ToolChoice> {
    match (choice.as_str(), name) {
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("none"), _) => Ok(ToolChoice::None),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (_, Some(name)) => Ok(ToolChoice::Named(name.to_owned())),
        _ => Err(Failure::unsupported("tool_choice", r#"Use "auto", "none" or "required", or name one function."#)),
    }
}

pub fn no_built_in_tool(kind: &str, place: &str) -> Failure {
    let kind = text::excerpt(kind, 64);
    let way_out = format!("There is no `{kind}` tool here. Declare one with a JSON Schema, and run it yourself.");
    Failure::unsupported(format!("{place}.type"), &way_out)
}

pub fn check_tool_count(tools: &[Tool], field: &str) -> Result<()> {
    if tools.len() > MAX_TOOLS {
        return Err(Failure::invalid(field, format!("declare {MAX_TOOLS} tools at most.")));
    }
    Ok(())
}

/// Takes each field's name, whether it is given, and what to do instead.
pub fn refuse_any(fields: &[(&str, bool, &str)]) -> Result<()> {
    match fields.iter().find(|(_, is_given, _)| *is_given) {
        Some((field, _, way_out)) => Err(Failure::unsupported(*field, way_out)),
        None => Ok(()),
    }
}
