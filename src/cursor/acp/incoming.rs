//! Parsing the CLI's lines.
//!
//! An answer comes a token to a line, so runs of such lines are joined here, where that is cheap.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::verdict;
use crate::cursor::updates;
use crate::text;

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// One or more chunks of one kind. A chunk that reads like one of Cursor's errors is never joined.
    Text {
        session_id: String,
        is_thought: bool,
        text: String,
        may_be_error: bool,
    },
    Message(Value),
}

/// `lines` ends with a line break.
pub fn parse(lines: &[u8], messages: &mut Vec<Incoming>) -> Result<(), String> {
    let (mut start, mut last_envelope) = (0, None::<Envelope>);
    for end in memchr::memchr_iter(b'\n', lines) {
        let line = lines[start..end].trim_ascii();
        start = end + 1;
        if line.is_empty() {
            continue;
        }
        if let Some(token) = last_envelope.as_ref().and_then(|envelope| envelope.plain_text_in(line))
            && let Some(Incoming::Text { text, .. }) = messages.last_mut()
        {
            text.push_str(token);
            continue;
        }
        last_envelope = None;
        if let Some(chunk) = str::from_utf8(line).ok().and_then(|line| serde_json::from_str::<Chunk>(line).ok()) {
            last_envelope = chunk.envelope_in(line);
            chunk.join(messages);
            continue;
        }
        let message = updates::parse::<Value>(line).ok().filter(Value::is_object);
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

/// All of a chunk's line but its text. It is the same from token to token, and most of the parsing.
struct Envelope<'a> {
    before: &'a [u8],
    after: &'a [u8],
}

impl Envelope<'_> {
    /// Text without escapes has no line break, and so is none of Cursor's errors.
    fn plain_text_in<'a>(&self, line: &'a [u8]) -> Option<&'a str> {
        let text = line.strip_prefix(self.before)?.strip_suffix(self.after)?;
        str::from_utf8(text).ok().filter(|text| !text.contains(['"', '\\']))
    }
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
    /// `None` if the text has escapes, as it is then no slice of the `line` that it was parsed from.
    fn envelope_in<'a>(&self, line: &'a [u8]) -> Option<Envelope<'a>> {
        let text = self.params.update.content.text.as_bytes();
        let (before, rest) = line.split_at(line.element_offset(text.first()?)?);
        Some(Envelope { before, after: rest.get(text.len()..)? })
    }

    fn join(self, messages: &mut Vec<Incoming>) {
        let ChunkParams { session_id: id, update: ChunkUpdate { session_update, content } } = self.params;
        let thought = session_update == ChunkKind::AgentThoughtChunk;
        let may_be_error = !thought && verdict::code_of_last_chunk(&content.text).is_some();
        match messages.last_mut() {
            Some(Incoming::Text { session_id, is_thought, text, may_be_error: false })
                if !may_be_error && *is_thought == thought && *session_id == id =>
            {
                text.push_str(&content.text);
            }
            _ => messages.push(Incoming::Text {
                session_id: id.into(),
                is_thought: thought,
                text: content.text.into(),
                may_be_error,
            }),
        }
    }
}
