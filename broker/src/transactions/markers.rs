//! Writing the markers that end a transaction in its partitions.

use std::sync::Arc;
use std::time::Duration;

use kafka_proto::record::{Marker, Outcome, Producer};
use kafka_proto::{ErrorCode, Str};
use log_store::{ActiveProducer, ValidBatch};
use tokio::task::JoinSet;

use super::ledger::Ledger;
use crate::coordinator::Shard;
use crate::{Broker, Refusal, blocking};

const RETRY_BACKOFF: Duration = Duration::from_millis(200);

/// Gives a decided transaction its markers, however long that takes, and completes it.
///
/// It gives up only if the shard has failed, whose successor then starts afresh.
pub(super) async fn finish(
    broker: &Arc<Broker>,
    shard: &Shard<Ledger>,
    id: &Str,
) -> Result<(), ErrorCode> {
    broker.transactions.recover(broker).await;
    // The decision is read behind the gate. A reload can start this twice, and the slower of the
    // two would otherwise end the producer's next transaction.
    let _shut = broker.transactions.gates.shut(id).await;
    let Some(decided) = shard.run(|ledger, _| ledger.get(id).cloned()).await? else {
        return Ok(());
    };
    let Some(outcome) = decided.decision() else { return Ok(()) };
    let marker = Marker { outcome, coordinator_epoch: shard.leader_epoch() };
    let mut writes = JoinSet::new();
    for (topic, index) in decided.partitions.iter() {
        let (broker, producer) = (Arc::clone(broker), decided.producer);
        writes.spawn(async move { insist_on(&broker, &topic, index, producer, marker).await });
    }
    // A write is cancelled only with the runtime, and must not then be taken for done.
    while let Some(written) = writes.join_next().await {
        written.map_err(|_| ErrorCode::NOT_COORDINATOR)?;
    }
    // Nobody waits for this record. Any that rests on it comes later in the same log, and if it is
    // lost the markers are written again, to no effect.
    drop(shard.run(|ledger, step| ledger.complete(step, id)));
    Ok(())
}

/// Goes on until the partition has the marker, or has no use for it.
pub(super) async fn insist_on(
    broker: &Arc<Broker>,
    topic: &str,
    index: i32,
    producer: Producer,
    mut marker: Marker,
) {
    for attempt in 1u64.. {
        let Err(code) = broker.write_marker(topic, index, producer, marker).await else { return };
        match code {
            // The topic has been deleted, or a later marker has ended what this one would.
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::INVALID_PRODUCER_EPOCH => return,
            // A lone node has no rival. The epoch is an operator's, or another cluster's.
            ErrorCode::TRANSACTION_COORDINATOR_FENCED => {
                let known = broker.producers_of(topic, index).await.unwrap_or_default();
                let known = known.iter().filter(|known| known.producer.id == producer.id);
                let epochs = known.map(|known| known.coordinator_epoch);
                if let Some(epoch) = epochs.max().filter(|&e| e > marker.coordinator_epoch) {
                    marker.coordinator_epoch = epoch;
                    continue;
                }
            }
            _ => {}
        }
        if attempt.is_power_of_two() {
            tracing::warn!(
                "cannot yet end the transaction of producer {} in {topic}-{index}: {code}",
                producer.id
            );
        }
        tokio::time::sleep(RETRY_BACKOFF).await;
    }
}

impl Broker {
    /// Ends `producer`'s transaction in one partition, and answers once that is committed.
    pub(crate) async fn write_marker(
        self: &Arc<Self>,
        topic: &str,
        index: i32,
        producer: Producer,
        marker: Marker,
    ) -> Result<(), ErrorCode> {
        let partition = self.topics.by_name(topic)?.partition(index)?.clone();
        if topic == super::OFFSETS_TOPIC {
            self.write_offsets_marker(index, producer, marker).await?;
        } else {
            let batch = ValidBatch::marker(marker, producer, self.config.clock.wall_ms());
            partition.append(batch).await.map_err(|refusal| refusal.code())?;
        }
        // If a power cut took this marker and left the records, the producer's next commit would
        // cover them. Aborts are rare, so they are synced under either durability.
        if marker.outcome == Outcome::Abort {
            let end = partition.log().offsets().high_watermark;
            partition.durable(end).await.map_err(|refusal| refusal.code())?;
        }
        Ok(())
    }

    /// The producers that a partition remembers.
    pub(crate) async fn producers_of(
        &self,
        topic: &str,
        index: i32,
    ) -> Result<Vec<ActiveProducer>, Refusal> {
        let log = self.topics.by_name(topic)?.partition(index)?.online()?.clone();
        // It takes turns with appends.
        Ok(blocking(move || log.producers()).await)
    }
}
