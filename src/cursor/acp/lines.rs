//! Reading the CLI's output: one JSON-RPC message per line.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::incoming::{self, Incoming};
use crate::types::failure::{Code, Failure, Result};
use crate::util::redact::Redactor;
use crate::util::{text, trace};

/// A line can hold a whole file that the agent has read.
const MAX_LINE_BYTES: usize = 32 * 1024 * 1024;
const READ_SIZE: usize = 64 * 1024;
/// Lets tokens gather in the pipe, in place of one wake-up each.
const GATHER: Duration = Duration::from_millis(1);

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
            let stderr_tail = AbortOnDropHandle::new(tokio::spawn(stderr_tail(stderr)));
            let problem = match read_lines(stdout, &sender).await {
                Err(problem) => problem,
                Ok(()) => {
                    let said = timeout(Duration::from_millis(200), stderr_tail)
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

fn trace_lines(what: &str, lines: &[u8]) {
    if trace::is_on() {
        lines
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty())
            .for_each(|line| trace::record("acp", what, line));
    }
}

async fn stderr_tail(mut stderr: impl AsyncRead + Unpin) -> String {
    let mut kept = BytesMut::with_capacity(READ_SIZE);
    while let Ok(read @ 1..) = stderr.read_buf(&mut kept).await {
        trace_lines("log", &kept[kept.len() - read..]);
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
        if buffer.len() > MAX_LINE_BYTES {
            return Err("sent a line of more than 32 MB".to_owned());
        }
        let Some(end) = memchr::memrchr(b'\n', &buffer[scanned..]) else { continue };
        let mut messages = Vec::new();
        let lines = buffer.split_to(scanned + end + 1);
        trace_lines("received", &lines);
        let parsed = incoming::parse(&lines, &mut messages);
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
        fn text_comes_out_whole_however_the_pipe_cuts_it(
            chunks in prop::collection::vec(prop::option::of("(?s).{0,5}"), 0..9),
            pipe_size in 1..900usize,
        ) {
            let line = |chunk: &Option<String>| {
                let kind = if chunk.is_some() { "agent_message_chunk" } else { "plan" };
                let update = json!({"sessionUpdate": kind, "content": {"text": chunk}});
                format!("{}\r\n\n", json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}))
            };
            let (answer, others, end) = read_all(chunks.iter().map(line).collect::<String>().into(), pipe_size);
            prop_assert_eq!(answer, chunks.iter().flatten().cloned().collect::<String>());
            prop_assert_eq!(others, chunks.iter().filter(|chunk| chunk.is_none()).count());
            prop_assert_eq!(end.message, "Cursor's CLI has exited.");
        }

        #[test]
        fn noise_is_an_error(noise in prop::collection::vec(any::<u8>(), 1..40)) {
            let (_, _, end) = read_all([b"x", &noise[..], b"\n"].concat(), 16);
            prop_assert!(end.message.contains("not a message"));
        }
    }
}
