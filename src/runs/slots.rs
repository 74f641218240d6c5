//! The limit on upstream runs at once, with a bounded queue in front of it.
//!
//! Responses share the slots of their gateway. Delegated runs share those of all processes, through the database.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::store::Store;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Failure, Result};
use crate::util::awake;

/// The account's own cap is about 8, and its other users need some.
const CLOUD_RUNS: usize = 4;
const OTHER_RUNS: usize = 8;
const QUEUE_LENGTH: usize = 128;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const QUEUE_POLL: Duration = Duration::from_millis(250);

/// The right to have one upstream run going. It is free again when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Slot {
    _permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl From<OwnedSemaphorePermit> for Slot {
    fn from(permit: OwnedSemaphorePermit) -> Self {
        Self { _permit: Some(Arc::new(permit)) }
    }
}

pub struct Slots {
    cloud: Arc<Semaphore>,
    other: Arc<Semaphore>,
    queue: Arc<Semaphore>,
    max_delegated: usize,
}

pub enum Ticket {
    Admitted(Slot),
    Queued {
        slots: Arc<Semaphore>,
        _place: OwnedSemaphorePermit,
    },
    /// The run's row is its place in the queue.
    Delegated,
}

impl Slots {
    pub fn new(chosen: Option<NonZeroU16>) -> Self {
        let limit = |default| chosen.map_or(default, |runs| runs.get().into());
        Self {
            cloud: Arc::new(Semaphore::new(limit(CLOUD_RUNS))),
            other: Arc::new(Semaphore::new(limit(OTHER_RUNS))),
            queue: Arc::new(Semaphore::new(QUEUE_LENGTH)),
            max_delegated: limit(OTHER_RUNS),
        }
    }

    /// Refuses `count` more delegated runs if the queue has no room for them.
    pub async fn check_room_for_delegated(&self, store: &Store, count: usize) -> Result<()> {
        let delegated = store.unfinished_runs().await?.iter().filter(|run| run.kind.is_delegated()).count();
        if delegated + count > self.max_delegated + QUEUE_LENGTH { Err(full_queue()) } else { Ok(()) }
    }

    /// A run's place among the unfinished ones only ever gets better, so no lock is needed.
    pub async fn is_turn_of(&self, store: &Store, run_id: &str) -> Result<bool> {
        let unfinished = store.unfinished_runs().await?;
        let ahead = unfinished.iter().take_while(|run| run.id != run_id).filter(|run| run.kind.is_delegated());
        Ok(ahead.count() < self.max_delegated)
    }

    pub async fn wait(&self, ticket: Ticket, store: &Store, run_id: &str) -> Result<Slot> {
        match ticket {
            Ticket::Admitted(slot) => Ok(slot),
            Ticket::Queued { slots, _place } => match awake::timeout(QUEUE_TIMEOUT, slots.acquire_owned()).await {
                Some(Ok(permit)) => Ok(permit.into()),
                _ => Err(refusal("none came free within ten minutes")),
            },
            Ticket::Delegated => {
                while !self.is_turn_of(store, run_id).await? {
                    tokio::time::sleep(QUEUE_POLL).await;
                }
                Ok(Slot::default())
            }
        }
    }

    pub fn ticket(&self, backend: Backend) -> Result<Ticket> {
        let slots = if backend == Backend::Cloud { &self.cloud } else { &self.other };
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            return Ok(Ticket::Admitted(slot.into()));
        }
        let place = self.queue.clone().try_acquire_owned().map_err(|_| full_queue())?;
        Ok(Ticket::Queued { slots: slots.clone(), _place: place })
    }
}

fn full_queue() -> Failure {
    refusal(&format!("{QUEUE_LENGTH} requests are waiting already"))
}

fn refusal(why: &str) -> Failure {
    Code::QueueFull.with_advice(format_args!("Every run slot is taken, and {why}.")).retry_after(Duration::from_secs(5))
}
