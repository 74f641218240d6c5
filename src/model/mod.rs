//! Models: what Cursor offers, how users name one, and which variant that means.

mod catalogue;
mod defaults;
mod effort;
mod spec;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use catalogue::{Catalogue, Entry, Parameter, Resolved, Variant};
pub use effort::Effort;
pub use spec::{ModelRequest, ModelSpec};

use crate::util::text;

/// Tokens that Cursor's own prompt adds to every model call, rounded up.
pub const HARNESS_TOKENS: i64 = 24_000;
/// This is assumed for a model that does not state its context size.
const ASSUMED_CONTEXT_TOKENS: i64 = 200_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    pub id: String,
    pub value: String,
}

impl Param {
    pub fn new(id: &str, value: &str) -> Self {
        Self { id: id.to_owned(), value: value.to_owned() }
    }

    fn is_fast_mode(&self) -> bool {
        self.id == "fast" && self.value == "true"
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.id, self.value)
    }
}

/// One whole variant of a model, as Cursor wants it named.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Param>,
}

impl Model {
    pub fn param(&self, id: &str) -> Option<&str> {
        Some(&self.params.iter().find(|param| param.id == id)?.value)
    }

    pub fn effort(&self) -> Option<Effort> {
        Effort::among(&self.params)
    }

    pub fn is_fast(&self) -> bool {
        self.params.iter().any(Param::is_fast_mode)
    }

    /// How many tokens a client can fill, once Cursor's own prompt is in.
    pub fn context_window(&self) -> i64 {
        let stated = self
            .param("context")
            .and_then(|size| size.to_ascii_lowercase().replace('k', "000").replace('m', "000000").parse::<i64>().ok());
        let tokens = stated.filter(|tokens| *tokens > HARNESS_TOKENS);
        tokens.unwrap_or(ASSUMED_CONTEXT_TOKENS) - HARNESS_TOKENS
    }
}

/// Writes the form that [`ModelSpec`] reads.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.params.as_slice() {
            [] => f.write_str(&self.id),
            params => write!(f, "{}[{}]", self.id, text::join(params, ",")),
        }
    }
}
