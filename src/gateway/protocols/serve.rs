//! Serving a request in any protocol: parse it, hand it to the core, and send the reply whole or as a stream.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use bytes::Bytes;
use tokio::sync::mpsc::Receiver;

use super::draft::Draft;
use super::protocol::Protocol;
use super::{body, stream};
use crate::config::Compat;
use crate::conversation::{Reply, Request};
use crate::gateway::state::Gateway;
use crate::relay::Relay;
use crate::types::event::Event;
use crate::types::failure::{Failure, Result};

pub fn create<P: Protocol>() -> MethodRouter<Gateway> {
    post(handle::<P>)
}

/// Returns the compat mode that the request's header or else the settings give.
pub fn compat(relay: &Relay, headers: &HeaderMap) -> Result<Compat> {
    let Some(value) = headers.get(Compat::HEADER).filter(|value| !value.is_empty()) else {
        return Ok(relay.settings.compat);
    };
    let mode = value.to_str().ok().and_then(|value| value.trim().parse().ok());
    mode.ok_or_else(|| Failure::invalid(Compat::HEADER, format!("the header must be {}.", Compat::CHOICES)))
}

async fn handle<P: Protocol>(State(relay): State<Arc<Relay>>, headers: HeaderMap, body: Bytes) -> Result<Response> {
    let log_refusal = |failure: &Failure| tracing::info!("refused a request: {}", failure.code);
    let (request, wants_stream) = parse::<P>(&relay, &headers, body).inspect_err(log_refusal)?;
    let description = request.description.clone();
    let Reply { run, events } = relay.conversations.reply(request).await.inspect_err(log_refusal)?;

    let draft = Draft::new(&run, description);
    let reply =
        if wants_stream { stream::respond::<P::Encoder>(draft, events).await } else { whole::<P>(draft, events).await };
    let mut response = reply.into_response();
    let ignored = Some(run.details.ignored.join(", ")).filter(|ignored| !ignored.is_empty());
    for (name, value) in [("x-request-id", Some(run.id)), ("x-relay-ignored", ignored)] {
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}

/// Returns the request, and whether the client wants a stream. The raw body is freed here, as it can be large.
fn parse<P: Protocol>(relay: &Relay, headers: &HeaderMap, body: Bytes) -> Result<(Request, bool)> {
    let compat = compat(relay, headers)?;
    let body = body::decode(&body, P::EXAMPLE_BODY)?;
    let wants_stream = P::wants_stream(&body);
    Ok((P::parse(body, compat, headers)?, wants_stream))
}

async fn whole<P: Protocol>(mut draft: Draft, mut events: Receiver<Event>) -> Result<Response> {
    while !draft.has_ended() {
        draft.apply(&Event::or_lost(events.recv().await));
    }
    match draft.failure() {
        Some(failure) => Err(failure.clone()),
        None => Ok(Json(P::reply_body(&draft)).into_response()),
    }
}
