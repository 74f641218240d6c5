//! OpenAI's Responses protocol: `/v1/responses`.

mod events;
mod input;
pub mod models;
mod object;
mod replay;
mod request;
mod stored;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use serde::Serialize;
use serde_json::Value;

use super::draft::Draft;
use super::protocol::Protocol;
use super::serve;
use crate::conversation::{FieldNames, Request};
use crate::gateway::error;
use crate::gateway::state::Gateway;
use crate::model::Model;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;
use crate::types::origin::ProtocolName;

pub struct Responses;

impl Protocol for Responses {
    const NAME: ProtocolName = ProtocolName::Responses;
    const PATH: &'static str = "/responses";
    const EXAMPLE_BODY: &'static str = r#"{"input": "Hello"}"#;
    const FIELDS: &'static FieldNames = &request::FIELDS;

    type Body = request::Body;
    type Encoder = events::EventEncoder;

    fn routes() -> Router<Gateway> {
        Router::new()
            .route(Self::PATH, serve::create::<Self>())
            .route("/responses/{id}", get(stored::retrieve).delete(stored::delete))
    }

    fn encoder(body: &Self::Body) -> Option<Self::Encoder> {
        (body.stream == Some(true)).then(events::EventEncoder::default)
    }

    fn parse(body: Self::Body) -> Result<Request> {
        request::parse(body)
    }

    fn reply_body(draft: &Draft) -> impl Serialize {
        object::Response::of(draft)
    }

    /// Our own routes have borrowed OpenAI's form.
    fn error_body(failure: &Failure) -> Value {
        error::default_body(failure)
    }

    fn encode_history(history: &[Item]) -> Value {
        history.iter().map(replay::item).collect()
    }
}

pub fn instructions(description: &[Arc<Value>]) -> Option<String> {
    Some(super::replay::echoed_field(description, "instructions")?.as_str()?.to_owned())
}

/// A run that version 0.1 stored has only the fields that its response repeats.
pub fn replay_from_echo(model: &Model, description: &[Arc<Value>], history: &[Item]) -> (&'static str, Value) {
    let (path, mut body) = super::replay::replay::<Responses>(model, description, history);
    replay::add_echoed_fields(&mut body, description);
    (path, body)
}
