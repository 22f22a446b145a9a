//! Holds each key's updates for an interval, and lets only the last one through.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use amps_proto::Timestamp;

use super::later;
use super::topic::Record;
use crate::content::Path;

/// A topic's id and a key within it.
pub(super) type Key = (usize, Arc<str>);

/// Something that a subscriber should hear of.
#[derive(Debug)]
pub(super) enum Update {
    Message(Arc<Record>),
    /// A record has gone out of focus, for this reason.
    Gone(Arc<Record>, &'static str),
    /// A group's rows have changed. Its record is computed only when it is about to be sent.
    Group(Arc<str>),
}

#[derive(Debug)]
pub(super) struct Conflation {
    interval: Duration,
    /// The fields of `conflation_key`. Without them the SOW key is used.
    pub(super) fields: Option<Vec<Path>>,
    held: HashMap<Key, Update>,
    due: VecDeque<(Timestamp, Key)>,
}

impl Conflation {
    pub(super) fn new(interval: Duration, fields: Option<Vec<Path>>) -> Self {
        Self { interval, fields, held: HashMap::new(), due: VecDeque::new() }
    }

    pub(super) fn hold(&mut self, key: Key, mut update: Update, now: Timestamp) {
        match self.held.entry(key) {
            Entry::Occupied(mut held) => {
                // The delivery has the bookmark of the first message that it replaced.
                if let (Update::Message(first), Update::Message(last)) = (held.get(), &mut update) {
                    Arc::make_mut(last).bookmark = first.bookmark;
                }
                held.insert(update);
            }
            Entry::Vacant(slot) => {
                self.due.push_back((later(now, self.interval), slot.key().clone()));
                slot.insert(update);
            }
        }
    }

    pub(super) fn pop_due(&mut self, now: Timestamp) -> Option<Update> {
        let (_, key) = self.due.pop_front_if(|(due, _)| *due <= now)?;
        self.held.remove(&key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.due.is_empty()
    }
}
