//! The JSON of `GET /v1/models`.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::model::{self, Param};

#[derive(Deserialize)]
pub struct Catalogue {
    items: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    id: String,
    display_name: Option<String>,
    description: Option<String>,
    aliases: BTreeSet<String>,
    parameters: Vec<Parameter>,
    variants: Vec<Variant>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameter {
    id: String,
    values: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variant {
    params: Vec<Param>,
    is_default: bool,
}

impl From<Catalogue> for model::Catalogue {
    fn from(catalogue: Catalogue) -> Self {
        Self { items: catalogue.items.into_iter().map(Into::into).collect() }
    }
}

impl From<Entry> for model::Entry {
    fn from(entry: Entry) -> Self {
        let parameter = |Parameter { id, values }| model::Parameter {
            id,
            values: values.into_iter().map(|choice| choice.value).collect(),
        };
        let variant = |Variant { params, is_default }| model::Variant { params, is_default };
        Self {
            id: entry.id,
            display_name: entry.display_name,
            description: entry.description,
            aliases: entry.aliases,
            parameters: entry.parameters.into_iter().map(parameter).collect(),
            variants: entry.variants.into_iter().map(variant).collect(),
        }
    }
}
