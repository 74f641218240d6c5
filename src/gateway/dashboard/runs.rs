//! Runs: the history step by step, filtered by the address's query.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;
use strum::IntoEnumIterator;

use super::format::{Count, folder_name};
use super::page::{Page, render};
use super::refusals;
use crate::gateway::query::RunQuery;
use crate::relay::Relay;
use crate::store::{Kind, RecordedRun, Refusal, Status};
use crate::types::failure::Result;

const SPANS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    page: Page,
    query: RunQuery,
    is_filtered: bool,
    /// The address gives a start that is none of the usual spans.
    other_start: Option<String>,
    models: Vec<String>,
    runs: Vec<RecordedRun>,
    refusals: Vec<Refusal>,
    newest: Option<String>,
    older: Option<String>,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Query(query): Query<RunQuery>) -> Result<Html<String>> {
    let filter = query.filter()?;
    let found = relay.store.runs(&filter, query.limit()?).await?;
    let link = |after: String| format!("/runs?{}", RunQuery { after, ..query.clone() }.to_query_string());
    let other_start = filter.since.filter(|_| SPANS.iter().all(|(span, _)| *span != query.since));
    render(&Runs {
        is_filtered: !query.to_query_string().is_empty(),
        other_start: other_start.map(|start| format!("Since {}", page.time(&start))),
        models: relay.store.used_models().await?,
        runs: found.runs,
        refusals: refusals::recent(&relay).await?,
        newest: (!query.after.is_empty()).then(|| link(String::new())),
        older: found.next.map(|seq| link(seq.to_string())),
        page,
        query,
    })
}
