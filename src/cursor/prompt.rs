//! What an agent is told.

use crate::model::Model;
use crate::types::content::Image;
use crate::util::text;

const MAX_SUBJECT_BYTES: usize = 1000;

/// One message to an agent. Cursor takes neither roles nor history, so all of it is in `text`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// The start of what the user asked, without the words that we put around it.
    pub subject: String,
    /// This answers in place of the model that a local agent was created with.
    pub model: Option<Model>,
}

impl Prompt {
    pub fn new(text: String, subject: &str) -> Self {
        Self { text, images: Vec::new(), subject: text::head(subject, MAX_SUBJECT_BYTES).to_owned(), model: None }
    }
}
