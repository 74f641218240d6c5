//! Runs: the history, filtered by the address's query.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;
use strum::IntoEnumIterator;

use super::format::Count;
use super::page::{Page, render};
use crate::gateway::query::RunQuery;
use crate::relay::Relay;
use crate::store::{Kind, RecordedRun, Status};
use crate::types::failure::Result;

const SPANS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    page: Page,
    query: RunQuery,
    is_filtered: bool,
    models: Vec<String>,
    rows: Vec<Row>,
    newest: Option<String>,
    older: Option<String>,
}

pub struct Row {
    pub recorded: RecordedRun,
    /// It belongs to the same conversation as the row above.
    pub is_grouped: bool,
    /// There is more to its conversation than this run.
    pub has_conversation: bool,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Query(query): Query<RunQuery>) -> Result<Html<String>> {
    let found = relay.store.runs(&query.filter()?, query.limit()?).await?;
    let link = |after: String| format!("/runs?{}", RunQuery { after, ..query.clone() }.to_query_string());
    render(&Runs {
        page,
        is_filtered: !query.to_query_string().is_empty(),
        models: relay.store.used_models().await?,
        rows: rows(found.runs),
        newest: (!query.after.is_empty()).then(|| link(String::new())),
        older: found.next.map(|seq| link(seq.to_string())),
        query,
    })
}

/// Moves each run up to the newest one of its conversation.
pub fn rows(mut runs: Vec<RecordedRun>) -> Vec<Row> {
    let order: Vec<String> = runs.iter().map(|recorded| recorded.run.conversation.clone()).collect();
    runs.sort_by_cached_key(|recorded| order.iter().position(|name| *name == recorded.run.conversation));
    let mut above = None;
    let row = |recorded: RecordedRun| {
        let name = recorded.run.conversation.clone();
        let has_conversation = name != recorded.run.id;
        Row { is_grouped: above.replace(name.clone()) == Some(name), has_conversation, recorded }
    };
    runs.into_iter().map(row).collect()
}
