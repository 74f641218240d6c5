//! The protocols that clients speak. Each is one folder that implements [`Protocol`].
//!
//! The files beside those folders are what all protocols share.

mod body;
mod draft;
mod ignored;
mod image;
mod protocol;
mod responses;
mod serve;
mod sse;
mod stream;

use std::sync::Arc;

use axum::routing::MethodRouter;
use axum::{Router, middleware};
use serde_json::Value;

use super::state::Gateway;
use super::{auth, error, limits};
use crate::model::Model;
use crate::types::failure::{Code, Failure};
use crate::types::item::Item;
use protocol::Protocol;
use responses::Responses;

/// Returns the routes under `/v1`.
pub fn routes(gateway: &Gateway) -> Router<Gateway> {
    guarded::<Responses>(Responses::routes().fallback(unknown_route), gateway)
}

pub async fn unknown_route() -> Failure {
    Code::NotFound.because("There is no such route. This gateway serves /v1/responses and /v1/models.")
}

/// Returns the handler that the Playground posts to.
pub fn playground() -> MethodRouter<Gateway> {
    serve::create::<Responses>()
}

/// Returns the instructions of a recorded request.
pub fn instructions(description: &[Arc<Value>]) -> Option<&str> {
    Responses::instructions(description)
}

/// Returns the path and the body that would repeat a recorded request.
pub fn replay(model: &Model, description: &[Arc<Value>], history: &[Item]) -> (&'static str, Value) {
    (Responses::PATH, Responses::replay(model, description, history))
}

/// Puts a protocol's routes behind the key and the limits. Any failure there gets the protocol's own form.
fn guarded<P: Protocol>(routes: Router<Gateway>, gateway: &Gateway) -> Router<Gateway> {
    let routes = routes.layer(middleware::from_fn_with_state(gateway.clone(), auth::require_bearer));
    limits::apply(routes).layer(middleware::map_response(async |response| error::render(response, P::error_body)))
}
