//! Logs: the latest events of all runs, from every process.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;
use serde::Deserialize;

use super::format::{Count, short_id};
use super::page::{Page, render};
use super::refusals;
use crate::gateway::query::one_of;
use crate::relay::Relay;
use crate::store::{EventFilter, Refusal, RunEvent};
use crate::types::failure::Result;

const SHOWN: u16 = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogQuery {
    run: String,
    level: String,
}

#[derive(Template)]
#[template(path = "logs.html")]
struct Logs {
    page: Page,
    query: LogQuery,
    events: Vec<RunEvent>,
    refusals: Vec<Refusal>,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Query(query): Query<LogQuery>) -> Result<Html<String>> {
    let expanded = relay.store.expand_short_id(&query.run).await?;
    let filter = EventFilter {
        run_id: expanded.as_deref().or(Some(query.run.trim())).filter(|id| !id.is_empty()),
        level: one_of("level", &query.level)?,
    };
    let events = relay.store.events(&filter, SHOWN).await?;
    render(&Logs { page, query, events, refusals: refusals::recent(&relay).await? })
}
