//! Appending from inside the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kafka_proto::record::{Batch, Producer};
use log_store::ValidBatch;

use super::writer::Work;
use super::{Partition, Pending, Reply};

/// Appends to one partition in call order, and never leaves a hole: once a call has failed, every
/// later one is refused, those already queued included. Start a new `Appender` to go on.
///
/// There is one exception. A batch that is turned down for its producer's epoch or sequence number
/// stops that producer's later batches, but not another's that share its write.
///
/// In a cluster it is good for one leader epoch: the one in which it was made, if this node leads
/// in it. A call that fails because that has ended may still have been stored.
///
/// The caller bounds how much it has outstanding.
#[derive(Debug)]
pub struct Appender {
    partition: Partition,
    chain: Chain,
    leader_epoch: i32,
}

impl Appender {
    pub(super) fn new(partition: Partition, leader_epoch: i32) -> Self {
        Self { leader_epoch, partition, chain: Chain::default() }
    }

    /// Checks the batch as if a client had sent it, and queues it at once.
    pub fn append(&self, batch: Batch) -> Pending {
        let config = match self.partition.held() {
            Ok(log) => log.config(),
            Err(refusal) => return Pending::ready(Err(refusal)),
        };
        match ValidBatch::new(batch, &config, self.partition.0.clock.wall_ms()) {
            Ok(batch) => self.append_valid(batch),
            Err(rejection) => {
                // What is already queued comes before the hole, and may still be stored.
                drop(self.enqueue(Work::Break));
                Pending::ready(Err(rejection.into()))
            }
        }
    }

    pub(crate) fn append_valid(&self, batch: ValidBatch) -> Pending {
        self.enqueue(Work::Append(batch))
    }

    /// Shuts out the producer's earlier epochs until the process ends, and uses no offset. It
    /// answers when all that was queued before it is committed.
    pub fn fence(&self, producer: Producer) -> Pending {
        self.enqueue(Work::Fence(producer))
    }

    /// Answers when all that is in the log, or queued for it, is committed.
    pub(crate) fn drain(&self) -> Pending {
        self.enqueue(Work::Drain)
    }

    fn enqueue(&self, work: Work) -> Pending {
        self.partition.enqueue(work, Reply::chained(&self.chain, self.leader_epoch))
    }
}

/// Links an appender's calls, so that the failure of one fails the rest.
#[derive(Debug, Clone, Default)]
pub(super) struct Chain(Arc<AtomicBool>);

impl Chain {
    pub(super) fn is_broken(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub(super) fn set_broken(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
