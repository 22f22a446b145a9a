//! The assignors. Each gives every partition of a subscribed topic to one of its subscribers.

mod range;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::{Str, TopicId};

use super::Partition;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Assignor {
    Uniform,
    Range,
}

/// A member, as an assignor sees it.
#[derive(Debug)]
pub(super) struct Subscriber<'a> {
    pub(super) id: &'a Str,
    pub(super) instance_id: Option<&'a Str>,
    pub(super) topics: BTreeSet<TopicId>,
    /// Its last target.
    pub(super) previous: &'a BTreeSet<Partition>,
}

impl Assignor {
    /// The default is first.
    pub(super) const ALL: [Self; 2] = [Self::Uniform, Self::Range];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Each member's target, in the members' order. `sizes` has every topic's partition count.
    pub(super) fn assign(
        self,
        members: &[Subscriber<'_>],
        sizes: &BTreeMap<TopicId, i32>,
    ) -> Vec<BTreeSet<Partition>> {
        match self {
            Self::Uniform => uniform::assign(members, sizes),
            Self::Range => range::assign(members, sizes),
        }
    }
}

/// For each topic, the indexes of the members that subscribe to it, in the order given.
fn audiences(
    members: &[Subscriber<'_>],
    order: impl IntoIterator<Item = usize>,
) -> BTreeMap<TopicId, Vec<usize>> {
    let mut audiences = BTreeMap::<_, Vec<_>>::new();
    for member in order {
        members[member].topics.iter().for_each(|&id| audiences.entry(id).or_default().push(member));
    }
    audiences
}
