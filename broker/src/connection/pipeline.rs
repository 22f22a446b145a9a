//! The Produce requests of one connection that are waiting for their commit.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use kafka_proto::ApiKey;

use super::{Hangup, Outbox};
use crate::handlers::Producing;
use crate::metrics::Metrics;

/// Past either limit the connection is not read, and TCP holds the producer back.
const MAX_REQUESTS: usize = 256;
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Pipeline {
    /// Each with its size, and the time when it was read.
    requests: VecDeque<(Producing, usize, Instant)>,
    bytes: usize,
}

impl Pipeline {
    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.requests.len() < MAX_REQUESTS && self.bytes < MAX_BYTES
    }

    pub(super) fn push(&mut self, request: Producing, bytes: usize, began: Instant) {
        self.requests.push_back((request, bytes, began));
        self.bytes += bytes;
    }

    /// Waits for the oldest request, and replies to it and to those right after it that are done.
    /// Nothing is lost if the wait is given up.
    pub(super) async fn reply(
        &mut self,
        outbox: &mut Outbox,
        metrics: &Metrics,
    ) -> Result<(), Hangup> {
        poll_fn(|cx| {
            let (mut replied, mut now) = (Poll::Pending, None);
            while let Some((request, bytes, began)) =
                self.requests.pop_front_if(|(request, ..)| request.poll_commits(cx).is_ready())
            {
                self.bytes -= bytes;
                let took = *now.get_or_insert_with(Instant::now) - began;
                metrics.answered(ApiKey::Produce, took, request.error());
                request.reply(outbox)?;
                replied = Poll::Ready(Ok(()));
            }
            replied
        })
        .await
    }
}
