//! How large a request's body may be, and how it may be compressed.

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header;
use axum::middleware::{self, Next};
use axum::response::Response;
use tower_http::decompression::RequestDecompressionLayer;

use super::error;
use crate::types::failure::Result;

/// The limit holds after decompression.
const MAX_BODY_BYTES: usize = 64 * 1024 * 1024;

/// What these layers or the routes' extractors refuse comes out as a `Failure`.
pub fn apply<S: Clone + Send + Sync + 'static>(routes: Router<S>) -> Router<S> {
    routes
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(refuse_large_body))
        .layer(RequestDecompressionLayer::new())
        .layer(middleware::map_response(error::from_rejection))
}

/// Spares a client the upload, when it says how much is coming.
async fn refuse_large_body(request: Request, next: Next) -> Result<Response> {
    let length =
        request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if length.is_some_and(|length| length > MAX_BODY_BYTES) {
        return Err(error::too_large());
    }
    Ok(next.run(request).await)
}
