//! The door for OpenAI's Responses protocol: `/v1/responses` and `/v1/models`.

mod events;
mod input;
mod models;
mod object;
mod replay;
mod request;
mod stream;
mod tools;

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;

pub use replay::replay;

use crate::config::Compat;
use crate::conversation::Reply;
use crate::event::Event;
use crate::failure::{Failure, Result};
use crate::http::Gateway;
use crate::relay::Relay;
use object::Draft;

pub fn routes() -> Router<Gateway> {
    Router::new()
        .route("/responses", post(create))
        .route("/responses/{id}", get(retrieve).delete(delete))
        .route("/models", get(models::list))
        .route("/models/{id}", get(models::retrieve))
}

pub async fn create(State(relay): State<Arc<Relay>>, headers: HeaderMap, body: Bytes) -> Result<Response> {
    let begun = begin(&relay, &headers, body).await;
    let (draft, reply, wants_stream) =
        begun.inspect_err(|failure| tracing::info!("refused a request: {}", failure.code))?;

    let mut response =
        if wants_stream { stream::respond(draft, reply.events).await } else { fold(draft, reply.events).await }
            .into_response();
    let ignored = Some(reply.run.details.ignored.join(", ")).filter(|ignored| !ignored.is_empty());
    for (name, value) in [("x-request-id", Some(reply.run.id)), ("x-relay-ignored", ignored)] {
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}

async fn begin(relay: &Relay, headers: &HeaderMap, body: Bytes) -> Result<(Draft, Reply, bool)> {
    let (request, wants_stream) = request::parse(&body, compat(relay, headers)?, headers)?;
    drop(body);
    let echo = request.description.clone();
    let reply = relay.conversations.reply(request).await?;
    Ok((Draft::new(&reply.run, echo), reply, wants_stream))
}

async fn fold(mut draft: Draft, mut events: Receiver<Event>) -> Result<Response> {
    while !draft.has_ended() {
        draft.apply(&Event::or_lost(events.recv().await));
    }
    match draft.failure() {
        Some(failure) => Err(failure.clone()),
        None => Ok(Json(draft.object()).into_response()),
    }
}

async fn retrieve(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Response> {
    Ok(Json(Draft::from(relay.conversations.stored(&id).await?).object()).into_response())
}

async fn delete(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<Value>> {
    relay.conversations.stored_run(&id).await?;
    relay.runs.delete(&id).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})))
}

fn compat(relay: &Relay, headers: &HeaderMap) -> Result<Compat> {
    let Some(value) = headers.get(Compat::HEADER).filter(|value| !value.is_empty()) else {
        return Ok(relay.settings.compat);
    };
    let mode = value.to_str().ok().and_then(|value| value.trim().parse().ok());
    mode.ok_or_else(|| Failure::invalid(Compat::HEADER, format!("the header must be {}.", Compat::CHOICES)))
}
