//! A live subscription, and the three ways in which messages reach it.

use amps_proto::Timestamp;

use super::OUTPUT_CHUNK_BYTES;
use super::cursor::Cursor;
use super::journal::Journal;
use super::outbox::Outbox;
use super::queue::{Holder, Queue, Scan};
use super::selector::Selector;
use super::topic::{Opened, Topic};
use super::view::View;

/// The most messages leased in one turn, so that competing subscribers each get a share.
const LEASES_PER_TURN: usize = 256;

/// A subscription's claim on one queue.
#[derive(Debug)]
pub(super) struct Consumer {
    /// The queue's place in the instance's list.
    pub(super) queue: usize,
    pub(super) max_backlog: usize,
    pub(super) scan: Scan,
}

/// With a cursor it reads the transaction log and nothing else. Without one it leases from the
/// queues that it covers, and other topics' messages are pushed to it as they are published.
#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) holder: Holder,
    pub(super) selector: Selector,
    pub(super) view: View,
    pub(super) cursor: Option<Cursor>,
    pub(super) consumers: Vec<Consumer>,
}

impl Subscription {
    pub(super) fn is_pushed(&mut self, topic: &Topic) -> bool {
        self.cursor.is_none() && topic.underlying.is_none() && self.selector.covers(topic)
    }

    /// Takes what the log or the queues have for it. Says whether there is more to do at once.
    pub(super) fn pull(
        &mut self,
        log: (&Journal, u64),
        queues: &mut [Queue],
        now: Timestamp,
        out: &mut Outbox,
    ) -> bool {
        let Self { holder, selector, view, cursor, consumers } = self;
        if let Some(cursor) = cursor {
            return cursor.advance((selector, view), log, now, out);
        }
        let mut leased = 0;
        for Consumer { queue, max_backlog, scan } in consumers {
            let queue = &mut queues[*queue];
            while queue.backlog(*holder) < *max_backlog
                && let Some((record, end)) =
                    queue.lease(*holder, scan, now, |record| selector.passes(&Opened::new(record)))
            {
                view.send_leased(&queue.topic.name, &record, end, out);
                leased += 1;
                if leased >= LEASES_PER_TURN || out.bytes.len() >= OUTPUT_CHUNK_BYTES {
                    return true;
                }
            }
        }
        false
    }
}
