//! What a protocol has to provide: a parser for its requests, and encoders for our replies and errors.

use axum::Router;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::draft::Draft;
use super::sse::SseWriter;
use crate::conversation::{FieldNames, Request};
use crate::gateway::state::Gateway;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;
use crate::types::origin::ProtocolName;

pub trait Protocol: 'static {
    const NAME: ProtocolName;
    /// Clients post a request here, under `/v1`.
    const PATH: &'static str;
    /// This is shown to a client whose body is no JSON object.
    const EXAMPLE_BODY: &'static str;
    const FIELDS: &'static FieldNames;

    type Body: DeserializeOwned;
    type Encoder: Encoder;

    /// Returns all of its routes under `/v1`. The one at [`Self::PATH`] is [`create`](super::serve::create).
    fn routes() -> Router<Gateway>;

    /// Returns `None` unless the client wants a stream.
    fn encoder(body: &Self::Body) -> Option<Self::Encoder>;

    /// The request's `caller` and `compat` come from the headers, and are filled in afterwards.
    fn parse(body: Self::Body) -> Result<Request>;

    /// Encodes a reply that is not streamed.
    fn reply_body(draft: &Draft) -> impl Serialize;

    fn error_body(failure: &Failure) -> Value;

    /// Writes items as a client would send them.
    fn encode_history(history: &[Item]) -> Value;
}

/// Writes one reply as server-sent events. `index` is an item's place in the draft's output.
///
/// The calls come in the order of the methods here. Items do not overlap, and `end` comes once.
pub trait Encoder: Send + 'static {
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
