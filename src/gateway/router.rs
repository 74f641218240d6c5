//! The gateway's routes, and the guards in front of them.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use super::state::Gateway;
use super::{api, auth, control, dashboard, error, limits, protocols};
use crate::config::BackendChoice;
use crate::types::failure::Code;

pub fn router(gateway: Gateway) -> Router {
    let bearer_or_cookie = middleware::from_fn_with_state(gateway.clone(), auth::require_bearer_or_cookie);

    let api = api::routes().merge(dashboard::api_routes()).fallback(protocols::unknown_route).layer(bearer_or_cookie);
    Router::new()
        .nest("/v1", protocols::routes(&gateway).layer(middleware::from_fn_with_state(gateway.clone(), guard_trial)))
        .nest("/api", limits::apply(api))
        .nest("/control", control::routes(&gateway))
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .merge(dashboard::routes(gateway.clone()))
        .layer(middleware::from_fn(guard_host))
        .layer(middleware::map_response(async |response| error::render(response, error::default_body)))
        .with_state(gateway)
}

/// A client keeps its key while the gateway is replaced, so its key command alone cannot keep a trial free.
async fn guard_trial(State(gateway): State<Gateway>, request: Request, next: Next) -> Response {
    let is_trial = request.headers().contains_key(BackendChoice::FAKE_ONLY_HEADER);
    if is_trial && gateway.relay.settings.backend.reaches_cursor() {
        let message = "This client was started on the backend `fake`, but the gateway now bills your Cursor plan. \
            Nothing ran. Start the client again.";
        return Code::Conflict.because(message).into_response();
    }
    next.run(request).await
}

/// A page on the web can point its own name at 127.0.0.1, but cannot make the browser send ours.
async fn guard_host(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|loopback| name.eq_ignore_ascii_case(loopback)) {
        return Code::Forbidden.because("This gateway answers only as 127.0.0.1 or localhost.").into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
