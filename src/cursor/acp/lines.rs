//! Reading the CLI's output: one JSON-RPC message per line.
//!
//! An answer comes a token to a line, so runs of such lines are joined here, where that is cheap.

use std::borrow::Cow;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::verdict;
use crate::cursor::updates;
use crate::failure::{Code, Failure, Result};
use crate::redact::Redactor;
use crate::text;

/// A line can hold a whole file that the agent has read.
const LONGEST_LINE: usize = 32 * 1024 * 1024;
const READ_SIZE: usize = 64 * 1024;
/// Lets tokens gather in the pipe, in place of one wake-up each.
const GATHER: Duration = Duration::from_millis(1);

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

pub struct Output {
    messages: mpsc::Receiver<Result<Incoming>>,
    /// Once set, every read gives this.
    broken: Option<Failure>,
    _reader: AbortOnDropHandle<()>,
}

impl Output {
    pub fn read(
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        redactor: Redactor,
    ) -> Self {
        let (sender, messages) = mpsc::channel(64);
        let reader = tokio::spawn(async move {
            let last_words = AbortOnDropHandle::new(tokio::spawn(last_words(stderr)));
            let problem = match read_lines(stdout, &sender).await {
                Err(problem) => problem,
                Ok(()) => {
                    let said = timeout(Duration::from_millis(200), last_words)
                        .await
                        .ok()
                        .and_then(Result::ok)
                        .unwrap_or_default();
                    if said.trim().is_empty() { "has exited".to_owned() } else { format!("has exited, saying: {said}") }
                }
            };
            let message =
                format!("Cursor's CLI {}.", text::excerpt(&redactor.clean(problem), 700).trim_end_matches('.'));
            sender.send(Err(Code::CliFailed.because(message))).await.ok();
        });
        Self { messages, broken: None, _reader: AbortOnDropHandle::new(reader) }
    }

    pub async fn next(&mut self) -> Result<Incoming> {
        self.broken.clone().map_or(Ok(()), Err)?;
        let next =
            self.messages.recv().await.unwrap_or_else(|| Err(Code::CliFailed.because("Cursor's CLI has exited.")));
        next.map_err(|failure| self.give_up(failure))
    }

    pub fn try_next(&mut self) -> Result<Option<Incoming>> {
        self.broken.clone().map_or(Ok(()), Err)?;
        self.messages.try_recv().ok().transpose().map_err(|failure| self.give_up(failure))
    }

    pub fn give_up(&mut self, why: Failure) -> Failure {
        self.broken.insert(why).clone()
    }
}

async fn last_words(mut stderr: impl AsyncRead + Unpin) -> String {
    let mut kept = BytesMut::with_capacity(READ_SIZE);
    while stderr.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.advance(kept.len().saturating_sub(600));
        kept.reserve(READ_SIZE);
    }
    String::from_utf8_lossy(&kept).into_owned()
}

async fn read_lines(mut stdout: impl AsyncRead + Unpin, sender: &mpsc::Sender<Result<Incoming>>) -> Result<(), String> {
    let mut buffer = BytesMut::new();
    loop {
        let scanned = buffer.len();
        buffer.reserve(READ_SIZE);
        if stdout.read_buf(&mut buffer).await.unwrap_or(0) == 0 {
            return Ok(());
        }
        if buffer.len() > LONGEST_LINE {
            return Err("sent a line of more than 32 MB".to_owned());
        }
        let Some(end) = memchr::memrchr(b'\n', &buffer[scanned..]) else { continue };
        let mut messages = Vec::new();
        let parsed = parse(&buffer.split_to(scanned + end + 1), &mut messages);
        let is_mid_answer = matches!(messages.last(), Some(Incoming::Text { .. }));
        for message in messages {
            sender.send(Ok(message)).await.ok();
        }
        parsed?;
        if is_mid_answer {
            sleep(GATHER).await;
        }
    }
}

/// `lines` ends with a line break.
fn parse(lines: &[u8], messages: &mut Vec<Incoming>) -> Result<(), String> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read_all(bytes: Vec<u8>, pipe_size: usize) -> (String, usize, Failure) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let (mut writer, reader) = tokio::io::duplex(pipe_size);
            tokio::spawn(async move { tokio::io::AsyncWriteExt::write_all(&mut writer, &bytes).await });
            let (mut output, mut answer, mut others) =
                (Output::read(reader, tokio::io::empty(), Redactor::default()), String::new(), 0);
            loop {
                match output.next().await {
                    Ok(Incoming::Text { text, .. }) => answer += &text,
                    Ok(Incoming::Message(_)) => others += 1,
                    Err(failure) => return (answer, others, failure),
                }
            }
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_comes_out_whole_however_the_pipe_cuts_it(chunks in prop::collection::vec(prop::option::of("(?s).{0,5}"), 0..9), pipe_size in 1..900usize) {
            let line = |chunk: &Option<String>| {
                let update = json!({"sessionUpdate": if chunk.is_some() { "agent_message_chunk" } else { "plan" }, "content": {"text": chunk}});
                format!("{}\r\n\n", json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}))
            };
            let (answer, others, end) = read_all(chunks.iter().map(line).collect::<String>().into(), pipe_size);
            prop_assert_eq!(answer, chunks.iter().flatten().cloned().collect::<String>());
            prop_assert_eq!((others, end.message.as_str()), (chunks.iter().filter(|chunk| chunk.is_none()).count(), "Cursor's CLI has exited."));
        }

        #[test]
        fn noise_is_an_error(noise in prop::collection::vec(any::<u8>(), 1..40)) {
            let (_, _, end) = read_all([b"x", &noise[..], b"\n"].concat(), 16);
            prop_assert!(end.message.contains("not a message"));
        }
    }
}
