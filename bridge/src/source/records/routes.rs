//! What a crash left in the partitions above the floors, and the routings that put it there.
//!
//! A mark says that a partition holds every message of one publisher, up to a sequence number,
//! *that belongs to it*. That is of use only while a replayed message goes where it went before.
//! So a routing that is replaced lives on for the messages at or below the marks of its time.

use std::collections::BTreeMap;

use amps_proto::Bookmark;
use serde::{Deserialize, Serialize};

use super::key::KeyRule;
use super::routing::{Router, Routing, Shape};
use crate::config::SourceConfig;
use crate::partitions::PartitionId;
use crate::source::SourceError;
use crate::source::ledger::{Sequences, covers, raise};

/// [`Routes`] as a checkpoint stores them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) routing: Routing,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<Earlier<Routing>>,
    /// By topic and partition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    marks: BTreeMap<String, BTreeMap<u32, Sequences>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Earlier<R> {
    /// The last message of each publisher that this routing may have placed.
    through: Sequences,
    routing: R,
}

impl Layout {
    /// Notes that `partition` holds this message and all of its publisher's before it.
    pub(crate) fn mark(&mut self, partition: &PartitionId, bookmark: Bookmark) {
        let topic = self.marks.entry(partition.topic.to_string()).or_default();
        raise(topic.entry(partition.index).or_default(), bookmark);
    }

    /// Each publisher's highest mark in any partition.
    pub(crate) fn highest_marks(&self) -> Sequences {
        highest(&self.marks)
    }
}

fn highest(marks: &BTreeMap<String, BTreeMap<u32, Sequences>>) -> Sequences {
    let mut highest = Sequences::new();
    for (&publisher, &sequence) in marks.values().flat_map(BTreeMap::values).flatten() {
        raise(&mut highest, Bookmark::new(publisher, sequence));
    }
    highest
}

/// The routing for new messages, and what is needed to recognise replayed ones.
#[derive(Debug)]
pub(crate) struct Routes {
    current: Router,
    earlier: Vec<Earlier<Router>>,
    marks: BTreeMap<String, BTreeMap<u32, Sequences>>,
    highest: Sequences,
}

impl Routes {
    /// Takes up a stored layout under the rules of `config`, which may have changed since.
    pub(crate) fn new(layout: Layout, config: &SourceConfig) -> Result<Self, SourceError> {
        let earlier = layout.earlier.into_iter().map(|Earlier { through, routing }| {
            Ok(Earlier { through, routing: Router::new(routing)? })
        });
        let mut routes = Self {
            earlier: earlier.collect::<Result<_, SourceError>>()?,
            current: Router::new(layout.routing)?,
            highest: highest(&layout.marks),
            marks: layout.marks,
        };
        let (stored, mut routing) = (routes.current.routing(), Routing::of(config));
        if routing.transforms == stored.transforms {
            routing.topics.clone_from(&stored.topics);
        }
        if routing != *stored {
            routes.retire();
            routes.current = Router::new(routing)?;
        }
        Ok(routes)
    }

    /// The topics that new messages have gone to.
    pub(crate) fn topics(&self) -> &BTreeMap<String, Shape> {
        &self.current.routing().topics
    }

    pub(crate) fn transforms(&self) -> &[(String, String)] {
        &self.current.routing().transforms
    }

    /// The router that a message must use.
    #[inline]
    pub(super) fn router(&mut self, bookmark: Option<Bookmark>) -> &mut Router {
        match self.earlier_for(bookmark) {
            Some(index) => &mut self.earlier[index].routing,
            None => &mut self.current,
        }
    }

    /// The key rule of that router.
    #[inline]
    pub(super) fn key_rule(&self, bookmark: Option<Bookmark>) -> &KeyRule {
        let earlier = self.earlier_for(bookmark).map(|index| &self.earlier[index].routing);
        &earlier.unwrap_or(&self.current).routing().key
    }

    #[inline]
    fn earlier_for(&self, bookmark: Option<Bookmark>) -> Option<usize> {
        let bookmark = bookmark?;
        self.earlier.iter().position(|old| covers(&old.through, bookmark))
    }

    /// Whether the partition that the message belongs to already holds it.
    #[inline]
    pub(super) fn holds(&self, partition: &PartitionId, bookmark: Bookmark) -> bool {
        covers(&self.highest, bookmark)
            && (self.marks.get(&*partition.topic))
                .and_then(|marks| marks.get(&partition.index))
                .is_some_and(|marks| covers(marks, bookmark))
    }

    /// Routes by `shape` from now on. If that is a change, it says so, and a checkpoint has to
    /// record it before the next message.
    pub(crate) fn adopt(&mut self, topic: &str, shape: &Shape) -> bool {
        if self.topics().get(topic) == Some(shape) {
            return false;
        }
        let knew_another = |router: &mut Router| {
            router.routing().topics.get(topic).is_some_and(|known| known.id != shape.id)
        };
        if self.routers().any(knew_another) {
            self.forget(topic);
        }
        if self.topics().contains_key(topic) {
            self.retire();
        }
        for router in self.routers() {
            router.topics_mut().entry(topic.to_owned()).or_insert_with(|| shape.clone());
        }
        self.current.topics_mut().insert(topic.to_owned(), shape.clone());
        true
    }

    /// Drops all knowledge of a topic that has been deleted.
    pub(crate) fn forget(&mut self, topic: &str) {
        self.routers().for_each(|router| drop(router.topics_mut().remove(topic)));
        self.marks.remove(topic);
        self.highest = highest(&self.marks);
    }

    /// Drops the marks that the floors have caught up with, and routings that no message needs.
    pub(crate) fn trim(&mut self, below_floor: impl Fn(Bookmark) -> bool) {
        let remains = |sequences: &mut Sequences| {
            sequences
                .retain(|&publisher, sequence| !below_floor(Bookmark::new(publisher, *sequence)));
            !sequences.is_empty()
        };
        self.marks.retain(|_, partitions| {
            partitions.retain(|_, marks| remains(marks));
            !partitions.is_empty()
        });
        self.earlier.retain_mut(|old| remains(&mut old.through));
        self.highest = highest(&self.marks);
    }

    pub(crate) fn layout(&self) -> Layout {
        let stored = |old: &Earlier<Router>| Earlier {
            through: old.through.clone(),
            routing: old.routing.routing().clone(),
        };
        Layout {
            routing: self.current.routing().clone(),
            earlier: self.earlier.iter().map(stored).collect(),
            marks: self.marks.clone(),
        }
    }

    /// Keeps the current routing for the marked messages that no earlier one answers for.
    fn retire(&mut self) {
        let answered = |(&publisher, &sequence): (&u64, &u64)| {
            self.earlier.iter().any(|old| covers(&old.through, Bookmark::new(publisher, sequence)))
        };
        if !self.highest.iter().all(answered) {
            self.earlier
                .push(Earlier { through: self.highest.clone(), routing: self.current.clone() });
        }
    }

    fn routers(&mut self) -> impl Iterator<Item = &mut Router> {
        self.earlier.iter_mut().map(|old| &mut old.routing).chain([&mut self.current])
    }
}
