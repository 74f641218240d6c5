//! What a protocol has to provide: a parser for its requests, and encoders for our replies and errors.

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::draft::Draft;
use super::sse::SseWriter;
use crate::config::Compat;
use crate::conversation::Request;
use crate::gateway::state::Gateway;
use crate::model::Model;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;

pub trait Protocol: 'static {
    /// Clients post a request here, under `/v1`.
    const PATH: &'static str;
    /// This is shown to a client whose body is no JSON object.
    const EXAMPLE_BODY: &'static str;

    type Body: DeserializeOwned;
    type Encoder: Encoder;

    /// Returns all of its routes under `/v1`. The one at [`Self::PATH`] is [`create`](super::serve::create).
    fn routes() -> Router<Gateway>;

    fn wants_stream(body: &Self::Body) -> bool;

    fn parse(body: Self::Body, compat: Compat, headers: &HeaderMap) -> Result<Request>;

    /// Encodes a reply that is not streamed.
    fn reply_body(draft: &Draft) -> impl Serialize;

    fn error_body(failure: &Failure) -> Value;

    /// Finds the instructions in what [`Self::parse`] gave as the request's description.
    fn instructions(description: &[Arc<Value>]) -> Option<&str>;

    /// Builds a body that asks the same again, with the whole history in it.
    fn replay(model: &Model, description: &[Arc<Value>], history: &[Item]) -> Value;
}

/// Writes one reply as server-sent events. `index` is an item's place in the draft's output.
///
/// The calls come in the order of the methods here. Items do not overlap, and `end` comes once.
pub trait Encoder: Default + Send + 'static {
    fn start(&mut self, draft: &Draft, out: &mut SseWriter);

    fn start_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter);

    /// Adds to the open item's text. A tool call gets its arguments in one delta.
    fn delta(&mut self, draft: &Draft, index: usize, delta: &str, out: &mut SseWriter);

    /// This is left out for the last item of a reply that has failed, as a client would act on a finished one.
    fn end_item(&mut self, draft: &Draft, index: usize, out: &mut SseWriter);

    fn end(&mut self, draft: &Draft, out: &mut SseWriter);

    /// Writes something that resets the client's idle timer. It can come at any time after `start`.
    fn keep_alive(&mut self, draft: &Draft, out: &mut SseWriter);
}
