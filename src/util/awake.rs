//! Timers that count only the time in which this process runs.
//!
//! After a laptop's sleep or a `SIGSTOP`, an ordinary timer fires before the waiting input has been read.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A pause of any length costs a timer at most this much.
const STEP: Duration = Duration::from_secs(1);

pub struct Timer {
    step_ends_at: Instant,
    left_after_step: Duration,
}

impl Timer {
    pub fn new(length: Duration) -> Self {
        let step = length.min(STEP);
        Self { step_ends_at: Instant::now() + step, left_after_step: length - step }
    }

    /// The future can be dropped and made again without losing time.
    pub async fn elapsed(&mut self) {
        loop {
            sleep_until(self.step_ends_at).await;
            if self.left_after_step.is_zero() {
                return;
            }
            *self = Self::new(self.left_after_step);
        }
    }
}

/// Returns `None` if the work takes longer than `length`.
pub async fn timeout<T>(length: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut timer = Timer::new(length);
    tokio::select! {
        biased;
        result = work => Some(result),
        () = timer.elapsed() => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_does_not_use_a_timer_up() {
        let mut timer = Timer::new(Duration::from_secs(90));
        tokio::time::advance(Duration::from_secs(3600)).await;
        let woke_at = Instant::now();
        timer.elapsed().await;
        assert_eq!(woke_at.elapsed().as_secs(), 89);
    }
}
