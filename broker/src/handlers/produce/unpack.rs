//! Checking compressed batches, in bounded memory and time.
//!
//! A batch's size says nothing of what it unpacks to. So each is first tried with a little memory,
//! and the few that need more take turns. They wait as tasks, and so keep no thread from a sync.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use log_store::{Rejection, ValidBatch};
use tokio::sync::Semaphore;

use crate::error::refuse;
use crate::{Refusal, Topic, threads};

const SMALL_BYTES: usize = 4 << 20;
/// What all the batches of one request may unpack to: ten times the largest usual request.
const MAX_REQUEST_BYTES: usize = 1 << 30;

/// Shared by the brokers of a process, as its memory is.
static SMALL_TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).max(4))
});
static LARGE_TURN: Semaphore = Semaphore::const_new(1);

/// Checks the batches of one request.
#[derive(Default)]
pub(super) struct Unpacker {
    unpacked: usize,
}

impl Unpacker {
    pub(super) async fn check(
        &mut self,
        topic: &Arc<Topic>,
        records: Bytes,
        now_ms: i64,
    ) -> Result<ValidBatch, Refusal> {
        if self.unpacked >= MAX_REQUEST_BYTES {
            refuse!(
                MESSAGE_TOO_LARGE,
                "the request's batches unpack to more than the limit of 1 GiB; send fewer at a time"
            );
        }
        // The work owns its turn, because it goes on even if the connection ends.
        let work = |limit, turn| {
            let (topic, records) = (Arc::clone(topic), records.clone());
            move || {
                let _turn = turn;
                let mut scratch = Vec::new();
                let config = topic.config();
                match ValidBatch::parse_within(records, config, now_ms, &mut scratch, limit) {
                    // Snappy refuses on a block's word, and unpacks nothing.
                    Err(error @ Rejection::UnpacksTooLarge { limit }) => (Err(error), limit),
                    checked => (checked, scratch.len()),
                }
            }
        };
        let mut outcome = threads::errand(work(SMALL_BYTES, SMALL_TURNS.acquire().await)).await;
        if let (Err(Rejection::UnpacksTooLarge { .. }), _) = outcome {
            outcome = threads::blocking(work(usize::MAX, LARGE_TURN.acquire().await)).await;
        }
        let (checked, unpacked) = outcome;
        self.unpacked += unpacked;
        Ok(checked?)
    }
}
