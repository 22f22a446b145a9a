//! The bridge's view of partitions, over the broker in this process.

mod consumer;

use std::collections::HashMap;
use std::fmt::Display;
use std::future::ready;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use bridge::config::TopicCreation;
use bridge::partitions::{Consumer, PartitionError, PartitionId, Partitions, Reply, Topic, Writer};
use broker::{Appender, Broker, Hold, NewTopic, Partition, Pending, Refusal};
use bytes::Bytes;
use kafka_proto::ErrorCode;
use kafka_proto::record::{BatchBuilder, Producer};
use parking_lot::Mutex;

/// Appends straight to the broker's partitions, with no Kafka client in between.
pub(crate) struct LocalPartitions {
    broker: Arc<Broker>,
    /// The latest writer of each name. Those of an earlier process need no fence, being dead.
    producers: Arc<Mutex<HashMap<String, Producer>>>,
    holds: Mutex<HashMap<String, Vec<Hold>>>,
}

impl LocalPartitions {
    pub(crate) fn new(broker: Arc<Broker>) -> Self {
        Self { broker, producers: Arc::default(), holds: Mutex::default() }
    }
}

/// A topic that exists is left as it is.
pub(crate) async fn find_or_create(
    broker: &Arc<Broker>,
    new: NewTopic,
) -> Result<Arc<broker::Topic>, Refusal> {
    let name = new.name.clone();
    if let Some(topic) = broker.topic(&name) {
        return Ok(topic);
    }
    // Someone else may create it at the same moment.
    broker.create_topic(new).await.or_else(|why| broker.topic(&name).ok_or(why))
}

impl Partitions for LocalPartitions {
    fn describe(&self, topic: &str) -> Reply<Option<Topic>> {
        Box::pin(ready(Ok(self.broker.topic(topic).map(|topic| describe(&topic)))))
    }

    fn create(&self, topic: &str, settings: &TopicCreation) -> Reply<Topic> {
        let (broker, name, mut new) = (self.broker.clone(), topic.to_owned(), NewTopic::new(topic));
        (new.partitions, new.replication_factor) =
            (settings.partitions, settings.replication_factor);
        new.settings = settings.settings.clone();
        Box::pin(async move {
            let topic = find_or_create(&broker, new).await;
            topic.map(|topic| describe(&topic)).map_err(|refusal| match refusal.code() {
                // The nodes that are missing may be starting, and etcd may be mended.
                ErrorCode::INVALID_REPLICATION_FACTOR
                | ErrorCode::BROKER_NOT_AVAILABLE
                | ErrorCode::UNKNOWN_SERVER_ERROR
                    if broker.cluster().is_some() =>
                {
                    PartitionError::Unavailable(format!("{name}: {refusal}"))
                }
                _ => failure(name, &refusal),
            })
        })
    }

    fn offsets(&self, id: &PartitionId) -> Reply<Range<i64>> {
        let offsets = find(&self.broker, id)
            .and_then(|partition| partition.offsets().map_err(|refusal| failure(id, &refusal)));
        Box::pin(ready(offsets))
    }

    fn read(&self, id: &PartitionId, offset: i64, max_bytes: usize) -> Reply<Bytes> {
        let (partition, id) = (find(&self.broker, id), id.clone());
        Box::pin(async move {
            partition?.read(offset, max_bytes).await.map_err(|why| failure(id, &why))
        })
    }

    fn durable(&self, id: &PartitionId, end: i64) -> Reply<()> {
        let synced = end_of(id, find(&self.broker, id).map(|partition| partition.durable(end)));
        Box::pin(async { synced.await.map(drop) })
    }

    fn hold(&self, holder: &str, from: &[(PartitionId, i64)]) {
        // The new holds are in place before the old ones go.
        let hold =
            |(id, offset): &(PartitionId, i64)| Some(find(&self.broker, id).ok()?.hold(*offset));
        let holds: Vec<_> = from.iter().filter_map(hold).collect();
        match holds.is_empty() {
            true => self.holds.lock().remove(holder),
            false => self.holds.lock().insert(holder.to_owned(), holds),
        };
    }

