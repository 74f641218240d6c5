//! Usage over time, read from sums that the database keeps up by itself.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use sqlx::QueryBuilder;
use sqlx::types::Json;

use super::Store;
use super::calendar::{self, Period};
use crate::types::failure::Result;
use crate::util::clock::Millis;

const BUCKET: Millis = 15 * 60 * 1000;
const LATENCY_SAMPLE: i64 = 1000;

/// This gives the fields of [`Totals`] in their order.
const SELECT_SUMS: &str = "
    SELECT json_array(
        sum(runs), sum(failed_runs), sum(billed_runs), sum(input_tokens), sum(cached_tokens), sum(output_tokens),
        json(iif(sum(estimated_runs), 'true', 'false')), sum(costed_runs),
        iif(sum(costed_runs), sum(cost_cents), NULL), iif(sum(costed_runs), sum(charged_cents), NULL)) ";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    /// These are our runs that have ended.
    pub runs: i64,
    pub failed_runs: i64,
    /// These are the runs at Cursor that used tokens. A tool loop is one.
    pub billed_runs: i64,
    /// This includes the cached ones.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    /// Some of the tokens are our estimate.
    pub estimated: bool,
    /// Cursor reported the cost of so many of the billed runs.
    pub costed_runs: i64,
    /// This is `None` where Cursor reported no cost.
    pub cost_cents: Option<f64>,
    pub charged_cents: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Latency {
    pub median_ms: i64,
    pub p95_ms: i64,
}

/// Each list of names has the busiest first. A client or a project is `None` where it is not known.
#[derive(Debug)]
pub struct UsageReport {
    pub total: Totals,
    /// This has every day of the range, also the idle ones.
    pub days: BTreeMap<Date, Totals>,
    pub models: Vec<(String, Totals)>,
    pub clients: Vec<(Option<String>, Totals)>,
    pub projects: Vec<(Option<String>, Totals)>,
    /// This is taken over the latest runs of the range.
    pub first_token: Option<Latency>,
}

impl Totals {
    pub fn tokens(&self) -> i64 {
        self.input_tokens + self.output_tokens
    }

    /// Whether the cost leaves out runs for which Cursor gave none.
    pub fn is_cost_partial(&self) -> bool {
        self.costed_runs < self.billed_runs
    }

    fn add(&mut self, other: &Self) {
        let sum = |ours: Option<f64>, theirs: Option<f64>| ours.into_iter().chain(theirs).reduce(|a, b| a + b);
        self.runs += other.runs;
        self.failed_runs += other.failed_runs;
        self.billed_runs += other.billed_runs;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.estimated |= other.estimated;
        self.costed_runs += other.costed_runs;
        self.cost_cents = sum(self.cost_cents, other.cost_cents);
        self.charged_cents = sum(self.charged_cents, other.charged_cents);
    }
}

/// This is what one model was used for in the period with this index.
struct Cell {
    period: usize,
    model: String,
    totals: Totals,
}

impl Store {
    /// Covers the last `day_count` calendar days in `zone`. Fake runs and real ones are never added together.
    pub async fn usage(&self, day_count: u16, zone: &TimeZone, is_fake: bool) -> Result<UsageReport> {
        let (dates, periods): (Vec<_>, Vec<_>) = calendar::last_days(day_count, zone)?.into_iter().unzip();
        let since = periods.first().map_or(0, |day| day.start);
        let range = since..periods.last().map_or(0, |day| day.end);
        let (cells, origins, first_token) = tokio::try_join!(
            self.cells(&periods, is_fake),
            self.usage_by_origin(range, is_fake),
            self.first_token(since, is_fake)
        )?;

        let mut total = Totals::default();
        cells.iter().for_each(|cell| total.add(&cell.totals));
        let known = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
        Ok(UsageReport {
            total,
            days: dates.into_iter().zip(by_period(&cells, periods.len())).collect(),
            models: busiest_first(cells.iter().map(|cell| (cell.model.clone(), &cell.totals))),
            clients: busiest_first(origins.iter().map(|(client, _, totals)| (known(client), totals))),
            projects: busiest_first(origins.iter().map(|(_, project, totals)| (known(project), totals))),
            first_token,
        })
    }

