//! Overlapping the disk waits of many logs.

use std::panic::resume_unwind;
use std::thread;

/// Below this the work is done on the caller's thread, in order.
const MIN_ITEMS: usize = 64;
const THREADS: usize = 8;

/// Maps `items` in order. No thread outlives the call.
pub(crate) fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let run = |items: &'a [T]| items.iter().map(&work).collect::<Vec<_>>();
    if items.len() < MIN_ITEMS {
        return run(items);
    }
    thread::scope(|scope| {
        let start = |share| (share, thread::Builder::new().spawn_scoped(scope, move || run(share)));
        let workers: Vec<_> = items.chunks(items.len().div_ceil(THREADS)).map(start).collect();
        let results = workers.into_iter().flat_map(|(share, worker)| match worker {
            Ok(worker) => worker.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_no_threads_left) => run(share),
        });
        results.collect()
    })
}
