//! The routes under `/control`, by which our own commands ask, open and stop a gateway.
//!
//! The two that stop it are called by newer releases too, so they must stay as they are.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use secrecy::SecretString;

use super::state::Gateway;
use crate::relay::Relay;
use crate::setup::Offer;
use crate::setup::gateways::Status;
use crate::types::failure::{Code, Result};
use crate::util::secrets;

const CURSOR_TIMEOUT: Duration = Duration::from_secs(2);

pub fn routes(gateway: &Gateway) -> Router<Gateway> {
    let token = SecretString::from(gateway.registration.record.token.as_str());
    Router::new()
        .route("/status", get(status))
        .route("/sign-in", post(sign_in))
        .route("/stop", post(stop))
        .route("/stop-if-idle", post(stop_if_idle))
        .layer(middleware::from_fn_with_state(token, require_token))
}

async fn require_token(State(token): State<SecretString>, request: Request, next: Next) -> Result<Response> {
    if !secrets::is_bearer_of(request.headers(), &token) {
        return Err(Code::Forbidden.because("These routes are for cursor-relay's own commands."));
    }
    Ok(next.run(request).await)
}

async fn status(State(relay): State<Arc<Relay>>) -> Result<Json<Status>> {
    let offer = Offer::of(&relay).await?;
    let health = relay.health(CURSOR_TIMEOUT).await?;
    Ok(Json(Status {
        backend: health.backend.as_ref().ok().map(ToString::to_string),
        problem: health.backend.err().or(health.account.err()).or(health.default_model.err()),
        is_busy: relay.is_busy().await?,
        offer,
    }))
}

async fn sign_in(State(gateway): State<Gateway>) -> Json<String> {
    Json(gateway.sign_in.issue_one_time_token())
}

async fn stop(State(gateway): State<Gateway>) -> Json<bool> {
    gateway.stop();
    Json(true)
}

async fn stop_if_idle(State(gateway): State<Gateway>) -> Result<Json<bool>> {
    let is_idle = !gateway.relay.is_busy().await?;
    if is_idle {
        gateway.stop();
    }
    Ok(Json(is_idle))
}
