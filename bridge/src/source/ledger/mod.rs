//! What a task remembers about the messages that it has handled, with no I/O. Each kind of
//! subscription needs something else.

mod acks;
mod held;
mod mirror;
mod position;
mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;

use amps_proto::{Bookmark, Message};

pub(super) use acks::{Acks, Receipt};
pub(super) use held::{Delivery, Held};
pub(super) use mirror::{Mirror, MirrorShare};
pub(super) use position::Position;
pub(super) use replay::Replay;

use super::records::Halt;
use crate::partitions::PartitionId;

/// A sequence number for each publisher.
pub(super) type Sequences = BTreeMap<u64, u64>;

/// Whether `bookmark` is at or below its publisher's number.
#[inline]
pub(super) fn covers(sequences: &Sequences, bookmark: Bookmark) -> bool {
    sequences.get(&bookmark.publisher).is_some_and(|&highest| bookmark.sequence <= highest)
}

/// Makes `sequences` cover `bookmark`.
pub(super) fn raise(sequences: &mut Sequences, bookmark: Bookmark) {
    let highest = sequences.entry(bookmark.publisher).or_default();
    *highest = bookmark.sequence.max(*highest);
}

#[derive(Debug)]
pub(crate) enum Ledger {
    /// A plain subscription, or a snapshot that deletes nothing.
    None,
    Replay(Box<Replay>),
    Queue(Box<Acks>),
    Mirror(MirrorShare),
}

/// What the ledger knows of a message before it is routed.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Screening {
    /// Not known to be handled. The bookmark is given if it identifies the message.
    New(Option<Bookmark>),
    Duplicate,
    /// It lies outside the part of the transaction log that this task is to carry.
    Outside,
}

impl Ledger {
    /// Changes nothing for a new message, which may have to wait and be offered again.
    #[inline]
    pub(super) fn screen(&mut self, message: &Message<'_>) -> Result<Screening, Halt> {
        match self {
            Self::Replay(replay) => replay.screen(message),
            Self::Queue(_) => Ok(Screening::New(message.bookmark())),
            Self::None | Self::Mirror(_) => Ok(Screening::New(None)),
        }
    }

    /// The queue that a message came from.
    #[inline]
    pub(super) fn queue_of(&mut self, message: &Message<'_>) -> Option<Arc<str>> {
        match self {
            Self::Queue(acks) => Some(acks.queue_of(message)),
            _ => None,
        }
    }

    /// Notes that a message is about to become a record, or says that it must not.
    #[inline]
    pub(super) fn admit(
        &mut self,
        message: &Message<'_>,
        bookmark: Option<Bookmark>,
        partition: &PartitionId,
        key: Option<&[u8]>,
        has_value: bool,
    ) -> bool {
        match (self, key) {
            (Self::Replay(replay), _) => replay.handled(message, bookmark),
            (Self::Queue(acks), _) => return acks.admit(message),
            (Self::Mirror(mirror), Some(key)) => mirror.written(partition, key, has_value),
            _ => {}
        }
        true
    }

    /// Whether some message could not have been told from a repeat of itself.
    pub(super) fn is_at_least_once(&self) -> bool {
        match self {
            Self::Replay(replay) => replay.is_at_least_once(),
            Self::Queue(acks) => acks.is_at_least_once(),
            Self::None | Self::Mirror(_) => false,
        }
    }

    /// Notes that a message is done with though it gives no record.
    pub(super) fn pass_over(&mut self, message: &Message<'_>, bookmark: Option<Bookmark>) {
        match self {
            Self::Replay(replay) => replay.handled(message, bookmark),
            Self::Queue(acks) => acks.pass_over(message),
            Self::None | Self::Mirror(_) => {}
        }
    }
}