    /// Returns each hour of today in `zone`, by its start.
    pub async fn usage_by_hour(&self, zone: &TimeZone, is_fake: bool) -> Result<Vec<(Millis, Totals)>> {
        let hours = calendar::hours_of_today(zone)?;
        let totals = by_period(&self.cells(&hours, is_fake).await?, hours.len());
        Ok(hours.iter().map(|hour| hour.start).zip(totals).collect())
    }

    /// Returns the tokens of the calendar day that `moment` lies in, by this machine's time zone.
    pub async fn tokens_on_day_of(&self, moment: Millis, is_fake: bool) -> Result<i64> {
        let day = calendar::day_of(moment, &TimeZone::system())?;
        Ok(self.cells(&[day], is_fake).await?.iter().map(|cell| cell.totals.tokens()).sum())
    }

    async fn cells(&self, periods: &[Period], is_fake: bool) -> Result<Vec<Cell>> {
        let buckets: Vec<_> = periods.iter().map(|period| [period.start / BUCKET, period.end / BUCKET]).collect();
        // Each cell has a subquery, since grouping would first sort every bucket.
        let mut query = QueryBuilder::new(
            "WITH periods AS MATERIALIZED (SELECT key, value ->> 0 AS start, value ->> 1 AS end FROM json_each(",
        );
        query.push_bind(Json(buckets)).push(")) SELECT key, model, (").push(SELECT_SUMS);
        query.push("FROM totals WHERE is_fake = ").push_bind(is_fake).push(
            " AND model = used.model AND bucket >= start AND bucket < end HAVING count(*) > 0)
             FROM used_models used CROSS JOIN periods",
        );
        let rows: Vec<(u16, String, Option<Json<Totals>>)> = query.build_query_as().fetch_all(&self.readers).await?;
        let cells = rows.into_iter().filter_map(|(period, model, totals)| {
            totals.map(|Json(totals)| Cell { period: period.into(), model, totals })
        });
        Ok(cells.collect())
    }

    async fn usage_by_origin(&self, range: Period, is_fake: bool) -> Result<Vec<(String, String, Totals)>> {
        let mut query = QueryBuilder::new("SELECT client, project, (");
        query.push(SELECT_SUMS).push("FROM origin_totals WHERE is_fake = ").push_bind(is_fake);
        query.push(" AND client = used.client AND project = used.project");
        query.push(" AND bucket >= ").push_bind(range.start / BUCKET);
        query.push(" AND bucket < ").push_bind(range.end / BUCKET);
        query.push(" HAVING count(*) > 0) FROM used_origins used");
        let rows: Vec<(String, String, Option<Json<Totals>>)> = query.build_query_as().fetch_all(&self.readers).await?;
        Ok(rows.into_iter().filter_map(|(client, project, totals)| Some((client, project, totals?.0))).collect())
    }

    async fn first_token(&self, since: Millis, is_fake: bool) -> Result<Option<Latency>> {
        let sql = "
            SELECT json_group_array(first_token_at - created_at) FROM
                (SELECT * FROM runs WHERE created_at >= ? ORDER BY created_at DESC LIMIT ?)
            WHERE first_token_at IS NOT NULL AND (backend = 'fake') = ?";
        let query = sqlx::query_scalar(sql).bind(since).bind(LATENCY_SAMPLE).bind(is_fake);
        let Json::<Vec<i64>>(mut waits) = query.fetch_one(&self.readers).await?;
        waits.sort_unstable();
        let percentile = |percent: usize| waits.get(waits.len() * percent / 100).copied();
        Ok(percentile(50).zip(percentile(95)).map(|(median_ms, p95_ms)| Latency { median_ms, p95_ms }))
    }
}

fn by_period(cells: &[Cell], period_count: usize) -> Vec<Totals> {
    let mut sums = vec![Totals::default(); period_count];
    for cell in cells {
        if let Some(sum) = sums.get_mut(cell.period) {
            sum.add(&cell.totals);
        }
    }
    sums
}

fn busiest_first<'a, Name: Ord>(parts: impl Iterator<Item = (Name, &'a Totals)>) -> Vec<(Name, Totals)> {
    let mut sums = BTreeMap::<Name, Totals>::new();
    for (name, totals) in parts {
        sums.entry(name).or_default().add(totals);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, totals)| -totals.tokens());
    sums
}
