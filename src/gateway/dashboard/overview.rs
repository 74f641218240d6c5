//! Overview: what the day cost, whether things work, and what is running.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;
use jiff::Timestamp;

use super::chart::Chart;
use super::format::{Cents, Count, Params, folder_name};
use super::page::{Page, render};
use super::refusals;
use crate::gateway::query::{RunQuery, UNKNOWN, UsageQuery, encode};
use crate::relay::{Health, Relay};
use crate::runs::Budget;
use crate::store::{RecordedRun, Refusal, RunFilter, Status, Totals, UsageReport, start_of_last_days};
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};

const RANGES: [(u16, &str); 4] = [(1, "Today"), (7, "7 days"), (30, "30 days"), (90, "90 days")];
const MAX_LIVE_RUNS: u16 = 20;
const MAX_SHARES: usize = 20;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    page: Page,
    health: Health,
    runs: Vec<RecordedRun>,
    refusals: Vec<Refusal>,
    days: u16,
    chart: Chart,
    usage: UsageReport,
    budget: Option<Budget>,
    failed: FailedRuns,
}

/// The totals outlive deleted runs, so the link counts the runs that it leads to.
struct FailedRuns {
    address: String,
    listed: i64,
    deleted: i64,
}

/// One project's, client's or model's part of the usage.
struct Share<'a> {
    name: &'a str,
    /// This is the whole path of a project.
    detail: Option<&'a str>,
    address: String,
    totals: &'a Totals,
}

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Query(query): Query<UsageQuery>,
) -> Result<Html<String>> {
    let days = query.days()?.unwrap_or(1);
    let live = RunFilter { statuses: Status::LIVE.into(), ..RunFilter::default() };
    let failed_query = RunQuery {
        status: "unsuccessful".to_owned(),
        since: Timestamp::from_millisecond(start_of_last_days(days, &page.zone)?).unwrap_or_default().to_string(),
        fake: page.is_fake.to_string(),
        ..RunQuery::default()
    };
    let failed_filter = failed_query.filter()?;
    let (health, live, usage, listed, refusals, budget) = tokio::try_join!(
        relay.health(Duration::ZERO),
        relay.store.runs(&live, MAX_LIVE_RUNS),
        relay.store.usage(days, &page.zone, page.is_fake),
        relay.store.count_runs(&failed_filter),
        refusals::recent(&relay),
        relay.runs.budget(),
    )?;
    let chart = match days {
        1 => Chart::of_hours(relay.store.usage_by_hour(&page.zone, page.is_fake).await?, &page.zone),
        _ => Chart::of_days(&usage.days),
    };
    let address = format!("/runs?{}", failed_query.to_query_string());
    let failed = FailedRuns { address, listed, deleted: usage.total.failed_runs - listed };
    render(&Overview { page, health, runs: live.runs, refusals, days, chart, usage, budget, failed })
}

impl Overview {
    fn error_rate(&self) -> String {
        match self.usage.total.runs {
            0 => "–".to_owned(),
            runs => format!("{:.1}%", 100.0 * self.usage.total.failed_runs as f64 / runs as f64),
        }
    }

    fn breakdowns(&self) -> [(&'static str, Vec<Share<'_>>); 3] {
        let link = |page: &str, key, name| format!("{page}?{}", encode([(key, name)]));
        let projects = self.usage.projects.iter().map(|(path, totals)| Share {
            name: path.as_deref().map_or("No project", folder_name),
            detail: path.as_deref(),
            address: link("/conversations", "project", path.as_deref().unwrap_or(UNKNOWN)),
            totals,
        });
        let clients = self.usage.clients.iter().map(|(name, totals)| Share {
            name: name.as_deref().unwrap_or("Unknown client"),
            detail: None,
            address: link("/conversations", "client", name.as_deref().unwrap_or(UNKNOWN)),
            totals,
        });
        let models = self.usage.models.iter().map(|(name, totals)| Share {
            name,
            detail: None,
            address: link("/runs", "model", name.as_str()),
            totals,
        });
        [("Project", projects.collect()), ("Client", clients.collect()), ("Model", models.collect())]
    }
}
