//! Wall-clock time as the store keeps it.

use std::time::Duration;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub const DAY: Millis = 24 * 60 * 60 * 1000;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn since(moment: Millis) -> Duration {
    Duration::from_millis(u64::try_from(now() - moment).unwrap_or(0))
}
