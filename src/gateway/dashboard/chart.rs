//! The geometry of the tokens-per-day chart, in percent so that it fits any width.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::format::Count;
use crate::store::Totals;

pub struct Chart {
    /// The value at the top.
    pub ceiling: i64,
    pub bars: Vec<Bar>,
    /// The first, middle and last day.
    pub labels: Vec<String>,
}

pub struct Bar {
    pub left: f64,
    pub width: f64,
    pub tooltip: String,
    pub estimated: bool,
    pub segments: Vec<Segment>,
}

pub struct Segment {
    pub series: &'static str,
    pub top: f64,
    pub height: f64,
}

impl Chart {
    pub fn new(days: &BTreeMap<Date, Totals>) -> Self {
        let ceiling = round_up(days.values().map(Totals::tokens).max().unwrap_or(0));
        let step = 100.0 / days.len() as f64;
        let bar = |(index, (date, totals)): (usize, (&Date, &Totals))| {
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
                tooltip: format!(
                    "{}: {figures}{}",
                    label(date),
                    if totals.estimated { " (partly estimated)" } else { "" }
                ),
                estimated: totals.estimated,
                segments: segments.collect(),
            }
        };
        let places = [0, days.len() / 2, days.len().saturating_sub(1)];
        let labels = places.into_iter().filter_map(|place| days.keys().nth(place)).map(label).collect();
        Self { ceiling, bars: days.iter().enumerate().map(bar).collect(), labels }
    }
}

fn label(date: &Date) -> String {
    date.strftime("%-d %b").to_string()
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
