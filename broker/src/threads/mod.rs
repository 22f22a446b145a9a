//! Which thread runs what.
//!
//! No runtime ever waits for the disk. Work that is sure to wait, such as a sync, is [`blocking`],
//! and goes to the blocking pool. Work that takes microseconds unless the disk is in trouble, such
//! as a write to the page cache, is an [`errand`]. A [lane](lane) runs its errands without waking
//! another thread, and anywhere else they go to the pool too.
//!
//! Lanes end with the listeners. Whatever must outlive a connection is started with [`spawn`], on
//! the runtime that called [`Broker::serve`](crate::Broker::serve).

mod lane;
mod lanes;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub(crate) use self::lanes::Lanes;

/// Starts a task that may outlive the caller's connection.
pub(crate) fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) {
    home().spawn(task);
}

/// Runs work that waits for the disk. It goes on to its end even if the caller stops waiting.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (work, outcome) = with_outcome(work);
    start_blocking(work);
    outcome.await
}

/// Like [`blocking`], for work that is nearly always over in microseconds.
pub(crate) async fn errand<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (work, outcome) = with_outcome(work);
    start_errand(work);
    outcome.await
}

pub(crate) fn start_blocking(work: impl FnOnce() + Send + 'static) {
    home().spawn_blocking(work);
}

/// On a lane it begins once the connections that are ready have had their turn, so that what they
/// queue meanwhile shares it.
pub(crate) fn start_errand(work: impl FnOnce() + Send + 'static) {
    lane::with_current(|lane| match lane {
        Some(lane) => lane.queue(Box::new(work)),
        None => start_blocking(work),
    });
}

/// Whether the caller's thread has connections to get back to.
pub(crate) fn is_on_lane() -> bool {
    lane::with_current(|lane| lane.is_some())
}

fn home() -> Handle {
    lane::with_current(|lane| lane.map_or_else(Handle::current, |lane| lane.home.clone()))
}

fn with_outcome<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (impl FnOnce() + Send + 'static, impl Future<Output = T>) {
    let (to, from) = oneshot::channel::<std::thread::Result<T>>();
    let outcome = async {
        match from.await {
            Ok(outcome) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(_) => std::future::pending().await,
        }
    };
    (move || drop(to.send(catch_unwind(AssertUnwindSafe(work)))), outcome)
}
