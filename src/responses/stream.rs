//! Sending a response as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

use super::events::Machine;
use super::object::Draft;
use crate::event::{Event, Outcome};
use crate::failure::Result;

/// The headers wait this long for the first sign of life, so that an early failure gets its true status.
const HOLD_HEADERS: Duration = Duration::from_secs(4);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Events that are ready go out in one write, up to this many.
const MOST_PER_WRITE: usize = 512;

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

    let chunks = stream::unfold((machine, events), async |(mut machine, mut events)| {
        loop {
            std::iter::from_fn(|| events.try_recv().ok()).take(MOST_PER_WRITE).for_each(|event| machine.advance(event));
            let chunk = machine.take();
            if !chunk.is_empty() {
                return Some((Ok::<_, Infallible>(chunk), (machine, events)));
            }
            if machine.has_ended() {
                return None;
            }
            match timeout(KEEP_ALIVE, events.recv()).await {
                Ok(event) => machine.advance(Event::or_lost(event)),
                Err(_) => machine.keep_alive(),
            }
        }
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(chunks)).into_response())
}
