//! Topics that live for one turn.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use kafka_proto::TopicId;
use kafka_proto::messages::common::CONSUMER_REPLICA_ID;
use kafka_proto::messages::{create_topics, delete_topics, list_offsets, metadata};
use kafka_proto::record::Batch;

use super::link::{Link, check};
use super::{Consumer, Fleet, Ledger, Template};
use crate::retry::{PATIENCE, retry};
use crate::servers::Broker;

/// A topic whose partitions all have their leader.
#[derive(Debug, Clone)]
pub(crate) struct Topic {
    /// Its leader.
    pub(crate) broker: Broker,
    /// Of the brokers that have its replicas.
    pub(super) data_dirs: Vec<PathBuf>,
    pub(crate) name: String,
    pub(super) id: TopicId,
    pub(crate) partitions: i32,
}

impl Topic {
    /// Gives it a name that no other has had.
    pub(crate) fn create(broker: &Broker, partitions: i32) -> Result<Self> {
        let request = create_topics::RequestTopic::default();
        Self::create_as(
            broker,
            request.num_partitions(partitions).replication_factor(1),
            partitions,
        )
    }

    /// `request` says where its replicas go, and `broker` must come to lead them.
    pub(super) fn create_as(
        broker: &Broker,
        request: create_topics::RequestTopic,
        partitions: i32,
    ) -> Result<Self> {
        use create_topics::{CreateTopicsRequest, RequestConfig};

        static CREATED: AtomicU32 = AtomicU32::new(0);
        let mut link = Link::connect(broker.address)?;
        let name = format!("bench{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let settings = broker.topic_settings.iter();
        let topic = request
            .name(name.as_str())
            .configs(settings.map(|&(k, v)| RequestConfig::default().name(k).value(v)));
        let created = link.call(&CreateTopicsRequest::default().topics([topic]))?.topics.remove(0);
        check(created.error_code, "CreateTopics")?;
        let topic = Self::on(broker, name, created.topic_id, partitions);
        retry("a new topic's leaders", || topic.end_offsets_on(&mut link))?;
        Ok(topic)
    }

    /// Looks up one that a connector has made.
    pub(crate) fn find(broker: &Broker, name: &str) -> Result<Self> {
        let request = metadata::MetadataRequest::default()
            .topics([metadata::RequestTopic::default().name(name)])
            .allow_auto_topic_creation(false);
        let found = Link::connect(broker.address)?.call(&request)?.topics.remove(0);
        check(found.error_code, "Metadata")?;
        let partitions = found.partitions.len().try_into()?;
        Ok(Self::on(broker, name.to_owned(), found.topic_id, partitions))
    }

    fn on(broker: &Broker, name: String, id: TopicId, partitions: i32) -> Self {
        Self {
            broker: broker.clone(),
            data_dirs: vec![broker.data_dir.clone()],
            name,
            id,
            partitions,
        }
    }

    /// Makes one for the time of `work`.
    pub(crate) fn scoped<T>(
        broker: &Broker,
        partitions: i32,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let topic = Self::create(broker, partitions)?;
        let done = work(&topic)?;
        topic.delete()?;
        Ok(done)
    }

    /// Waits for its files to go too, so that the kernel drops their pages instead of writing them
    /// out during another turn.
    pub(crate) fn delete(&self) -> Result<()> {
        let request = delete_topics::DeleteTopicsRequest::default()
            .topics([delete_topics::RequestTopic::default().topic_id(self.id)])
            .timeout_ms(PATIENCE.as_millis() as i32);
        let response = Link::connect(self.broker.address)?.call(&request)?;
        check(response.responses[0].error_code, "DeleteTopics")?;
        retry("a deleted topic's files to go", || {
            ensure!(self.directories()?.is_empty(), "they are still there");
            Ok(())
        })
    }

    /// Where the brokers keep its partitions.
    pub(crate) fn directories(&self) -> Result<Vec<PathBuf>> {
        let (prefix, mut found) = (format!("{}-", self.name), Vec::new());
        for data_dir in &self.data_dirs {
            for entry in fs::read_dir(data_dir)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&prefix) {
                    found.push(entry.path());
                }
            }
        }
        Ok(found)
    }

    /// How many offsets are committed in all its partitions together.
    pub(crate) fn len(&self) -> Result<u64> {
        Ok(self.end_offsets()?.iter().sum::<i64>().try_into()?)
    }

    /// By partition.
    pub(crate) fn end_offsets(&self) -> Result<Vec<i64>> {
        self.end_offsets_on(&mut Link::connect(self.broker.address)?)
    }

    fn end_offsets_on(&self, link: &mut Link) -> Result<Vec<i64>> {
        use list_offsets::{LATEST, ListOffsetsRequest, RequestPartition, RequestTopic};

        let query = |index| RequestPartition::default().partition_index(index).timestamp(LATEST);
        let topic = RequestTopic::default()
            .name(self.name.as_str())
            .partitions((0..self.partitions).map(query));
        let request = ListOffsetsRequest::default().replica_id(CONSUMER_REPLICA_ID).topics([topic]);
        let mut ends = vec![0; self.partitions as usize];
        for answer in link.call(&request)?.topics.remove(0).partitions {
            check(answer.error_code, "ListOffsets")?;
            ends[answer.partition_index as usize] = answer.offset;
        }
        Ok(ends)
    }

    /// Sends the batch to every partition, in one request, and waits for the answer.
    pub(crate) fn store(&self, batch: &Template) -> Result<Ledger> {
        let mut fleet = Fleet::connect(self, 1)?;
        fleet.try_send(0, batch, self.partitions)?;
        fleet.finish().map(|()| fleet.written)
    }

    /// Fetches all that it holds.
    pub(crate) fn read(&self, visit: impl FnMut(&Batch) -> Result<()>) -> Result<Ledger> {
        Consumer::connect(self)?.read_to(&self.end_offsets()?, visit)
    }

    /// Fails unless it holds exactly what was acknowledged.
    pub(crate) fn verify(&self, written: &Ledger) -> Result<()> {
        written.verify(&self.read(|_| Ok(()))?)
    }
}
