//! How large a request's body may be, and how it may be compressed.

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::header;
use axum::middleware::{self, Next};
use axum::response::Response;
use futures_util::TryStreamExt;
use tower_http::decompression::RequestDecompressionLayer;

use super::error;
use crate::types::failure::{Code, Failure, Result};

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

/// A body that is copied as it arrives. `Bytes` copies it at the end, in one go that stalls every stream.
pub struct WholeBody(pub Vec<u8>);

impl<S: Sync> FromRequest<S> for WholeBody {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let mut whole = Vec::with_capacity(stated_length(&request).unwrap_or(0).min(MAX_BODY_BYTES));
        let mut chunks = request.into_body().into_data_stream();
        let unreadable = |error| Code::InvalidRequest.because(format!("The body cannot be read: {error}"));
        while let Some(chunk) = chunks.try_next().await.map_err(unreadable)? {
            if whole.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(error::too_large());
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(Self(whole))
    }
}

/// Spares a client the upload, when it says how much is coming.
async fn refuse_large_body(request: Request, next: Next) -> Result<Response> {
    if stated_length(&request).is_some_and(|length| length > MAX_BODY_BYTES) {
        return Err(error::too_large());
    }
    Ok(next.run(request).await)
}

fn stated_length(request: &Request) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
