//! The Produce requests of one connection that are waiting for their commit.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use super::{Hangup, Outbox};
use crate::handlers::Producing;

/// Past either limit the connection is not read, and TCP holds the producer back.
const MAX_REQUESTS: usize = 256;
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Pipeline {
    requests: VecDeque<(Producing, usize)>,
    bytes: usize,
}

impl Pipeline {
    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.requests.len() < MAX_REQUESTS && self.bytes < MAX_BYTES
    }

    pub(super) fn push(&mut self, request: Producing, bytes: usize) {
        self.requests.push_back((request, bytes));
        self.bytes += bytes;
    }

    /// Waits for the oldest request, and replies to it and to those right after it that are done.
    /// Nothing is lost if the wait is given up.
    pub(super) async fn reply(&mut self, outbox: &mut Outbox) -> Result<(), Hangup> {
        poll_fn(|cx| {
            let mut replied = Poll::Pending;
            while let Some((request, bytes)) =
                self.requests.pop_front_if(|(request, _)| request.poll_commits(cx).is_ready())
            {
                self.bytes -= bytes;
                request.reply(outbox)?;
                replied = Poll::Ready(Ok(()));
            }
            replied
        })
        .await
    }
}
