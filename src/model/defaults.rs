//! The models that are used until the user saves others.

use super::{Model, Param};

const DEFAULT_ID: &str = "grok-4.6";

impl Model {
    pub fn gateway_default() -> Self {
        Self { id: DEFAULT_ID.to_owned(), params: Vec::new() }
    }

    pub fn delegate_default() -> Self {
        Self { id: DEFAULT_ID.to_owned(), params: vec![Param::new("effort", "xhigh")] }
    }
}
