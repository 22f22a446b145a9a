//! A group's offsets, for code in this process that is no member of it.
//!
//! In a cluster, every node but the group's coordinator refuses with NOT_COORDINATOR.

use std::sync::Arc;

use kafka_proto::messages::offset_fetch::RequestGroup;
use kafka_proto::{ErrorCode, Str};

use super::{Catalog, Commit, Committer, NewOffset};
use crate::{Broker, Refusal};

/// A topic, a partition's index, an offset and the text that goes with it.
type Entry = (Str, i32, i64, Str);

impl Broker {
    /// Each of the group's offsets, with its topic and partition before it and its metadata after.
    pub async fn group_offsets(self: &Arc<Self>, group: &str) -> Result<Vec<Entry>, Refusal> {
        let request = RequestGroup::default().group_id(group).topics(None);
        let fetch = self.surely_in_group(group, |groups, _| groups.fetch(&**self, &request, false));
        let entries = fetch.await??.into_iter().flat_map(|topic| {
            topic.partitions.into_iter().map(move |it| {
                let metadata = it.metadata.unwrap_or_default();
                (topic.name.clone(), it.partition_index, it.committed_offset, metadata)
            })
        });
        Ok(entries.filter(|entry| entry.2 >= 0).collect())
    }

    /// Commits offsets in the form that [`group_offsets`](Self::group_offsets) gives. Those in
    /// partitions that do not exist are left out. It is refused while the group has members.
    pub async fn set_group_offsets(
        self: &Arc<Self>,
        group: &str,
        entries: Vec<Entry>,
    ) -> Result<(), Refusal> {
        let offsets = entries.into_iter().filter_map(|(topic, partition, offset, metadata)| {
            let (topic_id, count) = Catalog::find(&**self, &topic)?;
            let new = NewOffset { topic, topic_id, partition, offset, leader_epoch: -1, metadata };
            (0..count).contains(&partition).then_some(new)
        });
        let by = Committer {
            member_id: Str::default(),
            instance_id: None,
            epoch: -1,
            knows_epochs: true,
        };
        let commit =
            Commit { group_id: group.into(), by, retention_ms: -1, offsets: offsets.collect() };
        let outcomes =
            self.surely_in_group(group, |groups, step| groups.commit(step, commit)).await??;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }

    /// Removes the group's offsets in these partitions, if it has any.
    pub async fn delete_group_offsets(
        self: &Arc<Self>,
        group: &str,
        partitions: Vec<(Str, i32)>,
    ) -> Result<(), Refusal> {
        let id = Str::from(group);
        let delete = self.in_group(group, |all, step| all.delete_offsets(step, &id, partitions));
        match delete.await? {
            Err(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(()),
            outcomes => Ok(outcomes?.into_iter().collect::<Result<(), _>>()?),
        }
    }
}
