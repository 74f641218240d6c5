//! Overview: whether things work, what is running, and what it cost.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;

use super::chart::Chart;
use super::format::{Cents, Count, Params};
use super::page::{Page, render};
use super::runs::{self, Row};
use crate::gateway::query::UsageQuery;
use crate::relay::{Health, Relay};
use crate::store::{RunFilter, Status, UsageReport};
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};

/// The page refreshes itself, so it need not wait for a slow start.
const HEALTH_TIMEOUT: Duration = Duration::from_millis(300);
const RANGES: [u16; 3] = [7, 30, 90];

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    page: Page,
    health: Health,
    rows: Vec<Row>,
    days: u16,
    chart: Chart,
    usage: UsageReport,
}

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Query(query): Query<UsageQuery>,
) -> Result<Html<String>> {
    let days = query.days()?.unwrap_or(30);
    let live = RunFilter { statuses: Status::LIVE.into(), ..RunFilter::default() };
    let (health, live, usage) = tokio::try_join!(
        relay.health(HEALTH_TIMEOUT),
        relay.store.runs(&live, 20),
        relay.store.usage(days, &page.zone, page.is_fake)
    )?;
    render(&Overview { page, health, rows: runs::rows(live.runs), days, chart: Chart::new(&usage.days), usage })
}

impl Overview {
    fn error_rate(&self) -> String {
        match self.usage.total.runs {
            0 => "–".to_owned(),
            runs => format!("{:.1}%", 100.0 * self.usage.total.failed_runs as f64 / runs as f64),
        }
    }
}
