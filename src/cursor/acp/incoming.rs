//! Parsing the CLI's lines.
//!
//! An answer comes a token to a line, so runs of such lines are joined here, where that is cheap.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::util::{json, text};

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// One or more chunks of one kind. A chunk that opens a paragraph, as Cursor's errors do, starts a new one.
    Text {
        session_id: String,
        is_thought: bool,
        text: String,
    },
    Message(Value),
}

/// `lines` ends with a line break.
pub fn parse(lines: &[u8], messages: &mut Vec<Incoming>) -> Result<(), String> {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', lines) {
        let line = lines[start..end].trim_ascii();
        start = end + 1;
        if line.is_empty() {
            continue;
        }

        if let Some(chunk) = str::from_utf8(line).ok().and_then(|line| serde_json::from_str::<Chunk>(line).ok()) {
            chunk.join(messages);
            continue;
        }
        let message = json::parse::<Value>(line).ok().filter(Value::is_object);
        let message = message.ok_or_else(|| {
            format!("wrote something that is not a message: {}", text::head(&String::from_utf8_lossy(line), 1000))
        })?;
        match Chunk::deserialize(&message) {
            Ok(chunk) => chunk.join(messages),
            Err(_) => messages.push(Incoming::Message(message)),
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    params: ChunkParams<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChunkParams<'a> {
    #[serde(borrow)]
    session_id: Cow<'a, str>,
    #[serde(borrow)]
    update: ChunkUpdate<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChunkUpdate<'a> {
    session_update: ChunkKind,
    #[serde(borrow)]
    content: ChunkContent<'a>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum ChunkKind {
    AgentMessageChunk,
    AgentThoughtChunk,
}

#[derive(Deserialize)]
struct ChunkContent<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl Chunk<'_> {
    fn join(self, messages: &mut Vec<Incoming>) {
        let ChunkParams { session_id: id, update: ChunkUpdate { session_update, content } } = self.params;
        let thought = session_update == ChunkKind::AgentThoughtChunk;
        let opens_paragraph = content.text.starts_with("\n\n");
        match messages.last_mut() {
            Some(Incoming::Text { session_id, is_thought, text })
                if !opens_paragraph && *is_thought == thought && *session_id == id =>
            {
                text.push_str(&content.text);
            }
            _ => {
                messages.push(Incoming::Text { session_id: id.into(), is_thought: thought, text: content.text.into() })
            }
        }
    }
}
