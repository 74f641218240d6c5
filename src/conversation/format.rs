//! Structured output. Cursor has none, so the model is asked for it and the answer is checked.

use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::types::failure::{Code, Failure, Result};
use crate::util::json;

const MAX_SCHEMA_DEPTH: usize = 40;
const MAX_REFERENCES: usize = 200;

#[derive(Default)]
pub enum Format {
    #[default]
    Text,
    JsonObject,
    JsonSchema {
        schema: Value,
        validator: Box<jsonschema::Validator>,
        has_references: bool,
    },
}

impl Format {
    /// References are followed only inside the schema: nothing is fetched.
    pub fn json_schema(schema: Value) -> Result<Self, String> {
        // The validator recurses along both, so together they bound its stack.
        let mut references = HashSet::new();
        if depth(&schema, &mut references) > MAX_SCHEMA_DEPTH || references.len() > MAX_REFERENCES {
            return Err(format!(
                "it nests deeper than {MAX_SCHEMA_DEPTH} levels, or refers to more than {MAX_REFERENCES} definitions"
            ));
        }
        // A pattern must not be able to stall the gateway.
        let options = jsonschema::options()
            .with_pattern_options(jsonschema::PatternOptions::fancy_regex().backtrack_limit(100_000));
        let validator = Box::new(options.build(&schema).map_err(|error| error.to_string())?);
        Ok(Self::JsonSchema { has_references: !references.is_empty(), schema, validator })
    }

    pub fn is_json(&self) -> bool {
        !matches!(self, Self::Text)
    }

    pub fn rule(&self) -> Option<String> {
        let nothing_else = "with no text before or after it";
        match self {
            Self::Text => None,
            Self::JsonObject => Some(format!("Your final answer must be one JSON object, {nothing_else}.")),
            Self::JsonSchema { schema, .. } => Some(format!(
                "Your final answer must be one JSON value, {nothing_else}, valid for this JSON Schema:\n{schema}"
            )),
        }
    }

    /// The JSON in `answer`. The failure quotes none of it, as it is recorded even when text is not.
    pub fn check<'a>(&self, answer: &'a str) -> Result<&'a str> {
        let text = without_fence(answer.trim());
        let not_json = |error: serde_json::Error| {
            refusal(format!("is not JSON (line {}, column {})", error.line(), error.column()))
        };
        match self {
            Self::Text => return Ok(answer),
            Self::JsonObject => {
                json::parse::<IgnoredAny>(text).map_err(not_json)?;
                if !text.starts_with('{') {
                    return Err(refusal("is JSON, but not an object".to_owned()));
                }
            }
            Self::JsonSchema { validator, has_references, .. } => {
                let value = json::parse(text).map_err(not_json)?;
                if !validator.is_valid(&value) {
                    // To name the place, the validator tries every path through the references, which can take years.
                    let error = if *has_references { None } else { validator.validate(&value).err() };
                    let place = error.map(|error| format!(" at `{}`", error.schema_path())).unwrap_or_default();
                    return Err(refusal(format!("breaks the schema{place}")));
                }
            }
        }
        Ok(text)
    }
}

/// Measures the schema's nesting, and gathers the targets of its references.
fn depth<'a>(schema: &'a Value, references: &mut HashSet<&'a str>) -> usize {
    references.extend(["$ref", "$dynamicRef", "$recursiveRef"].into_iter().filter_map(|key| schema[key].as_str()));
    let children = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    children.map(|child| 1 + depth(child, references)).max().unwrap_or(0)
}

/// Models often put a sentence before the block, or after it. Bare JSON may have a fence inside a string.
fn without_fence(answer: &str) -> &str {
    let fenced = answer.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
    let Some((fenced, _)) = fenced.filter(|_| json::parse::<IgnoredAny>(answer).is_err()) else { return answer };
    let fenced = fenced.trim_matches('`').trim_start_matches(' ');
    let has_label = fenced.get(..4).is_some_and(|label| label.eq_ignore_ascii_case("json"));
    fenced[if has_label { 4 } else { 0 }..].trim()
}

fn refusal(problem: String) -> Failure {
    Code::InvalidJsonOutput.with_advice(format_args!("The model's answer {problem}, so it was withheld."))
}
