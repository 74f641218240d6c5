//! Usage over time, read from sums that the database keeps up by itself.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Store;
use crate::types::failure::{Failure, Result};
use crate::util::clock::Millis;

const BUCKET: Millis = 15 * 60 * 1000;
const LATENCY_SAMPLE: i64 = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub runs: i64,
    pub failed_runs: i64,
    /// Includes the cached ones.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    /// Some of the tokens are our estimate.
    pub estimated: bool,
    /// `None` where Cursor reported no cost.
    pub cost_cents: Option<f64>,
    pub charged_cents: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Latency {
    pub median_ms: i64,
    pub p95_ms: i64,
}

#[derive(Debug)]
pub struct UsageReport {
    pub total: Totals,
    /// Every day of the range, also the idle ones.
    pub days: BTreeMap<Date, Totals>,
    /// The busiest first.
    pub models: Vec<(String, Totals)>,
    /// Over the latest runs of the range.
    pub first_token: Option<Latency>,
}

impl Totals {
    pub fn tokens(&self) -> i64 {
        self.input_tokens + self.output_tokens
    }

    fn add(&mut self, other: &Self) {
        let sum = |ours: Option<f64>, theirs: Option<f64>| ours.into_iter().chain(theirs).reduce(|a, b| a + b);
        self.runs += other.runs;
        self.failed_runs += other.failed_runs;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.estimated |= other.estimated;
        self.cost_cents = sum(self.cost_cents, other.cost_cents);
        self.charged_cents = sum(self.charged_cents, other.charged_cents);
    }
}

impl Store {
    /// The last `day_count` calendar days in `zone`. Fake runs and real ones are never added together.
    pub async fn usage(&self, day_count: u16, zone: &TimeZone, is_fake: bool) -> Result<UsageReport> {
        let days = calendar(day_count, zone).map_err(|error| Failure::invalid("days", error))?;
        let buckets: Vec<_> = days.iter().map(|(_, start, end)| [start / BUCKET, end / BUCKET]).collect();
        // A subquery for each cell, since grouping would first sort every bucket.
        let sql = "
            WITH days AS MATERIALIZED (SELECT key AS day, value ->> 0 AS start, value ->> 1 AS end FROM json_each(?))
            SELECT day, model, (
                SELECT json_array(
                    sum(runs), sum(failed_runs), sum(input_tokens), sum(cached_tokens), sum(output_tokens),
                    json(iif(sum(estimated_runs), 'true', 'false')),
                    iif(sum(costed_runs), sum(cost_cents), NULL), iif(sum(costed_runs), sum(charged_cents), NULL))
                FROM totals WHERE is_fake = ? AND model = used.model AND bucket >= start AND bucket < end
                HAVING count(*) > 0
            ) FROM used_models used CROSS JOIN days";
        let cells: Vec<(u16, String, Option<Json<Totals>>)> =
            sqlx::query_as(sql).bind(Json(buckets)).bind(is_fake).fetch_all(&self.readers).await?;

        let mut total = Totals::default();
        let mut by_day = vec![Totals::default(); days.len()];
        let mut by_model = BTreeMap::<String, Totals>::new();
        for (day, model, cell) in cells {
            let Some(Json(cell)) = cell else { continue };
            for sum in
                [&mut total, by_model.entry(model).or_default()].into_iter().chain(by_day.get_mut(usize::from(day)))
            {
                sum.add(&cell);
            }
        }
        let mut models = Vec::from_iter(by_model);
        models.sort_by_key(|(_, totals)| -totals.tokens());
        let first_token = self.first_token(days.first().map_or(0, |(_, start, _)| *start), is_fake).await?;
        Ok(UsageReport { total, days: days.iter().map(|(date, ..)| *date).zip(by_day).collect(), models, first_token })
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

/// Each day with its start and end. Days are not all equally long.
fn calendar(day_count: u16, zone: &TimeZone) -> Result<Vec<(Date, Millis, Millis)>, jiff::Error> {
    let today = Timestamp::now().to_zoned_datetime(zone.clone()).date();
    let start = |date: Date| date.to_zoned_datetime(zone.clone()).map(|midnight| midnight.timestamp().as_millisecond());
    let day = |days_ago: u16| {
        let date = today.checked_sub(i64::from(days_ago).days())?;
        Ok((date, start(date)?, start(date.tomorrow()?)?))
    };
    (0..day_count).rev().map(day).collect()
}
