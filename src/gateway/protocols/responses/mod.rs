//! OpenAI's Responses protocol: `/v1/responses` and `/v1/models`.

mod events;
mod input;
mod models;
mod object;
mod replay;
mod request;
mod stored;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;
use serde::Serialize;
use serde_json::Value;

use super::draft::Draft;
use super::protocol::Protocol;
use super::serve;
use crate::config::Compat;
use crate::conversation::Request;
use crate::gateway::error;
use crate::gateway::state::Gateway;
use crate::model::Model;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;

pub struct Responses;

impl Protocol for Responses {
    const PATH: &'static str = "/responses";
    const EXAMPLE_BODY: &'static str = r#"{"input": "Hello"}"#;

    type Body = request::Body;
    type Encoder = events::EventEncoder;

    fn routes() -> Router<Gateway> {
        Router::new()
            .route(Self::PATH, serve::create::<Self>())
            .route("/responses/{id}", get(stored::retrieve).delete(stored::delete))
            .route("/models", get(models::list))
            .route("/models/{id}", get(models::retrieve))
    }

    fn wants_stream(body: &Self::Body) -> bool {
        body.stream == Some(true)
    }

    fn parse(body: Self::Body, compat: Compat, headers: &HeaderMap) -> Result<Request> {
        request::parse(body, compat, headers)
    }

    fn reply_body(draft: &Draft) -> impl Serialize {
        object::Response::of(draft)
    }

    /// Our own routes have borrowed OpenAI's form.
    fn error_body(failure: &Failure) -> Value {
        error::default_body(failure)
    }

    fn instructions(description: &[Arc<Value>]) -> Option<&str> {
        replay::field(description, "instructions")?.as_str()
    }

    fn replay(model: &Model, description: &[Arc<Value>], history: &[Item]) -> Value {
        replay::body(model, description, history)
    }
}
