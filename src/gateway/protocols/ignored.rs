//! The names of what will have no effect in a request.

use crate::util::text;

const MAX_NAMES: usize = 32;
const MAX_NAME_BYTES: usize = 64;

/// The names go into a header, so they are few, short and plain.
#[derive(Default)]
pub struct Ignored(Vec<String>);

impl Ignored {
    /// Takes each field's name, and whether the request has it.
    pub fn those_given(fields: &[(&str, bool)]) -> Self {
        Self(fields.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| (*name).to_owned()).collect())
    }

    pub fn add(&mut self, name: &str) {
        let name = text::head(name, MAX_NAME_BYTES).replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        if self.0.len() < MAX_NAMES && !self.0.contains(&name) {
            self.0.push(name);
        }
    }

    pub fn into_names(self) -> Vec<String> {
        self.0
    }
}
