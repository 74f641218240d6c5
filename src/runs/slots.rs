//! The limit on upstream runs at once, with a bounded queue in front of it.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::types::backend::Backend;
use crate::types::failure::{Code, Failure, Result};

/// The account's own cap is about 8, and its other users need some.
const CLOUD_RUNS: usize = 4;
const OTHER_RUNS: usize = 8;
const QUEUE_LENGTH: usize = 128;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The right to have one upstream run going. It is free again when the last clone is dropped.
pub type Slot = Arc<OwnedSemaphorePermit>;

pub struct Slots {
    cloud: Arc<Semaphore>,
    other: Arc<Semaphore>,
    queue: Arc<Semaphore>,
}

pub enum Ticket {
    Admitted(Slot),
    Queued { slots: Arc<Semaphore>, _place: OwnedSemaphorePermit },
}

impl Slots {
    pub fn new(chosen: Option<NonZeroU16>) -> Self {
        let limit = |default| Arc::new(Semaphore::new(chosen.map_or(default, |runs| runs.get().into())));
        Self { cloud: limit(CLOUD_RUNS), other: limit(OTHER_RUNS), queue: Arc::new(Semaphore::new(QUEUE_LENGTH)) }
    }

    pub fn ticket(&self, backend: Backend) -> Result<Ticket> {
        let slots = if backend == Backend::Cloud { &self.cloud } else { &self.other };
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            return Ok(Ticket::Admitted(Arc::new(slot)));
        }
        let full = |_| refusal(&format!("{QUEUE_LENGTH} requests are waiting already"));
        Ok(Ticket::Queued { slots: slots.clone(), _place: self.queue.clone().try_acquire_owned().map_err(full)? })
    }
}

impl Ticket {
    pub async fn slot(self) -> Result<Slot> {
        match self {
            Self::Admitted(slot) => Ok(slot),
            Self::Queued { slots, _place } => match tokio::time::timeout(QUEUE_TIMEOUT, slots.acquire_owned()).await {
                Ok(Ok(slot)) => Ok(Arc::new(slot)),
                _ => Err(refusal("none came free within ten minutes")),
            },
        }
    }
}

fn refusal(why: &str) -> Failure {
    Code::QueueFull.with_advice(format_args!("Every run slot is taken, and {why}.")).retry_after(Duration::from_secs(5))
}
