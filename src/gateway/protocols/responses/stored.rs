//! Fetching and deleting a stored response.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::object;
use super::request::FIELDS;
use crate::gateway::protocols::draft::Draft;
use crate::relay::Relay;
use crate::types::failure::Result;

pub async fn retrieve(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Response> {
    let draft = Draft::from(relay.conversations.stored(&id, &FIELDS).await?);
    Ok(Json(object::Response::of(&draft)).into_response())
}

pub async fn delete(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<Value>> {
    relay.conversations.stored_run(&id, &FIELDS).await?;
    relay.runs.delete(&id).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})))
}
