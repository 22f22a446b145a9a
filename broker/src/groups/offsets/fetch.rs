//! Reading offsets.

use std::collections::HashSet;

use kafka_proto::ErrorCode;
use kafka_proto::messages::offset_fetch::{RequestGroup, ResponsePartition, ResponseTopic};

use super::{Offsets, Place};
use crate::groups::group::Kind;
use crate::groups::record::OffsetValue;
use crate::groups::{Catalog, Groups};

impl Groups {
    /// OffsetFetch, for one group. A group that does not exist has no offsets, and that is no error.
    pub(crate) fn fetch(
        &self,
        catalog: &dyn Catalog,
        request: &RequestGroup,
        require_stable: bool,
    ) -> Result<Vec<ResponseTopic>, ErrorCode> {
        let (group, none) = (self.groups.get(&request.group_id), Offsets::default());
        if let Some(Kind::Consumer(consumer)) = group.map(|group| &group.kind) {
            consumer.admit_fetch(request.member_id.as_ref(), request.member_epoch)?;
        }
        let offsets = group.map_or(&none, |group| &group.offsets);
        let entry = |place: &Place| offsets.describe(catalog, place, require_stable);

        let Some(wanted) = &request.topics else {
            let places = offsets.committed.keys();
            let places: Vec<_> = places.filter(|at| offsets.get(catalog, at).is_some()).collect();
            let topics = places.chunk_by(|a, b| a.0 == b.0).map(|places| {
                let topic = ResponseTopic::default().name(&places[0].0);
                topic.partitions(places.iter().copied().map(entry))
            });
            return Ok(topics.collect());
        };
        // Four bytes of request can bring thousands of reply, so they do that only once.
        let mut seen = HashSet::new();
        let topics = wanted.iter().map(|topic| {
            let places = topic.partition_indexes.iter().map(|&index| (topic.name.clone(), index));
            let entries = places.filter(|place| seen.insert(place.clone())).map(|at| entry(&at));
            ResponseTopic::default().name(&topic.name).partitions(entries)
        });
        Ok(topics.collect())
    }
}

impl Offsets {
    /// The offset in force, unless it is from an earlier topic of the same name.
    fn get(&self, catalog: &dyn Catalog, place: &Place) -> Option<&OffsetValue> {
        self.committed
            .get(place)
            .map(|entry| &entry.value)
            .filter(|value| catalog.find(&place.0).is_none_or(|(id, _)| value.is_for(id)))
    }

    fn describe(
        &self,
        catalog: &dyn Catalog,
        place: &Place,
        require_stable: bool,
    ) -> ResponsePartition {
        let entry = ResponsePartition::default().partition_index(place.1);
        let nothing = entry.committed_offset(-1).metadata("");
        if require_stable && self.is_pending(place) {
            return nothing.error_code(ErrorCode::UNSTABLE_OFFSET_COMMIT);
        }
        match self.get(catalog, place) {
            Some(value) => nothing
                .committed_offset(value.offset)
                .committed_leader_epoch(value.leader_epoch)
                .metadata(&value.metadata),
            None => nothing,
        }
    }
}
