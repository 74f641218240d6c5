//! Keeping long computations off the one thread that serves every stream.

/// Work on less than this takes about a millisecond, which is not worth a hop between threads.
const LARGE_BYTES: usize = 1024 * 1024;

/// Does the work on another thread if it has many `bytes` to go through.
pub async fn run_beside_if_large<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < LARGE_BYTES {
        return work();
    }
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}
