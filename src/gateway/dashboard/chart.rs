//! The geometry of the chart of tokens, in percent so that it fits any width.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::format::Count;
use crate::store::Totals;
use crate::util::clock::Millis;

pub struct Chart {
    /// Each bar stands for one of these.
    pub unit: &'static str,
    /// This is the value at the top.
    pub ceiling: i64,
    pub bars: Vec<Bar>,
    /// These name the first, the middle and the last bar.
    pub labels: Vec<String>,
}

pub struct Bar {
    pub left: f64,
    pub width: f64,
    pub tooltip: String,
    pub label: String,
    pub totals: Totals,
    pub segments: Vec<Segment>,
}

pub struct Segment {
    pub series: &'static str,
    pub top: f64,
    pub height: f64,
}

impl Chart {
    pub fn of_days(days: &BTreeMap<Date, Totals>) -> Self {
        let labelled = days.iter().map(|(date, totals)| (date.strftime("%-d %b").to_string(), totals.clone()));
        Self::new("day", labelled.collect())
    }

    pub fn of_hours(hours: Vec<(Millis, Totals)>, zone: &TimeZone) -> Self {
        let label = |start| zone.to_datetime(Timestamp::from_millisecond(start).unwrap_or_default()).strftime("%H:%M");
        Self::new("hour", hours.into_iter().map(|(start, totals)| (label(start).to_string(), totals)).collect())
    }

    fn new(unit: &'static str, periods: Vec<(String, Totals)>) -> Self {
        let ceiling = round_up(periods.iter().map(|(_, totals)| totals.tokens()).max().unwrap_or(0));
        let step = 100.0 / periods.len() as f64;
        let places = [0, periods.len() / 2, periods.len().saturating_sub(1)];
        let labels = places.into_iter().filter_map(|place| Some(periods.get(place)?.0.clone())).collect();
        let bar = |(index, (label, totals)): (usize, (String, Totals))| {
            let series = [
                ("cached", totals.cached_tokens),
                ("input", totals.input_tokens - totals.cached_tokens),
                ("output", totals.output_tokens),
            ];
            let mut top = 100.0;
            let segments = series.into_iter().filter(|(_, tokens)| *tokens > 0).map(|(series, tokens)| {
                let height = 100.0 * tokens as f64 / ceiling as f64;
                top -= height;
                Segment { series, top, height }
            });
            let figures = series.map(|(series, tokens)| format!("{} {series}", tokens.exact())).join(", ");
            Bar {
                left: step * (index as f64 + 0.15),
                width: step * 0.7,
                tooltip: format!("{label}: {figures}{}", if totals.estimated { " (partly estimated)" } else { "" }),
                segments: segments.collect(),
                label,
                totals,
            }
        };
        Self { unit, ceiling, bars: periods.into_iter().enumerate().map(bar).collect(), labels }
    }
}

/// Rounds up to a figure whose half is round too.
fn round_up(tokens: i64) -> i64 {
    let magnitude = 10_i64.pow(tokens.max(10).ilog10() - 1);
    [10, 12, 16, 20, 30, 40, 50, 60, 80, 100]
        .into_iter()
        .map(|steps| steps * magnitude)
        .find(|round| *round >= tokens)
        .unwrap_or(tokens)
}
