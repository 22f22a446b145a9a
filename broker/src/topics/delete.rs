//! Deleting topics.

use std::sync::Arc;

use kafka_proto::TopicId;
use log_store::Log;

use super::{Definition, Topic, is_internal};
use crate::error::refuse;
use crate::{Broker, Refusal};

impl Broker {
    /// Deletes a topic with all its records, and every group's offsets in it. The name is free again when this returns.
    pub async fn delete_topic(self: &Arc<Self>, id: TopicId) -> Result<(), Refusal> {
        let topic = self.topics.by_id(id)?;
        self.blocking(move |broker| {
            let _one_at_a_time = broker.topics.changing.lock();
            let topic = broker.topics.by_id(id)?;
            let name = topic.name();
            if is_internal(name) {
                refuse!(INVALID_REQUEST, "topic {name} is internal, and cannot be deleted");
            }
            broker.with_room(|| broker.erase(&topic))
        })
        .await?;
        self.drop_offsets_of(topic.name(), id).await;
        Ok(())
    }

    fn erase(&self, topic: &Topic) -> Result<(), Refusal> {
        let name = topic.name();
        // From this write on the topic is gone: if we crash, the next start does the rest.
        let doomed = Definition { deleted: true, ..topic.definition.clone() };
        self.metadata.write(&[Definition::change(name, Some(&doomed))])?;
        self.topics.remove(topic);

        let logs: Vec<Log> = topic.partitions.iter().map(|p| p.log().clone()).collect();
        let removed = self.store.delete(&logs).map_err(Refusal::from);
        topic.partitions.iter().for_each(|partition| partition.wake_watchers());
        match removed.and_then(|()| self.metadata.write(&[Definition::change(name, None)])) {
            Ok(()) => tracing::info!("topic {name} is deleted"),
            Err(refusal) => tracing::warn!(
                "topic {name} is deleted, but its files stay until the next start: {refusal}"
            ),
        }
        Ok(())
    }
}
