//! The days and hours that usage is added up by. Days are not all equally long.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::types::failure::{Failure, Result};
use crate::util::clock::{self, Millis};

const HOUR: Millis = 60 * 60 * 1000;

pub type Period = Range<Millis>;

/// Returns the oldest first, and today last.
pub fn last_days(count: u16, zone: &TimeZone) -> Result<Vec<(Date, Period)>> {
    let today = zone.to_datetime(Timestamp::now()).date();
    let day = |days_ago: u16| {
        let date = today.checked_sub(i64::from(days_ago).days()).map_err(out_of_range)?;
        Ok((date, period_of(date, zone)?))
    };
    (0..count).rev().map(day).collect()
}

pub fn start_of_last_days(count: u16, zone: &TimeZone) -> Result<Millis> {
    Ok(last_days(count, zone)?.first().map_or(0, |(_, day)| day.start))
}

pub fn day_of(moment: Millis, zone: &TimeZone) -> Result<Period> {
    period_of(zone.to_datetime(Timestamp::from_millisecond(moment).map_err(out_of_range)?).date(), zone)
}

pub fn hours_of_today(zone: &TimeZone) -> Result<Vec<Period>> {
    let today = day_of(clock::now(), zone)?;
    Ok(today.clone().step_by(HOUR as usize).map(|start| start..today.end.min(start + HOUR)).collect())
}

fn period_of(date: Date, zone: &TimeZone) -> Result<Period> {
    let start = |date: Date| date.to_zoned_datetime(zone.clone()).map(|midnight| midnight.timestamp().as_millisecond());
    Ok(start(date).map_err(out_of_range)?..date.tomorrow().and_then(start).map_err(out_of_range)?)
}

fn out_of_range(error: jiff::Error) -> Failure {
    Failure::invalid("days", error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_day_on_which_the_clocks_go_forward_is_shorter() {
        let noon: Timestamp = "2026-03-29T12:00:00Z".parse().unwrap();
        let day = day_of(noon.as_millisecond(), &TimeZone::get("Europe/Oslo").unwrap()).unwrap();
        assert_eq!(day.end - day.start, 23 * HOUR);
    }
}
