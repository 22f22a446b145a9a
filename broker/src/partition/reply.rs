//! The answer to queued work, and what it waits for.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use kafka_proto::ErrorCode;
use tokio::sync::oneshot;

use super::appender::Chain;
use crate::Refusal;

/// Where a batch lies. After a fence or a sync, both offsets are the end of what it covered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The offset of its first record.
    pub base_offset: i64,
    /// The offset after its last record.
    pub next_offset: i64,
    /// The time that its records were given, in a topic with `LogAppendTime`.
    pub log_append_time: Option<i64>,
}

impl Stored {
    pub(super) fn nothing_at(end: i64) -> Self {
        Self { base_offset: end, next_offset: end, log_append_time: None }
    }
}

/// Whose logs an answer waits for. On a lone node they are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Acks {
    /// This node's.
    Leader,
    /// That of every replica in sync, until a deadline if there is one.
    All(Option<Instant>),
}

/// Work that is queued, and goes on whether or not this is awaited.
#[derive(Debug)]
pub struct Pending(oneshot::Receiver<Result<Stored, Refusal>>);

impl Pending {
    pub(super) fn ready(outcome: Result<Stored, Refusal>) -> Self {
        let (reply, pending) = Reply::new(Acks::Leader);
        reply.send(outcome);
        pending
    }
}

impl Future for Pending {
    type Output = Result<Stored, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let stopped =
            |_| Err(Refusal::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "the broker has stopped"));
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or_else(stopped))
    }
}

#[derive(Debug)]
pub(super) struct Reply {
    to: oneshot::Sender<Result<Stored, Refusal>>,
    pub(super) chain: Option<Chain>,
    pub(super) acks: Acks,
    /// The leader epoch that the work belongs to, from when that is known.
    pub(super) epoch: Option<i32>,
}

impl Reply {
    pub(super) fn new(acks: Acks) -> (Self, Pending) {
        let (to, from) = oneshot::channel();
        (Self { to, chain: None, acks, epoch: None }, Pending(from))
    }

    /// For work that concerns this node's log alone.
    pub(super) fn local() -> (Self, Pending) {
        Self::new(Acks::Leader)
    }

    pub(super) fn chained(chain: &Chain, epoch: i32) -> (Self, Pending) {
        let (reply, pending) = Self::new(Acks::All(None));
        (Self { chain: Some(chain.clone()), epoch: Some(epoch), ..reply }, pending)
    }

    /// Whether a client has waited as long as it asked to, or has gone.
    pub(super) fn has_expired(&self, now: Instant) -> bool {
        matches!(self.acks, Acks::All(Some(deadline)) if deadline <= now || self.to.is_closed())
    }

    pub(super) fn send(self, outcome: Result<Stored, Refusal>) {
        if let (Err(_), Some(chain)) = (&outcome, &self.chain) {
            chain.set_broken();
        }
        // The client may have gone, which changes nothing here.
        let _ = self.to.send(outcome);
    }
}
