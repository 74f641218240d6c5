//! An answer from Cursor that is fetched by one caller at a time, and serves all who waited for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::types::failure::{Code, Failure, Result};

pub struct Cached<T> {
    known: watch::Sender<Known<T>>,
    fetching: Mutex<()>,
}

struct Known<T> {
    value: Option<(Instant, Arc<T>)>,
    /// The latest fetch failed with this. An older value stays usable beside it.
    failure: Option<(Instant, Failure)>,
}

impl<T> Cached<T> {
    pub fn new() -> Self {
        Self { known: watch::Sender::new(Known { value: None, failure: None }), fetching: Mutex::new(()) }
    }

    pub async fn get(&self, max_age: Duration, fetch: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let asked_at = Instant::now();
        let answer = || match &*self.known.borrow() {
            Known { value: Some((at, value)), .. } if *at > asked_at || asked_at - *at < max_age => {
                Some(Ok(value.clone()))
            }
            Known { failure: Some((at, failure)), .. } if *at > asked_at => Some(Err(failure.clone())),
            _ => None,
        };
        if let Some(answer) = answer() {
            return answer;
        }
        let _fetching = self.fetching.lock().await;
        if let Some(answer) = answer() {
            return answer;
        }
        let fetched = fetch.await.map(Arc::new);
        self.known.send_modify(|known| match fetched.clone() {
            Ok(value) => *known = Known { value: Some((Instant::now(), value)), failure: None },
            Err(failure) => known.failure = Some((Instant::now(), failure)),
        });
        fetched
    }

    pub fn last_value(&self) -> Option<Arc<T>> {
        self.known.borrow().value.as_ref().map(|(_, value)| value.clone())
    }

    /// What the latest fetch gave, without causing one. Waits only for the very first.
    pub async fn latest(&self) -> Result<Arc<T>> {
        let mut updates = self.known.subscribe();
        match updates.wait_for(|known| known.value.is_some() || known.failure.is_some()).await.as_deref() {
            Ok(Known { failure: Some((_, failure)), .. }) => Err(failure.clone()),
            Ok(Known { value: Some((_, value)), .. }) => Ok(value.clone()),
            _ => Err(Code::Starting.because("Still starting.")),
        }
    }
}
