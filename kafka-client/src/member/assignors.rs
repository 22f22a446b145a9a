//! How the leader of a classic group shares out partitions. No I/O.

use std::collections::BTreeMap;

use kafka_proto::Str;
use kafka_proto::messages::consumer_protocol::Subscription;

use crate::TopicPartition;

pub(super) type PartitionCounts = BTreeMap<Str, i32>;

/// The partitions of each member, in the order of the members.
type Shares = Vec<Vec<TopicPartition>>;

type Assignor = fn(&[Subscription], &PartitionCounts) -> Shares;

/// In order of preference. The default settings of every well-known client have one of them.
pub(super) const ASSIGNORS: [(&str, Assignor); 3] =
    [("range", range), ("roundrobin", round_robin), ("cooperative-sticky", cooperative_sticky)];

fn subscribers(members: &[Subscription], topic: &Str) -> Vec<usize> {
    (0..members.len()).filter(|&member| members[member].topics.contains(topic)).collect()
}

/// Each topic is cut into runs, so that topics of one size are shared out alike.
fn range(members: &[Subscription], counts: &PartitionCounts) -> Shares {
    let mut shares = vec![Vec::new(); members.len()];
    for (topic, &count) in counts {
        let takers = subscribers(members, topic);
        let mut partitions = (0..count).map(|index| TopicPartition::new(topic.clone(), index));
        for (place, &member) in takers.iter().enumerate() {
            let run = partitions.len().div_ceil(takers.len() - place);
            shares[member].extend(partitions.by_ref().take(run));
        }
    }
    shares
}

/// All partitions are dealt like cards.
fn round_robin(members: &[Subscription], counts: &PartitionCounts) -> Shares {
    let mut shares = vec![Vec::new(); members.len()];
    let mut next = 0;
    for (topic, &count) in counts {
        let takers = subscribers(members, topic);
        for index in 0..count {
            let Some(&member) = takers.iter().find(|&&m| m >= next).or(takers.first()) else {
                break;
            };
            shares[member].push(TopicPartition::new(topic.clone(), index));
            next = member + 1;
        }
    }
    shares
}

/// Partitions stay where they are as far as balance allows. Members read on during this kind of
/// rebalance, so a partition that is to move goes to nobody yet: its owner drops it and joins
/// again (KIP-429).
fn cooperative_sticky(members: &[Subscription], counts: &PartitionCounts) -> Shares {
    // Of two claims to a partition, the one from the later generation stands.
    let mut claimants: Vec<_> = members.iter().enumerate().collect();
    claimants.sort_by_key(|(_, member)| member.generation_id);
    let mut owners = BTreeMap::new();
    for (owner, member) in claimants {
        for topic in &member.owned_partitions {
            let named = |&index| (TopicPartition::new(topic.topic.clone(), index), owner);
            owners.extend(topic.partitions.iter().map(named));
        }
    }

    let takers: BTreeMap<_, _> = counts.keys().map(|t| (t, subscribers(members, t))).collect();
    let mut loads = vec![0_usize; members.len()];
    let mut places = Vec::new();
    for (topic, &count) in counts {
        for partition in (0..count).map(|index| TopicPartition::new(topic.clone(), index)) {
            let holder = owners.get(&partition).copied().filter(|m| takers[topic].contains(m));
            holder.inspect(|&member| loads[member] += 1);
            places.push((partition, holder));
        }
    }
    // Free partitions are placed first, since they cost nothing to move.
    places.sort_by_key(|(_, holder)| holder.is_some());
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for (partition, holder) in &mut places {
            let idlest = takers[&partition.topic].iter().min_by_key(|&&member| loads[member]);
            if let Some(&idlest) = idlest
                && holder.is_none_or(|member| loads[member] > loads[idlest] + 1)
            {
                holder.replace(idlest).inspect(|&member| loads[member] -= 1);
                loads[idlest] += 1;
                is_settled = false;
            }
        }
    }

    let mut shares = vec![Vec::new(); members.len()];
    for (partition, holder) in places {
        if let Some(member) = holder
            && owners.get(&partition).is_none_or(|&owner| owner == member)
        {
            shares[member].push(partition);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use kafka_proto::messages::common::TopicPartitions;

    use super::*;

    fn wanting(topics: &[&str]) -> Subscription {
        Subscription::default().topics(topics.iter().copied())
    }

    fn owning(partitions: &[i32]) -> Subscription {
        let owned = TopicPartitions::default().topic("a").partitions(partitions.iter().copied());
        wanting(&["a"]).owned_partitions([owned])
    }

    fn shares(assign: Assignor, members: &[Subscription], counts: &[(&str, i32)]) -> Vec<String> {
        let counts = counts.iter().map(|&(topic, count)| (topic.into(), count)).collect();
        let words = |mut share: Vec<TopicPartition>| {
            share.sort();
            share.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
        };
        assign(members, &counts).into_iter().map(words).collect()
    }

    #[test]
    fn range_gives_the_first_members_the_odd_partitions_of_each_topic() {
        let members = [wanting(&["a", "b"]), wanting(&["a", "b"]), wanting(&["gone"])];
        let counts = [("a", 3), ("b", 3), ("gone", 0), ("unwanted", 1)];
        assert_eq!(shares(range, &members, &counts), ["a-0 a-1 b-0 b-1", "a-2 b-2", ""]);
    }

    #[test]
    fn round_robin_deals_across_topics_and_passes_over_those_who_do_not_want_one() {
        let members = [wanting(&["a", "b"]), wanting(&["a"]), wanting(&["a", "b"])];
        let counts = [("a", 4), ("b", 3), ("unwanted", 1)];
        assert_eq!(shares(round_robin, &members, &counts), ["a-0 a-3 b-1", "a-1", "a-2 b-0 b-2"]);
    }

    #[test]
    fn a_cooperative_move_takes_two_rebalances() {
        let first = [owning(&[0, 1, 2, 3]), owning(&[])];
        assert_eq!(shares(cooperative_sticky, &first, &[("a", 4)]), ["a-2 a-3", ""]);
        let second = [owning(&[2, 3]), owning(&[])];
        assert_eq!(shares(cooperative_sticky, &second, &[("a", 4)]), ["a-2 a-3", "a-0 a-1"]);
    }

    #[test]
    fn a_stale_claim_loses_to_a_newer_one() {
        let members = [owning(&[0]).generation_id(7), owning(&[0, 1]).generation_id(3)];
        assert_eq!(shares(cooperative_sticky, &members, &[("a", 2)]), ["a-0", "a-1"]);
    }
}
