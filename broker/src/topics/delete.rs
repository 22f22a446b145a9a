//! Deleting topics.

use std::sync::Arc;

use kafka_proto::TopicId;
use log_store::Log;

use super::{Definition, Topic, is_internal};
use crate::cluster::Tombstone;
use crate::error::refuse;
use crate::metadata::Update;
use crate::{Broker, Refusal};

impl Broker {
    /// Deletes a topic with all its records, and every group's offsets in it. The name is free again when this returns.
    pub async fn delete_topic(self: &Arc<Self>, id: TopicId) -> Result<(), Refusal> {
        let topic = self.topics.by_id(id)?;
        let delete = move |broker: &Self, update: &Update<'_>| {
            let topic = broker.topics.by_id(id)?;
            let name = topic.name();
            if is_internal(name) {
                refuse!(INVALID_REQUEST, "topic {name} is internal, and cannot be deleted");
            }
            if broker.cluster.is_none() {
                return broker.with_room(|| broker.erase(update, &topic));
            }
            let tombstone = Tombstone { deleted_ms: broker.config.clock.wall_ms() };
            update.write(&[Definition::change(name, None), Tombstone::change(id, Some(&tombstone))])
        };
        self.changing(move |broker| broker.metadata.update(|update| delete(broker, update)))
            .await?;
        self.drop_offsets_of(topic.name(), id).await;
        Ok(())
    }

    fn erase(&self, update: &Update<'_>, topic: &Topic) -> Result<(), Refusal> {
        let name = topic.name();
        // From this write on the topic is gone: if we crash, the next start does the rest.
        let doomed = Definition { deleted: true, ..topic.definition.clone() };
        update.write(&[Definition::change(name, Some(&doomed))])?;
        self.topics.remove(topic);

        let logs: Vec<Log> = topic.partitions.iter().map(|p| p.log().clone()).collect();
        let removed = self.store.delete(&logs).map_err(Refusal::from);
        topic.partitions.iter().for_each(|partition| partition.wake_watchers());
        match removed.and_then(|()| update.write(&[Definition::change(name, None)])) {
            Ok(()) => tracing::info!("topic {name} is deleted"),
            Err(refusal) => tracing::warn!(
                "topic {name} is deleted, but its files stay until the next start: {refusal}"
            ),
        }
        Ok(())
    }
}
