//! The parts of a message: text and images.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Image {
    Inline { mime_type: String, base64: Arc<str> },
    Url(String),
}

impl Content {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Returns the length of the texts, joined by line breaks.
    pub fn text_bytes(parts: &[Self]) -> usize {
        parts.iter().filter_map(Self::text).map(|text| text.len() + 1).sum::<usize>().saturating_sub(1)
    }
}

impl Image {
    pub const MAX_PER_PROMPT: usize = 5;
    pub const MAX_BYTES: usize = 15 * 1024 * 1024;
    pub const TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

    /// Returns its base64, or its address.
    pub fn data(&self) -> &str {
        match self {
            Self::Inline { base64, .. } => base64,
            Self::Url(url) => url,
        }
    }
}
