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

pub async fn require_bearer(State(relay): State<Arc<Relay>>, request: Request, next: Next) -> Result<Response> {
    if !secrets::is_bearer_of(request.headers(), &relay.settings.relay_key) {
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
