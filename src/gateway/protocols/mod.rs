//! The protocols that clients speak. Each is one folder that implements [`Protocol`].
//!
//! The files beside those folders are what all protocols share.

mod body;
mod caller;
mod chat;
mod draft;
mod history;
mod ignored;
mod image;
mod messages;
mod models;
mod options;
mod protocol;
mod refusals;
mod replay;
mod responses;
mod retries;
mod serve;
mod sse;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::middleware::{self, map_response};
use axum::response::Response;
use axum::routing::MethodRouter;
use serde_json::Value;

pub use replay::headers as replay_headers;

use super::state::Gateway;
use super::{auth, error, limits};
use crate::model::Model;
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;
use crate::types::origin::ProtocolName;
use chat::Chat;
use messages::Messages;
use protocol::Protocol;
use responses::Responses;

/// Returns the routes under `/v1`.
pub fn routes(gateway: &Gateway) -> Router<Gateway> {
    let shared =
        guarded(models::routes().fallback(unknown_route), None, gateway).layer(map_response(in_form_of_client));
    shared
        .merge(routes_of::<Responses>(gateway))
        .merge(routes_of::<Chat>(gateway))
        .merge(routes_of::<Messages>(gateway))
}

pub async fn unknown_route() -> Failure {
    Code::NotFound.because(
        "There is no such route. This gateway serves /v1/responses, /v1/chat/completions, /v1/messages and /v1/models. \
         An OpenAI client's base URL ends in /v1, and an Anthropic client's does not.",
    )
}

/// Returns the handler that the Playground posts to.
pub fn playground() -> MethodRouter<Gateway> {
    serve::create::<Responses>()
}

/// Returns the instructions of a recorded request. In Chat Completions they are among the messages.
pub fn instructions(description: &[Arc<Value>]) -> Option<String> {
    match replay::protocol(description) {
        Some(ProtocolName::Chat) => None,
        Some(ProtocolName::Messages) => messages::instructions(description),
        Some(ProtocolName::Responses) | None => responses::instructions(description),
    }
}

/// Returns the path and the body that would repeat a recorded request.
pub fn replay(model: &Model, description: &[Arc<Value>], history: &[Item]) -> (&'static str, Value) {
    match replay::protocol(description) {
        Some(ProtocolName::Chat) => replay::replay::<Chat>(model, description, history),
        Some(ProtocolName::Messages) => replay::replay::<Messages>(model, description, history),
        Some(ProtocolName::Responses) => replay::replay::<Responses>(model, description, history),
        None => responses::replay_from_echo(model, description, history),
    }
}

/// Any failure on a protocol's routes gets that protocol's form.
fn routes_of<P: Protocol>(gateway: &Gateway) -> Router<Gateway> {
    guarded(P::routes(), Some(P::NAME), gateway)
        .layer(map_response(async |response| error::render(response, P::error_body)))
}

async fn in_form_of_client(headers: HeaderMap, response: Response) -> Response {
    let is_anthropic = models::is_from_anthropic_client(&headers);
    error::render(response, if is_anthropic { Messages::error_body } else { Responses::error_body })
}

/// Puts routes behind the key and the limits, and records what is turned away.
fn guarded(routes: Router<Gateway>, protocol: Option<ProtocolName>, gateway: &Gateway) -> Router<Gateway> {
    limits::apply(routes.layer(middleware::from_fn_with_state(gateway.clone(), auth::require_key)))
        .layer(middleware::from_fn_with_state((gateway.relay.clone(), protocol), refusals::record))
}
