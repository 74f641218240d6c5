//! The dashboard: pages rendered on the server, kept live by a little script.

mod agents;
mod assets;
mod chart;
mod format;
mod logs;
mod markdown;
mod models;
mod overview;
mod page;
mod playground;
mod run;
mod runs;
mod settings;
mod setup;
mod sign_in;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};

use crate::gateway::protocols;
use crate::gateway::state::Gateway;
use crate::types::failure::Code;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(gateway: Gateway) -> Router<Gateway> {
    Router::new()
        .route("/", get(overview::show))
        .route("/models", get(models::show))
        .route("/models/refresh", post(models::refresh))
        .route("/models/default", post(models::save_default))
        .route("/runs", get(runs::show))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route("/runs/{id}/delete", post(run::delete))
        .route("/runs/{id}/apply", post(run::apply))
        .route("/runs/{id}/discard", post(run::discard))
        .route("/runs/{id}/undo", post(run::undo))
        .route("/agents", get(agents::show))
        .route("/playground", get(playground::show))
        .route("/logs", get(logs::show))
        .merge(setup::routes())
        .route("/settings", get(settings::show).post(settings::save))
        .route("/sign-out", post(sign_in::sign_out))
        .fallback(async || Code::NotFound.because("There is no such page."))
        .layer(from_fn_with_state(gateway, page::frame))
        .route("/sign-in", get(sign_in::show).post(sign_in::submit))
        .route("/static/{file}", get(assets::serve))
        .layer(map_response(restrict))
}

/// What the Playground's script calls, under `/api`.
pub fn api_routes() -> Router<Gateway> {
    Router::new()
        .route("/playground/responses", protocols::playground())
        .route("/playground/markdown", post(playground::render))
}

async fn restrict(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    // `no-referrer` would blank the `Origin` of our own forms.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    for policy in ["cross-origin-resource-policy", "cross-origin-opener-policy"] {
        headers.insert(policy, HeaderValue::from_static("same-origin"));
    }
    response
}
