//! The dashboard: pages rendered on the server, kept live by a little script.

mod agents;
mod assets;
mod banner;
mod changes;
mod chart;
mod conversation;
mod conversations;
mod curl;
mod format;
mod logs;
mod markdown;
mod models;
mod overview;
mod page;
mod playground;
mod refusals;
mod run;
mod runs;
mod settings;
mod setup;
mod sign_in;
mod timeline;
mod transcript;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_request, map_response};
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
        .route("/banner", get(page::show_banner))
        .route("/conversations", get(conversations::show))
        .route("/conversations/{id}", get(conversation::show))
        .route("/refusals", get(refusals::show))
        .route("/refusals/clear", post(refusals::clear))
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
        .route("/settings", get(settings::show).post(settings::save_history))
        .route("/settings/budget", post(settings::save_budget))
        .route("/sign-out", post(sign_in::sign_out))
        .fallback(async || Code::NotFound.because("There is no such page."))
        .layer(from_fn_with_state(gateway, page::frame))
        .route("/sign-in", get(sign_in::show).post(sign_in::submit))
        .route("/static/{file}", get(assets::serve))
        .layer(map_response(restrict))
}

/// Returns the routes under `/api` that the pages' scripts and commands call.
pub fn api_routes() -> Router<Gateway> {
    Router::new()
        .route("/playground/responses", protocols::playground().layer(map_request(playground::name_client)))
        .route("/playground/markdown", post(playground::render))
        .route("/runs/{id}/request", get(curl::request_body))
        .route("/settings/question", get(settings::question))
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
