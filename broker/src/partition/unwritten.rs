//! Idempotent batches that the disk did not take, and what those sent behind them are told.
//!
//! On OUT_OF_ORDER_SEQUENCE_NUMBER, librdkafka takes a new epoch and sends all that is unanswered
//! again, to every partition. In a cluster some of that may be in a log, waiting for a follower,
//! and would be stored twice. So a gap that our own disk made gets the disk's error.

use std::collections::VecDeque;

use kafka_proto::ErrorCode;
use kafka_proto::record::{BatchHeader, Producer};
use log_store::{Error, Rejection};
use parking_lot::Mutex;

use crate::Refusal;

/// The batches behind one are already on their way, so only the latest matter.
const REMEMBERED: usize = 256;

/// Each one's producer and first sequence number.
#[derive(Debug, Default)]
pub(super) struct Unwritten(Mutex<VecDeque<(Producer, i32)>>);

impl Unwritten {
    /// Notes why a batch was not appended, and gives what to answer if that is not the error.
    pub(super) fn note(&self, batch: &BatchHeader, error: &Error) -> Option<Refusal> {
        let mut unwritten = self.0.lock();
        match error {
            &Error::Rejected(Rejection::OutOfOrderSequence { expected, .. }) => {
                let cause = "the batch before this one could not be written; send both again";
                (unwritten.contains(&(batch.producer, expected)))
                    .then(|| Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, cause))
            }
            Error::Rejected(_) => None,
            _ => {
                unwritten.truncate(REMEMBERED - 1);
                unwritten.push_front((batch.producer, batch.base_sequence));
                None
            }
        }
    }
}
