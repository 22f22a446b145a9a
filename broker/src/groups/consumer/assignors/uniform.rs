//! Spreads partitions evenly, and moves as few as it can.
//!
//! Members keep what they have, the rest goes to whoever has least, and then partitions move from
//! the fullest members to the emptiest. In the end no member has a partition that one with at
//! least two fewer could take. Where all subscribe alike, no even result needs fewer moves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashSet};

use kafka_proto::TopicId;

use super::{Partition, Subscriber, audiences};

pub(super) fn assign(
    members: &[Subscriber<'_>],
    sizes: &BTreeMap<TopicId, i32>,
) -> Vec<BTreeSet<Partition>> {
    let mut taken = HashSet::new();
    let keep = |member: &Subscriber<'_>| {
        let is_wanted = |&(topic, index): &Partition| {
            member.topics.contains(&topic) && (0..sizes[&topic]).contains(&index)
        };
        member.previous.iter().copied().filter(|p| is_wanted(p) && taken.insert(*p)).collect()
    };
    let mut targets: Vec<BTreeSet<Partition>> = members.iter().map(keep).collect();

    // The topics with the least choice go first, and the others even out what they leave.
    let mut audiences = Vec::from_iter(audiences(members, 0..members.len()));
    audiences.sort_by_key(|(_, audience)| audience.len());
    for (topic, audience) in audiences {
        let mut emptiest: BinaryHeap<_> =
            audience.into_iter().map(|member| Reverse((targets[member].len(), member))).collect();
        for partition in (0..sizes[&topic]).map(|i| (topic, i)).filter(|p| !taken.contains(p)) {
            let mut least = emptiest.peek_mut().expect("an audience has a member");
            let Reverse((load, member)) = &mut *least;
            targets[*member].insert(partition);
            *load += 1;
        }
    }

    // Every move lowers the sum of the squares of the loads, so this ends.
    while level(members, &mut targets) {}
    targets
}

/// Has each member, the fullest first, give away what it can. Says whether any did.
fn level(members: &[Subscriber<'_>], targets: &mut [BTreeSet<Partition>]) -> bool {
    let mut by_load: BTreeSet<(usize, usize)> =
        targets.iter().map(BTreeSet::len).zip(0..).collect();
    let mut has_moved = false;
    while let Some((load, giver)) = by_load.pop_last() {
        let mut takers = by_load.iter().copied().take_while(|(less, _)| less + 2 <= load);
        let found = takers.find_map(|(less, taker)| {
            Some((less, taker, last_in(&targets[giver], &members[taker].topics)?))
        });
        let Some((less, taker, partition)) = found else { continue };
        targets[giver].remove(&partition);
        targets[taker].insert(partition);
        by_load.remove(&(less, taker));
        by_load.extend([(load - 1, giver), (less + 1, taker)]);
        has_moved = true;
    }
    has_moved
}

/// The last of the partitions that is in one of the topics. It looks at each topic once.
fn last_in(partitions: &BTreeSet<Partition>, topics: &BTreeSet<TopicId>) -> Option<Partition> {
    let before =
        |&(topic, _): &Partition| partitions.range(..(topic, i32::MIN)).next_back().copied();
    std::iter::successors(partitions.last().copied(), before).find(|(id, _)| topics.contains(id))
}
