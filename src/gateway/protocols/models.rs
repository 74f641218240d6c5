//! `GET /v1/models`, which all protocols share. Anthropic's clients show themselves by a header.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

use super::{messages, responses, serve};
use crate::gateway::state::Gateway;
use crate::relay::Relay;
use crate::types::failure::{Code, Result};

pub fn routes() -> Router<Gateway> {
    Router::new().route("/models", get(list)).route("/models/{id}", get(retrieve))
}

pub fn is_from_anthropic_client(headers: &HeaderMap) -> bool {
    headers.contains_key("anthropic-version")
}

async fn list(State(relay): State<Arc<Relay>>, headers: HeaderMap) -> Result<Json<Value>> {
    let compat = serve::compat(&relay, &headers)?;
    let catalogue = relay.cursor.catalogue().await?;
    let default = relay.store.preferences().await?.gateway_model;
    Ok(Json(if is_from_anthropic_client(&headers) {
        messages::models::list(&catalogue, &default)
    } else {
        responses::models::list(&catalogue, &default, compat)
    }))
}

async fn retrieve(State(relay): State<Arc<Relay>>, headers: HeaderMap, Path(id): Path<String>) -> Result<Json<Value>> {
    let catalogue = relay.cursor.catalogue().await?;
    let entry = catalogue.find(&id).map_err(|unknown| Code::NotFound.because(unknown.message))?;
    Ok(Json(if is_from_anthropic_client(&headers) {
        messages::models::model(entry, &relay.store.preferences().await?.gateway_model)
    } else {
        responses::models::openai_model(entry)
    }))
}
