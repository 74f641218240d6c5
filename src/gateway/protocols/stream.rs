//! Sending a reply as a stream: when the headers go, how events are grouped into writes, and the keep-alive.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout, timeout_at};

use super::draft::Draft;
use super::protocol::Encoder;
use super::retries;
use super::sse::SseWriter;
use crate::types::event::Event;
use crate::types::failure::Result;
use crate::types::item::Item;

/// The headers wait this long for the first sign of life, so that an early failure gets its true status.
const HOLD_HEADERS: Duration = Duration::from_secs(4);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Deltas that follow a write this closely share the next one. It is less than one frame of a screen.
const GATHER: Duration = Duration::from_millis(8);
const MAX_CHUNK_BYTES: usize = 64 * 1024;

pub async fn respond(encoder: impl Encoder, draft: Draft, events: Receiver<Event>) -> Result<Response> {
    let mut reply =
        Stream { encoder, draft, events, out: SseWriter::default(), open_item: None, next_write_at: Instant::now() };
    reply.encoder.start(&reply.draft, &mut reply.out);
    if let Ok(first_sign) = timeout(HOLD_HEADERS, reply.first_sign_of_life()).await {
        first_sign?;
    }
    let chunks = stream::unfold(reply, async |mut reply| Some((Ok::<_, Infallible>(reply.next_chunk().await?), reply)));
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(chunks)).into_response())
}

struct Stream<E> {
    encoder: E,
    draft: Draft,
    events: Receiver<Event>,
    out: SseWriter,
    open_item: Option<usize>,
    /// Nothing is written before this, unless the reply ends.
    next_write_at: Instant,
}

impl<E: Encoder> Stream<E> {
    async fn first_sign_of_life(&mut self) -> Result<()> {
        while self.draft.output.items.is_empty() && !self.draft.has_ended() {
            let event = Event::or_lost(self.events.recv().await);
            self.encode(&event);
        }
        match self.draft.failure() {
            Some(failure) if !retries::belongs_in_stream(self.draft.client.as_deref(), failure) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    /// Returns `None` after the end.
    async fn next_chunk(&mut self) -> Option<Bytes> {
        while !self.draft.has_ended() && self.out.unsent_bytes() < MAX_CHUNK_BYTES {
            let is_empty = self.out.unsent_bytes() == 0;
            let received = match self.events.try_recv() {
                Ok(event) => Ok(Some(event)),
                Err(_) if is_empty => timeout(KEEP_ALIVE, self.events.recv()).await,
                Err(_) if Instant::now() < self.next_write_at => {
                    timeout_at(self.next_write_at, self.events.recv()).await
                }
                Err(_) => break,
            };
            match received {
                Ok(event) => self.encode(&Event::or_lost(event)),
                Err(_) if is_empty => self.encoder.keep_alive(&self.draft, &mut self.out),
                Err(_) => break,
            }
        }
        self.next_write_at = Instant::now() + GATHER;
        Some(self.out.take()).filter(|chunk| !chunk.is_empty())
    }

    fn encode(&mut self, event: &Event) {
        let Self { encoder, draft, out, open_item, .. } = self;
        let known_items = draft.output.items.len();
        draft.apply(event);
        for (index, item) in draft.output.items.iter().enumerate().skip(known_items) {
            if let Some(previous) = open_item.replace(index) {
                encoder.end_item(draft, previous, out);
            }
            encoder.start_item(draft, index, out);
            if let Item::ToolCall(call) = item {
                encoder.delta(draft, index, &call.arguments, out);
            }
        }
        match (event, *open_item) {
            (Event::Text(delta) | Event::Reasoning(delta), Some(index)) => encoder.delta(draft, index, delta, out),
            (Event::Ended(_), last_item) => {
                if let Some(index) = last_item.filter(|_| draft.failure().is_none()) {
                    encoder.end_item(draft, index, out);
                }
                encoder.end(draft, out);
            }
            _ => {}
        }
    }
}
