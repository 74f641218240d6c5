//! Recording the requests that never became a run, whichever layer turned them away.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;

use super::caller;
use crate::relay::Relay;
use crate::types::failure::{Code, Failure};
use crate::types::origin::{Origin, ProtocolName};

/// A handler adds this to its refusal if it has got as far as reading the request.
#[derive(Clone)]
pub struct Refused {
    pub origin: Origin,
    pub model: Option<String>,
    pub failure: Failure,
}

pub async fn record(
    State((relay, protocol)): State<(Arc<Relay>, Option<ProtocolName>)>,
    request: Request,
    next: Next,
) -> Response {
    let headers = (request.method() == Method::POST).then(|| request.headers().clone());
    let mut response = next.run(request).await;
    let failure = response.extensions().get::<Failure>().filter(|_| !response.headers().contains_key("x-request-id"));
    let (Some(headers), Some(failure)) = (headers, failure.cloned()) else { return response };
    let Refused { origin, model, failure } = response.extensions_mut().remove().unwrap_or_else(|| {
        // Without the key, a caller must not be able to fill the list with rows of its own making.
        let is_known = failure.code != Code::InvalidApiKey;
        let client = caller::from_headers(&headers).origin.client.filter(|_| is_known);
        Refused { origin: Origin { protocol, client, project: None }, model: None, failure }
    });
    relay.runs.record_refusal(origin, model.as_deref(), &failure).await;
    response
}
