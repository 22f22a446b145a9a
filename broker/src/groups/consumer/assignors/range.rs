//! Cuts each topic into runs, and deals them to its subscribers in one fixed order. Topics of the
//! same size and audience are cut alike, so a member can join them partition by partition.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::TopicId;

use super::{Partition, Subscriber, audiences};

pub(super) fn assign(
    members: &[Subscriber<'_>],
    sizes: &BTreeMap<TopicId, i32>,
) -> Vec<BTreeSet<Partition>> {
    // Static members go first and by instance id, so that a restart does not change the order.
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| {
        let Subscriber { id, instance_id, .. } = members[index];
        (instance_id.is_none(), instance_id.unwrap_or(id))
    });
    let mut targets = vec![BTreeSet::new(); members.len()];
    for (topic, audience) in audiences(members, order) {
        let mut partitions = (0..sizes[&topic]).map(|index| (topic, index));
        let size = sizes[&topic] as usize;
        let (each, extra) = (size / audience.len(), size % audience.len());
        for (rank, member) in audience.into_iter().enumerate() {
            targets[member].extend(partitions.by_ref().take(each + usize::from(rank < extra)));
        }
    }
    targets
}
