//! Seeding topics and reading them back, without a socket, so that no fault gets in the way.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use broker::{NewTopic, Partition, Refusal, Topic, blocking};
use kafka_proto::record::{BatchBuilder, Header, partition_for_key};
use log_store::Rejection;
use tokio::time::Instant;

use super::error::{Error, Result};
use super::{Fixture, Record};
use crate::local_partitions::find_or_create;

/// A Java producer's `batch.size`, so that seeded data looks like produced data.
const BATCH_BYTES: usize = 16 << 10;
const POLL: Duration = Duration::from_millis(2);

impl Fixture {
    pub(crate) async fn create_topic(&self, new: NewTopic) -> Result<()> {
        Ok(self.node().await?.broker.create_topic(new).await.map(drop)?)
    }

    /// Gives the records back with their partitions, offsets and times.
    pub(crate) async fn seed(&self, name: &str, mut records: Vec<Record>) -> Result<Vec<Record>> {
        if broker::is_internal_topic(name) {
            return Err(Error::InternalTopic(name.into()));
        }
        let node = self.node().await?;
        let topic = find_or_create(&node.broker, NewTopic::new(name)).await?;
        let mut by_partition: BTreeMap<usize, Vec<&mut Record>> = BTreeMap::new();
        for record in &mut records {
            record.timestamp_ms.get_or_insert_with(|| self.now_ms());
            by_partition.entry(place(&topic, record)?).or_default().push(record);
        }
        let max_bytes = usize::try_from(topic.config().max_message_bytes).unwrap_or(0);
        for (index, mut records) in by_partition {
            append(&topic.partitions()[index], &mut records, BATCH_BYTES.min(max_bytes)).await?;
        }
        Ok(records)
    }

    pub(crate) async fn records(&self, name: &str) -> Result<Vec<Record>> {
        let node = self.node().await?;
        read(node.broker.topic(name).ok_or_else(|| Error::NotFound(format!("topic {name}")))?).await
    }

    /// It waits for the topic too, and through restarts.
    pub(crate) async fn wait_for_records(
        &self,
        name: &str,
        at_least: usize,
        timeout: Duration,
    ) -> Result<Vec<Record>> {
        let started = Instant::now();
        loop {
            let node = self.node().await?;
            let (looked, is_late) = (Instant::now(), started.elapsed() >= timeout);
            let mut state = format!("there is no topic {name}");
            if let Some(topic) = node.broker.topic(name)
                && (is_late || most_records(&topic) >= at_least)
            {
                let records = read(topic).await?;
                if records.len() >= at_least {
                    return Ok(records);
                }
                state = format!("topic {name} has {} of {at_least} records", records.len());
            }
            if is_late {
                return Err(Error::TimedOut { waited: timeout, state });
            }
            drop(node);
            // A large topic behind an open transaction must not be read without a pause.
            let left = timeout.saturating_sub(started.elapsed());
            tokio::time::sleep(POLL.max(looked.elapsed() * 4).min(left)).await;
        }
    }
}

/// An upper bound that costs no read. Markers, aborts and compaction leave fewer.
fn most_records(topic: &Topic) -> usize {
    let spans = topic.partitions().iter().flat_map(Partition::offsets);
    spans.map(|Range { start, end }| (end - start) as usize).sum()
}

async fn read(topic: Arc<Topic>) -> Result<Vec<Record>> {
    blocking(move || {
        let mut records = Vec::new();
        for (partition, index) in topic.partitions().iter().zip(0..) {
            for record in partition.reader() {
                records.push(Record::stored(record.map_err(Refusal::from)?, index));
            }
        }
        Ok(records)
    })
    .await
}

fn place(topic: &Topic, record: &mut Record) -> Result<usize> {
    let count = NonZeroU32::new(topic.partitions().len() as u32).unwrap_or(NonZeroU32::MIN);
    let by_key = || record.key.as_ref().map_or(0, |key| partition_for_key(key, count) as i32);
    let index = *record.partition.get_or_insert_with(by_key);
    let found = usize::try_from(index).ok().filter(|&index| index < topic.partitions().len());
    found.ok_or_else(|| {
        Error::NotFound(format!("partition {index} in topic {}, which has {count}", topic.name()))
    })
}

async fn append(
    partition: &Partition,
    records: &mut [&mut Record],
    max_bytes: usize,
) -> Result<()> {
    let (appender, mut next) = (partition.appender(), 0);
    while next < records.len() {
        let mut builder = BatchBuilder::new();
        for record in &records[next..] {
            let headers = record.headers.iter();
            let headers: Vec<_> = headers
                .map(|(name, value)| Header { key: name.as_bytes(), value: value.as_deref() })
                .collect();
            let time = record.timestamp_ms.unwrap_or_default();
            let (key, value) = (record.key.as_deref(), record.value.as_deref());
            if !builder.is_empty() && builder.size_with(time, key, value, &headers) > max_bytes {
                break;
            }
            builder.push(time, key, value, &headers);
        }
        let batched = &mut records[next..next + builder.len()];
        next += batched.len();
        let batch = builder.finish().map_err(|error| Refusal::from(Rejection::from(error)))?;
        let stored = appender.append(batch).await?;
        for (record, offset) in batched.iter_mut().zip(stored.base_offset..) {
            record.offset = Some(offset);
            record.timestamp_ms = stored.log_append_time.or(record.timestamp_ms);
        }
    }
    Ok(())
}
