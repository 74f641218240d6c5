//! Serving a request in any protocol: parse it, hand it to the core, and send the reply whole or as a stream.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json};
use tokio::sync::mpsc::Receiver;

use super::draft::Draft;
use super::protocol::Protocol;
use super::refusals::Refused;
use super::{body, caller, options, replay, retries, stream};
use crate::config::Compat;
use crate::conversation::{Reply, Request, Storage};
use crate::gateway::limits::WholeBody;
use crate::gateway::state::Gateway;
use crate::relay::Relay;
use crate::types::event::Event;
use crate::types::failure::{Failure, Result};
use crate::util::threads;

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

async fn handle<P: Protocol>(
    State(relay): State<Arc<Relay>>,
    headers: HeaderMap,
    WholeBody(body): WholeBody,
) -> Result<Response> {
    let (request, encoder) = parse::<P>(&relay, &headers, body).await?;
    let (origin, description) = (request.caller.origin.clone(), request.description.clone());
    let model = request.model.spec.as_ref().map(|spec| spec.id.clone());
    let Reply { run, events } = match relay.conversations.reply(request).await {
        Ok(reply) => reply,
        Err(failure) => {
            let worded = retries::worded_for(origin.client.as_deref(), &failure);
            return Ok((Extension(Refused { origin, model, failure }), worded).into_response());
        }
    };

    let draft = Draft::new(&run, description);
    let reply = match encoder {
        Some(encoder) => stream::respond(encoder, draft, events).await,
        None => whole::<P>(draft, events).await,
    };
    let mut response = reply.into_response();
    let ignored = Some(run.details.ignored.join(", ")).filter(|ignored| !ignored.is_empty());
    // Anthropic's clients read the id from the second of these.
    let ours = [("x-request-id", Some(run.id.clone())), ("request-id", Some(run.id)), ("x-relay-ignored", ignored)];
    for (name, value) in ours {
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}

/// Returns the request, and an encoder if the client wants a stream. The raw body is freed here, as it can be large.
async fn parse<P: Protocol>(
    relay: &Relay,
    headers: &HeaderMap,
    raw_body: Vec<u8>,
) -> Result<(Request, Option<P::Encoder>)> {
    let compat = compat(relay, headers)?;
    let mut caller = caller::from_headers(headers);
    caller.origin.protocol = Some(P::NAME);
    let keeps_all_text = relay.store.preferences().await?.keep_all_text;
    threads::run_beside_if_large(raw_body.len(), move || {
        let body = body::decode(&raw_body, P::EXAMPLE_BODY)?;
        let (encoder, request) = (P::encoder(&body), P::parse(body)?);
        options::check_tool_count(&request.tools, P::FIELDS.tools)?;
        caller::refine(&mut caller.origin, &request);
        let mut request = Request { caller, compat, ..request };
        if keeps_all_text {
            request.storage = request.storage.max(Storage::Text);
        }
        if request.storage != Storage::NoText {
            replay::record::<P>(body::without_byte_order_mark(&raw_body), &mut request);
        }
        Ok((request, encoder))
    })
    .await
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
