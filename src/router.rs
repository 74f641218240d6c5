//! The gateway's routes, and the guards in front of them.

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tower_http::decompression::RequestDecompressionLayer;

use crate::failure::Code;
use crate::http::{Gateway, auth, error};
use crate::{api, dashboard, responses};

/// After decompression.
const LARGEST_BODY: usize = 64 * 1024 * 1024;

pub fn router(gateway: Gateway) -> Router {
    let bearer = middleware::from_fn_with_state(gateway.clone(), auth::require_bearer);
    let bearer_or_cookie = middleware::from_fn_with_state(gateway.clone(), auth::require_bearer_or_cookie);
    let unknown =
        async || Code::NotFound.because("There is no such route. This gateway serves /v1/responses and /v1/models.");
    let v1 = responses::routes().fallback(unknown).layer(bearer);
    let api = api::routes().merge(dashboard::api_routes()).fallback(unknown).layer(bearer_or_cookie);
    let json_routes = Router::new()
        .nest("/v1", v1)
        .nest("/api", api)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn(refuse_large_body))
        .layer(RequestDecompressionLayer::new())
        .layer(middleware::map_response(error::as_json));
    json_routes
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .merge(dashboard::routes(gateway.clone()))
        .layer(middleware::from_fn(guard_host))
        .with_state(gateway)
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

/// Spares a client the upload, when it says how much is coming.
async fn refuse_large_body(request: Request, next: Next) -> Response {
    let length =
        request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if length.is_some_and(|length| length > LARGEST_BODY) {
        return error::too_large().into_response();
    }
    next.run(request).await
}
