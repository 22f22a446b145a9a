//! Swaps as transactions that keep within etcd's default limits.
//!
//! etcd takes 128 operations in a transaction. But of nested ones it counts only the widest at each
//! level, so three levels of 32 hold 32,768.

use cluster::store::{Revision, Swap, Write};

use crate::messages::{Base64, Committed, Compare, NestedOutcome, Operation, Outcome, Transaction};
use crate::prefix::Prefix;

const WIDTH: usize = 32;
/// A batch has two levels, which leaves two for each of its swaps.
const MAX_BATCH_SWAPS: usize = WIDTH * WIDTH;
/// etcd takes 1.5 MiB.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// More than protobuf puts round a key and its value.
const FRAMING_BYTES: usize = 40;

/// Swaps that go in one request.
pub(crate) struct Batch {
    pub(crate) request: Transaction,
    count: usize,
}

pub(crate) fn single(prefix: &Prefix, swap: Swap) -> Transaction {
    let compare =
        |(key, mod_revision): (String, _)| Compare { key: prefix.key(&key), mod_revision };
    let write = |Write { key, value, lease }| {
        let (key, lease) = (prefix.key(&key), lease.map_or(0, |lease| lease.0));
        match value {
            Some(value) => Operation::Put { key, value: Base64(value), lease },
            None => Operation::Delete { key },
        }
    };
    let mut success: Vec<_> = swap.writes.into_iter().map(write).collect();
    while success.len() > WIDTH {
        success = grouped(success);
    }
    Transaction { compare: swap.expected.into_iter().map(compare).collect(), success }
}

pub(crate) fn batches(prefix: &Prefix, swaps: Vec<Swap>) -> Vec<Batch> {
    let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
    for swap in swaps {
        let size = weight(prefix, &swap);
        let swap = single(prefix, swap);
        match batches.last_mut().filter(|open| size <= room && open.len() < MAX_BATCH_SWAPS) {
            Some(open) => open.push(swap),
            None => {
                batches.push(vec![swap]);
                room = MAX_BATCH_BYTES;
            }
        }
        room = room.saturating_sub(size);
    }
    batches.into_iter().map(Batch::new).collect()
}

impl Batch {
    fn new(swaps: Vec<Transaction>) -> Self {
        match <[_; 1]>::try_from(swaps) {
            Ok([request]) => Self { request, count: 1 },
            Err(swaps) => {
                let count = swaps.len();
                let success = grouped(swaps.into_iter().map(Operation::Nested).collect());
                Self { request: Transaction { compare: Vec::new(), success }, count }
            }
        }
    }

    /// What came of each swap, unless the answer is not of the request's shape.
    pub(crate) fn outcomes(&self, done: &Committed) -> Option<Vec<Option<Revision>>> {
        let revision_if = |succeeded: bool| succeeded.then_some(done.header.revision);
        if self.count == 1 {
            return Some(vec![revision_if(done.succeeded)]);
        }
        let swaps = nested(&done.responses).flat_map(|group| nested(&group.responses));
        let outcomes: Vec<_> = swaps.map(|swap| revision_if(swap.succeeded)).collect();
        (outcomes.len() == self.count).then_some(outcomes)
    }
}

fn nested(outcomes: &[Outcome]) -> impl Iterator<Item = &NestedOutcome> {
    outcomes.iter().filter_map(|outcome| outcome.response_txn.as_ref())
}

/// The same operations, one level further down.
fn grouped(operations: Vec<Operation>) -> Vec<Operation> {
    let mut rest = operations.into_iter();
    let groups = std::iter::from_fn(|| {
        let success: Vec<_> = rest.by_ref().take(WIDTH).collect();
        (!success.is_empty()).then_some(Transaction { compare: Vec::new(), success })
    });
    groups.map(Operation::Nested).collect()
}

/// The bytes of a batch that a swap takes up. One that needs over two levels fills it.
fn weight(prefix: &Prefix, swap: &Swap) -> usize {
    if swap.expected.len() > WIDTH || swap.writes.len() > WIDTH * WIDTH {
        return usize::MAX;
    }
    let framing = FRAMING_BYTES + prefix.key("").0.len();
    let expected = swap.expected.iter().map(|(key, _)| key.len());
    let written = swap.writes.iter().map(|w| w.key.len() + w.value.as_ref().map_or(0, |v| v.len()));
    expected.chain(written).map(|bytes| bytes + framing).sum::<usize>() + FRAMING_BYTES
}
