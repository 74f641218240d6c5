//! The JSON routes under `/api`: status, usage and the history.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};

use crate::gateway::query::{ConversationQuery, RunQuery, UsageQuery};
use crate::gateway::state::Gateway;
use crate::relay::Relay;
use crate::runs::CANCEL_TIMEOUT;
use crate::store::{Conversation, EventFilter, RecordedRun, Status, Totals};
use crate::types::failure::Result;

/// Status must answer also when Cursor does not.
const CURSOR_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_USAGE_DAYS: u16 = 30;

pub fn routes() -> Router<Gateway> {
    Router::new()
        .route("/status", get(status))
        .route("/usage", get(usage))
        .route("/conversations", get(conversations))
        .route("/conversations/{id}", get(conversation))
        .route("/refusals", get(refusals))
        .route("/runs", get(runs))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/cancel", post(cancel))
}

async fn status(State(relay): State<Arc<Relay>>) -> Result<Json<Value>> {
    let health = relay.health(CURSOR_TIMEOUT).await?;
    let unfinished = relay.store.unfinished_runs().await?;
    let count = |status| unfinished.iter().filter(|run| run.status == status).count();
    let problems = [health.backend.as_ref().err(), health.account.as_ref().err(), health.default_model.as_ref().err()];
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "backend": health.backend.as_ref().ok(),
        "compat": relay.settings.compat,
        "account": health.account.as_ref().ok().map(|identity| json!({
            "key_name": identity.api_key_name,
            "email": identity.user_email,
        })),
        "default_model": health.default_model.as_ref().ok().map(ToString::to_string),
        "problem": problems.into_iter().flatten().next(),
        "runs": {"queued": count(Status::Queued), "running": count(Status::Running), "waiting": count(Status::Waiting)},
    })))
}

async fn usage(State(relay): State<Arc<Relay>>, Query(query): Query<UsageQuery>) -> Result<Json<Value>> {
    let days = query.days()?.unwrap_or(DEFAULT_USAGE_DAYS);
    let report = relay.store.usage(days, &query.zone()?, !relay.settings.backend.reaches_cursor()).await?;
    Ok(Json(json!({
        "total": report.total,
        "days": labelled("date", report.days.iter().map(|(date, totals)| (date.to_string(), totals.clone()))),
        "models": labelled("model", report.models),
        "clients": labelled("client", report.clients),
        "projects": labelled("project", report.projects),
        "first_token": report.first_token,
        "budget": relay.runs.budget().await?,
    })))
}

fn labelled(key: &str, rows: impl IntoIterator<Item = (impl Serialize, Totals)>) -> Value {
    let row = |(label, totals)| {
        let mut row = json!(totals);
        row[key] = json!(label);
        row
    };
    rows.into_iter().map(row).collect()
}

async fn conversations(State(relay): State<Arc<Relay>>, Query(query): Query<ConversationQuery>) -> Result<Json<Value>> {
    let page = relay.store.conversations(&query.filter()?, query.limit()?).await?;
    Ok(Json(json!({"data": page.conversations, "next": page.next.map(|seq| seq.to_string())})))
}

async fn conversation(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<Conversation>> {
    Ok(Json(relay.store.conversation(&id).await?))
}

async fn refusals(State(relay): State<Arc<Relay>>) -> Result<Json<Value>> {
    Ok(Json(json!({"data": relay.store.refusals(0).await?})))
}

async fn runs(State(relay): State<Arc<Relay>>, Query(query): Query<RunQuery>) -> Result<Json<Value>> {
    let page = relay.store.runs(&query.filter()?, query.limit()?).await?;
    Ok(Json(json!({"data": page.runs, "next": page.next.map(|seq| seq.to_string())})))
}

async fn run(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<Value>> {
    let mut run = json!(relay.store.existing_run(&id).await?);
    run["events"] = json!(relay.store.events(&EventFilter { run_id: Some(&id), level: None }, u16::MAX).await?);
    Ok(Json(run))
}

async fn cancel(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<RecordedRun>> {
    Ok(Json(relay.runs.cancel(&id, CANCEL_TIMEOUT).await?))
}
