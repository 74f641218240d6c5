//! One subagent, whichever kind of file it came from.

use serde::Serialize;

use crate::model::{Effort, ModelSpec};
use crate::util::text;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// `None` inherits.
    pub model: Option<String>,
    /// This applies to whichever model it ends up with.
    pub effort: Option<String>,
    pub readonly: bool,
    pub is_background: bool,
    #[serde(skip)]
    pub prompt: String,
    /// This says why it cannot be used.
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

impl Definition {
    pub fn broken(stem: &str, error: String) -> Self {
        Self { name: normalise(stem), readonly: true, error: Some(error), ..Self::default() }
    }

    /// Returns a few words that describe it in a list.
    pub fn traits(&self) -> Vec<&str> {
        if self.error.is_some() {
            return vec!["broken"];
        }
        let rights = if self.readonly { "read-only" } else { "can write" };
        [Some(rights), self.is_background.then_some("background"), self.model.as_deref(), self.effort.as_deref()]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Adds the problems that any kind of file can have. What another tool accepts is at most a warning here.
    pub(super) fn checked(mut self) -> Self {
        self.model.take_if(|model| model.eq_ignore_ascii_case("inherit"));
        if let Some(model) = self.model.take_if(|model| model.parse::<ModelSpec>().is_err()) {
            self.warnings.push(format!("Its model `{model}` is not in Cursor's form, so it inherits one."));
        }
        if let Some(effort) = self.effort.take_if(|effort| effort.parse::<Effort>().is_err()) {
            self.warnings.push(format!("Its effort `{effort}` is not one that we know, so it is ignored."));
        }
        if self.description.is_empty() {
            self.warnings.push("It has no description for a host to pick it by.".to_owned());
        }
        if self.prompt.is_empty() && self.description.is_empty() {
            self.error.get_or_insert_with(|| "it has no instructions.".to_owned());
        } else if self.prompt.is_empty() {
            self.warnings.push("It has no instructions, so its description stands in.".to_owned());
            self.prompt = self.description.clone();
        }
        self.readonly |= self.error.is_some();
        self
    }
}

pub fn normalise(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '_').filter(|word| !word.is_empty());
    text::join(words, "-").to_lowercase()
}
