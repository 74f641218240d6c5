//! The guards in front of the routes, which turn away whoever may not ask.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::sign_in::wrong_key;
use super::state::Gateway;
use crate::relay::Relay;
use crate::types::failure::Result;
use crate::util::secrets;

/// Anthropic's clients send the key in a header of their own.
pub async fn require_key(State(relay): State<Arc<Relay>>, request: Request, next: Next) -> Result<Response> {
    let (headers, key) = (request.headers(), &relay.settings.relay_key);
    let api_key = headers.get("x-api-key").and_then(|value| value.to_str().ok());
    if !secrets::is_bearer_of(headers, key) && !api_key.is_some_and(|guess| secrets::matches(key, guess.trim())) {
        return Err(wrong_key());
    }
    Ok(next.run(request).await)
}

pub async fn require_bearer_or_cookie(
    State(gateway): State<Gateway>,
    request: Request,
    next: Next,
) -> Result<Response> {
    gateway.sign_in.authorise(request.method(), request.headers()).await?;
    Ok(next.run(request).await)
}
