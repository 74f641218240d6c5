//! Giving a tool call's arguments the types that its schema wants.
//!
//! Every number crosses the bridge as a double, and models put quotes in the wrong places. Clients
//! reject both, and the model rarely learns from that. What cannot be mended is left for the client.

use serde_json::Value;

use crate::util::json;

/// Beyond this a double no longer holds every whole number.
const MAX_EXACT_INTEGER: f64 = 9_007_199_254_740_992.0;
/// Ends the expansion of a schema that refers to itself.
const MAX_ALTERNATIVES: usize = 64;

pub fn repair(arguments: &mut Value, schema: &Value) {
    repair_value(arguments, vec![schema], schema);
}

fn repair_value(value: &mut Value, schemas: Vec<&Value>, root: &Value) {
    let schemas = with_alternatives(schemas, root);
    let allows = |wanted: &str| {
        let names = |kind: &Value| {
            kind == wanted || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == wanted))
        };
        schemas.iter().any(|schema| names(&schema["type"]))
    };
    let fits = |value: &Value| match value {
        Value::Null => allows("null"),
        Value::Bool(_) => allows("boolean"),
        Value::Number(number) => allows("number") || allows("integer") && !number.is_f64(),
        Value::String(_) => allows("string"),
        Value::Array(_) => allows("array"),
        Value::Object(_) => allows("object"),
    };

    make_whole(value);
    let is_listed = |schema: &&Value| {
        schema.get("const") == Some(value) || schema["enum"].as_array().is_some_and(|listed| listed.contains(value))
    };
    if !fits(value) && !schemas.iter().any(is_listed) {
        let mut other_form = match &*value {
            Value::String(text) => json::parse(text).ok().filter(|parsed: &Value| !parsed.is_null()),
            Value::Number(_) | Value::Bool(_) => Some(Value::String(value.to_string())),
            _ => None,
        };
        other_form.iter_mut().for_each(make_whole);
        if let Some(other_form) = other_form.filter(fits) {
            *value = other_form;
        }
    }
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let field_schemas = schemas
                    .iter()
                    .filter_map(|schema| schema["properties"].get(name).or(schema.get("additionalProperties")));
                repair_value(field, field_schemas.collect(), root);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let item_schemas =
                    schemas.iter().filter_map(|schema| schema["prefixItems"].get(index).or(schema.get("items")));
                repair_value(item, item_schemas.collect(), root);
            }
        }
        _ => {}
    }
}

/// This ignores the schema, which often says `number` where the client's code wants an integer.
fn make_whole(value: &mut Value) {
    if let Some(float) =
        value.as_f64().filter(|float| value.is_f64() && float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER)
    {
        *value = Value::from(float as i64);
    }
}

fn with_alternatives<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    for index in 0..MAX_ALTERNATIVES {
        let Some(&schema) = schemas.get(index) else { break };
        schemas.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        schemas.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
    }
    schemas.truncate(MAX_ALTERNATIVES);
    schemas
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_get_the_types_of_the_schema() {
        let schema = json!({
            "$defs": {"id": {"anyOf": [{"type": "string"}, {"type": "null"}, {"$ref": "#/$defs/id"}]}},
            "properties": {
                "wait": {"type": "number"},
                "cell": {"type": "string"},
                "count": {"type": "integer"},
                "either": {"type": ["string", "integer"]},
                "ids": {"type": "array", "items": {"$ref": "#/$defs/id"}},
                "wrong": {"type": "boolean"},
                "listed": {"anyOf": [{"enum": [1, 2]}, {"type": "string"}]},
            },
        });
        let mut arguments = json!({
            "wait": 120000.0, "cell": 4.0, "count": "3", "either": "7", "ids": "[1, null]", "wrong": "maybe",
            "undeclared": [2.0, 2.5, "1"], "listed": 1,
        });
        repair(&mut arguments, &schema);
        assert_eq!(
            arguments.to_string(),
            r#"{"wait":120000,"cell":"4","count":3,"either":"7","ids":["1",null],"wrong":"maybe","undeclared":[2,2.5,"1"],"listed":1}"#
        );
    }
}
