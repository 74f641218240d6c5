//! Sending a response as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout, timeout_at};

use super::events::Machine;
use super::object::Draft;
use crate::event::{Event, Outcome};
use crate::failure::Result;

/// The headers wait this long for the first sign of life, so that an early failure gets its true status.
const HOLD_HEADERS: Duration = Duration::from_secs(4);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Deltas that follow a write this closely share the next one. It is less than one frame of a screen.
const GATHER: Duration = Duration::from_millis(8);
const ENOUGH_TO_WRITE: usize = 64 * 1024;

pub async fn respond(draft: Draft, mut events: Receiver<Event>) -> Result<Response> {
    let mut machine = Machine::start(draft);
    let first_sign = async {
        loop {
            match Event::or_lost(events.recv().await) {
                Event::Ended(Outcome::Failed(failure) | Outcome::Cancelled(failure)) => return Err(failure),
                usage @ Event::Context(_) => machine.advance(usage),
                sign => return Ok(sign),
            }
        }
    };
    if let Ok(first_sign) = timeout(HOLD_HEADERS, first_sign).await {
        machine.advance(first_sign?);
    }

    let chunks = stream::unfold(Writer { machine, events, due: Instant::now() }, async |mut writer| {
        Some((Ok::<_, Infallible>(writer.next_chunk().await?), writer))
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(chunks)).into_response())
}

struct Writer {
    machine: Machine,
    events: Receiver<Event>,
    /// The earliest time for the next write, unless the response ends.
    due: Instant,
}

impl Writer {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let Self { machine, events, due } = self;
        while !machine.has_ended() && machine.unsent_bytes() < ENOUGH_TO_WRITE {
            let is_empty = machine.unsent_bytes() == 0;
            let received = match events.try_recv() {
                Ok(event) => Ok(Some(event)),
                Err(_) if is_empty => timeout(KEEP_ALIVE, events.recv()).await,
                Err(_) if Instant::now() < *due => timeout_at(*due, events.recv()).await,
                Err(_) => break,
            };
            match received {
                Ok(event) => machine.advance(Event::or_lost(event)),
                Err(_) if is_empty => machine.keep_alive(),
                Err(_) => break,
            }
        }
        *due = Instant::now() + GATHER;
        Some(machine.take()).filter(|chunk| !chunk.is_empty())
    }
}
