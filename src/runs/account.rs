//! Asking Cursor about the account out of turn, so that the dashboard's banner comes and goes with a problem.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;

use super::Runs;
use crate::types::failure::{Code, Failure};

const RECHECK_EVERY: Duration = Duration::from_secs(30);

impl Runs {
    /// A run is often the first to learn that the key is revoked, or that Cursor is down.
    pub(super) fn recheck_account_after(self: &Arc<Self>, failure: &Failure) {
        if matches!(failure.code, Code::InvalidCursorApiKey | Code::CursorUnreachable) {
            self.recheck_account();
        }
    }

    /// Asks now, and again until all is well. A client that loops causes no further calls.
    pub fn recheck_account(self: &Arc<Self>) {
        let Ok(rechecking) = self.rechecking.clone().try_lock_owned() else { return };
        let cursor = self.cursor.clone();
        self.spawn_until_closed(async move {
            let _rechecking = rechecking;
            let mut is_well = false;
            while !is_well {
                is_well = cursor.check_key().await.is_ok();
                if is_well && matches!(cursor.last_catalogue().now_or_never(), Some(Err(_))) {
                    is_well = cursor.refresh_catalogue().await.is_ok();
                }
                sleep(RECHECK_EVERY).await;
            }
        });
    }
}
