//! Reading a run's server-sent events in linear time.
//!
//! eventsource-stream copies its whole buffer after each line and rescans an unfinished line on
//! each chunk. So it is handed one complete frame at a time, and none that we would not read.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use eventsource_stream::{Event, Eventsource};
use futures_util::{Stream, TryStreamExt, stream};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

use crate::util::awake;

/// Heartbeats come every 15 s, but the first can take 36 s.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

/// Updates that repeat a simple event, count nothing we use, or echo the whole prompt.
const UNREAD_UPDATES: [&[u8]; 4] = [b"text-delta\"", b"thinking-delta\"", b"token-delta\"", b"user-message-appended\""];

pub fn events(response: reqwest::Response, max_frame_bytes: usize) -> impl Stream<Item = Result<Event, String>> {
    let chunks = stream::try_unfold(response, async |mut response| {
        let chunk = awake::timeout(SILENCE_TIMEOUT, response.chunk()).await.ok_or(io::ErrorKind::TimedOut)?;
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        io::Result::Ok(chunk.map(|chunk| (chunk, response)))
    });
    let frames = FramedRead::new(StreamReader::new(chunks), Frames { scanned: 0, skipped: 0, max_frame_bytes });
    frames.eventsource().map_err(|error| error.to_string())
}

struct Frames {
    /// How much of the buffer is known to hold no end of frame.
    scanned: usize,
    /// How much of the current frame was thrown away as it came.
    skipped: usize,
    max_frame_bytes: usize,
}

impl Decoder for Frames {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        loop {
            let mut line_ends = memchr::memchr_iter(b'\n', &buffer[self.scanned..]).map(|at| self.scanned + at);
            let Some(end) = line_ends.find(|&at| matches!(buffer[..at], [.., b'\n'] | [.., b'\n', b'\r'])) else {
                if self.skipped > 0 || is_unread(buffer) {
                    // The last two bytes may be the start of its end.
                    let useless = buffer.len().saturating_sub(2);
                    buffer.advance(useless);
                    self.skipped += useless;
                }
                self.scanned = buffer.len();
                let too_large = self.skipped + buffer.len() > self.max_frame_bytes;
                return if too_large { Err(io::Error::other("an event is too large")) } else { Ok(None) };
            };
            self.scanned = 0;
            if std::mem::take(&mut self.skipped) > 0 || is_unread(&buffer[..end]) {
                buffer.advance(end + 1);
            } else {
                let frame = buffer.split_to(end + 1).freeze();
                // The parser would give a frame without an id that of the frame before.
                return Ok(Some(if frame.starts_with(b"id:") {
                    frame
                } else {
                    [b"id\n", frame.trim_ascii_start()].concat().into()
                }));
            }
        }
    }

    /// Half a frame is dropped: the next connection brings it whole.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        self.decode(buffer)
    }
}

/// This is only a shortcut: an update that is written another way is parsed, and ignored then.
fn is_unread(frame: &[u8]) -> bool {
    let opening = &frame[..frame.len().min(256)];
    let mut lines = memchr::memchr_iter(b'\n', opening).map(|at| &opening[at + 1..]);
    let kind = lines.find_map(|line| line.strip_prefix(b"data: {\"type\":\""));
    kind.is_some_and(|kind| UNREAD_UPDATES.iter().any(|unread| kind.starts_with(unread)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echoed_prompt_is_dropped_as_it_comes_and_takes_no_other_frame_along() {
        for end in ["\n", "\r\n"] {
            let echo = format!(r#"id: 1{end}data: {{"type":"user-message-appended","text":"{}"}}"#, "x".repeat(900));
            let wanted = format!("id: 2{end}data: hi{end}{end}");
            for size in 1..50 {
                let mut decoder = Frames { scanned: 0, skipped: 0, max_frame_bytes: 1000 };
                let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
                for chunk in format!("{echo}{end}{end}{wanted}").repeat(2).as_bytes().chunks(size) {
                    buffer.extend(chunk);
                    frames.extend(std::iter::from_fn(|| decoder.decode(&mut buffer).unwrap()));
                    assert!(buffer.len() < 100);
                }
                assert_eq!(frames, [wanted.clone(), wanted.clone()]);
            }
        }
    }
}