    fn writer(&self, name: &str) -> Reply<Arc<dyn Writer>> {
        let (broker, producers, name) =
            (self.broker.clone(), self.producers.clone(), name.to_owned());
        Box::pin(async move {
            let successor = producers.lock().get_mut(&name).and_then(|last| {
                last.epoch = last.epoch.checked_add(1)?;
                Some(*last)
            });
            let producer = match successor {
                Some(producer) => producer,
                None => {
                    let id = broker
                        .new_producer_id()
                        .await
                        .map_err(|why| failure("a producer id", &why))?;
                    let producer = Producer { id, epoch: 0 };
                    producers.lock().insert(name, producer);
                    producer
                }
            };
            Ok(Arc::new(LocalWriter { broker, producer, fenced: Mutex::default() }) as _)
        })
    }

    fn consumer(&self, group: &str) -> Arc<dyn Consumer> {
        Arc::new(consumer::LocalConsumer { broker: self.broker.clone(), group: group.into() })
    }
}

struct LocalWriter {
    broker: Arc<Broker>,
    producer: Producer,
    /// With the sequence number of the next record.
    fenced: Mutex<HashMap<PartitionId, (Appender, i32)>>,
}

impl Writer for LocalWriter {
    fn producer(&self) -> Producer {
        self.producer
    }

    fn fence(&self, id: &PartitionId) -> Reply<i64> {
        let fence = |partition: Partition| {
            let mut fenced = self.fenced.lock();
            fenced
                .entry(id.clone())
                .or_insert_with(|| (partition.appender(), 0))
                .0
                .fence(self.producer)
        };
        end_of(id, find(&self.broker, id).map(fence))
    }

    fn append(&self, id: &PartitionId, mut batch: BatchBuilder) -> Reply<i64> {
        let mut fenced = self.fenced.lock();
        let Some((appender, sequence)) = fenced.get_mut(id) else {
            return end_of(
                id,
                Err(PartitionError::Unavailable(format!("{id} has not been fenced"))),
            );
        };
        batch.set_producer(self.producer, *sequence);
        *sequence = sequence.wrapping_add(batch.len() as i32) & i32::MAX;
        let queued = batch.finish().map(|batch| appender.append(batch));
        if queued.is_err() {
            // The appender never saw this batch, and would let the next leave a hole.
            fenced.remove(id);
        }
        end_of(id, queued.map_err(|why| PartitionError::Refused(format!("{id}: {why}"))))
    }
}

pub(crate) fn describe(topic: &broker::Topic) -> Topic {
    let config = topic.config();
    Topic {
        id: topic.id(),
        partitions: NonZeroU32::new(topic.partitions().len() as u32)
            .expect("a topic has a partition"),
        // No batch may be larger than a segment either.
        max_batch_bytes: config.max_message_bytes.min(config.segment_bytes) as usize,
        compacted: config.cleanup_policy.compact,
    }
}

fn find(broker: &Broker, id: &PartitionId) -> Result<Partition, PartitionError> {
    (broker.topic(&id.topic).and_then(|topic| topic.partitions().get(id.index as usize).cloned()))
        .ok_or_else(|| PartitionError::Unavailable(format!("the partition {id} does not exist")))
}

/// The offset that follows some queued work.
fn end_of(id: &PartitionId, queued: Result<Pending, PartitionError>) -> Reply<i64> {
    let id = id.clone();
    Box::pin(async move { queued?.await.map(|it| it.next_offset).map_err(|why| failure(id, &why)) })
}

fn failure(subject: impl Display, refusal: &Refusal) -> PartitionError {
    let text = format!("{subject}: {refusal}");
    match refusal.code() {
        ErrorCode::INVALID_PRODUCER_EPOCH => PartitionError::Fenced(text),
        // A recovery puts both of these right.
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::OFFSET_OUT_OF_RANGE => {
            PartitionError::Unavailable(text)
        }
        code if code.is_retriable() => PartitionError::Unavailable(text),
        _ => PartitionError::Refused(text),
    }
}
