//! OpenAI's Chat Completions protocol: `/v1/chat/completions`.

mod chunks;
mod completion;
mod input;
mod replay;
mod request;

use axum::Router;
use serde::Serialize;
use serde_json::Value;

use super::draft::Draft;
use super::protocol::Protocol;
use super::serve;
use crate::conversation::{FieldNames, Request};
use crate::gateway::error;
use crate::gateway::state::Gateway;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;
use crate::types::origin::ProtocolName;

pub struct Chat;

impl Protocol for Chat {
    const NAME: ProtocolName = ProtocolName::Chat;
    const PATH: &'static str = "/chat/completions";
    const EXAMPLE_BODY: &'static str = r#"{"messages": [{"role": "user", "content": "Hello"}]}"#;
    const FIELDS: &'static FieldNames = &request::FIELDS;

    type Body = request::Body;
    type Encoder = chunks::ChunkEncoder;

    fn routes() -> Router<Gateway> {
        Router::new().route(Self::PATH, serve::create::<Self>())
    }

    fn encoder(body: &Self::Body) -> Option<Self::Encoder> {
        (body.stream == Some(true)).then(|| chunks::ChunkEncoder::new(body.wants_usage()))
    }

    fn parse(body: Self::Body) -> Result<Request> {
        request::parse(body)
    }

    fn reply_body(draft: &Draft) -> impl Serialize {
        completion::Completion::of(draft)
    }

    fn error_body(failure: &Failure) -> Value {
        error::default_body(failure)
    }

    fn encode_history(history: &[Item]) -> Value {
        replay::messages(history)
    }
}
