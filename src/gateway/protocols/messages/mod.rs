//! Anthropic's Messages protocol: `/v1/messages` and `/v1/messages/count_tokens`.

mod events;
mod input;
mod message;
pub mod models;
mod replay;
mod request;

use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::draft::Draft;
use super::protocol::Protocol;
use super::replay::sent_field;
use super::{body, serve};
use crate::conversation::{FieldNames, Request};
use crate::gateway::limits::WholeBody;
use crate::gateway::state::Gateway;
use crate::types::failure::{Failure, Result};
use crate::types::item::Item;
use crate::types::origin::ProtocolName;
use crate::util::threads;

pub struct Messages;

impl Protocol for Messages {
    const NAME: ProtocolName = ProtocolName::Messages;
    const PATH: &'static str = "/messages";
    const EXAMPLE_BODY: &'static str = r#"{"messages": [{"role": "user", "content": "Hello"}]}"#;
    const FIELDS: &'static FieldNames = &request::FIELDS;

    type Body = request::Body;
    type Encoder = events::EventEncoder;

    fn routes() -> Router<Gateway> {
        Router::new().route(Self::PATH, serve::create::<Self>()).route("/messages/count_tokens", post(count_tokens))
    }

    fn encoder(body: &Self::Body) -> Option<Self::Encoder> {
        (body.stream == Some(true)).then(|| events::EventEncoder::new(body.wants_thinking()))
    }

    fn parse(body: Self::Body) -> Result<Request> {
        let request = request::parse(body)?;
        request::refuse_prefill(&request)?;
        Ok(request)
    }

    fn reply_body(draft: &Draft) -> impl Serialize {
        message::Message::of(draft)
    }

    fn error_body(failure: &Failure) -> Value {
        json!(message::Error::from(failure))
    }

    fn encode_history(history: &[Item]) -> Value {
        replay::messages(history)
    }
}

pub fn instructions(description: &[Arc<Value>]) -> Option<String> {
    input::instructions(Deserialize::deserialize(sent_field(description, "system")?).ok()?)
}

/// This asks Cursor nothing. Claude Code calls it some twenty times for one `/context`.
async fn count_tokens(WholeBody(body): WholeBody) -> Result<Json<Value>> {
    threads::run_beside_if_large(body.len(), move || {
        let request = request::parse(body::decode(&body, Messages::EXAMPLE_BODY)?)?;
        Ok(Json(json!({"input_tokens": request.estimated_tokens(), "estimated": true})))
    })
    .await
}
