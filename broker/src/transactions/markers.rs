//! Writing the markers that end a transaction in its partitions.
//!
//! A marker ends whichever transaction its producer has open, so one that came late would cut the
//! next in two. A partition refuses it if it has had one under a higher coordinator epoch. So the
//! epoch rises not only with each coordinator, but whenever a marker may have gone astray. Each
//! rise is committed before it is used, which a coordinator that has been replaced cannot do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use kafka_proto::messages::write_txn_markers::{RequestMarker, RequestTopic, ResponseMarker};
use kafka_proto::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_proto::record::{Marker, Outcome, Producer};
use kafka_proto::{ErrorCode, Str};
use log_store::ActiveProducer;

use super::Partitions;
use super::courier::{Parcel, Undelivered};
use super::ledger::{Decided, Ledger};
use crate::coordinator::{Machine, Shard};
use crate::partition::Acks;
use crate::{Broker, Partition, Pending, Refusal, blocking};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// An election takes fewer tries than this, and is not worth a warning.
const QUIET_TRIES: u32 = 32;

/// One transaction's markers on their way.
pub(super) struct Delivery<'a> {
    broker: &'a Arc<Broker>,
    producer: Producer,
    /// The partitions that still need theirs.
    left: Partitions,
    tries: u32,
}

/// Gives a decided transaction its markers, however long that takes, and completes it.
///
/// It gives up only if the shard has ended, whose successor then starts afresh.
pub(super) async fn finish(
    broker: &Arc<Broker>,
    shard: &Shard<Ledger>,
    Decided { id, is_inherited, .. }: &Decided,
) -> Result<(), ErrorCode> {
    broker.transactions.recover(broker).await;
    let raise = |by| shard.run(move |ledger, step| ledger.raise_epoch(step, id, by));
    // An earlier shard of the same leader epoch may have markers on their way.
    let Some(decided) = raise(i32::from(*is_inherited)).await? else { return Ok(()) };
    let Some(outcome) = decided.decision() else { return Ok(()) };
    let mut delivery = Delivery::new(broker, decided.producer, decided.partitions);
    let (mut surplus, mut stride) = (decided.epoch_surplus, 1);
    loop {
        let coordinator_epoch = shard.leader_epoch().saturating_add(surplus);
        let failures = delivery.attempt(Marker { outcome, coordinator_epoch }).await;
        if failures.is_empty() {
            break;
        }
        // Unless we have been replaced, the higher epoch is an operator's or another cluster's.
        if failures.contains(&ErrorCode::TRANSACTION_COORDINATOR_FENCED) {
            surplus = raise(stride).await?.map_or(surplus, |raised| raised.epoch_surplus);
            stride = stride.saturating_mul(2);
        } else if failures.contains(&ErrorCode::NETWORK_EXCEPTION) {
            surplus = raise(1).await?.map_or(surplus, |raised| raised.epoch_surplus);
        }
        delivery.pause().await;
    }
    // Nobody waits for this record. Any that rests on it comes later in the same log, and if it is
    // lost the markers are written again, to no effect.
    drop(shard.run(|ledger, step| ledger.complete(step, id)));
    Ok(())
}

impl<'a> Delivery<'a> {
    pub(super) fn new(broker: &'a Arc<Broker>, producer: Producer, left: Partitions) -> Self {
        Self { broker, producer, left, tries: 0 }
    }

    /// Sends the marker to the leaders of the partitions that lack it, and gives what went wrong.
    /// NETWORK_EXCEPTION stands for one that may still arrive.
    pub(super) async fn attempt(&mut self, marker: Marker) -> Vec<ErrorCode> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for (topic, index) in self.left.iter() {
            by_leader.entry(self.leader_of(&topic, index)).or_default().push((topic, index));
        }
        let sends = by_leader.iter().map(|(&leader, places)| self.send(leader, places, marker));
        let codes = join_all(sends).await.into_iter().flatten();
        let mut failed: Vec<_> = by_leader.into_values().flatten().zip(codes).collect();
        // Under the second code, a later marker has ended what this one would.
        failed.retain(|(_, code)| {
            ![ErrorCode::NONE, ErrorCode::INVALID_PRODUCER_EPOCH].contains(code)
        });
        self.tries = self.tries.saturating_add(1);
        if let Some(((topic, index), code)) = failed.first()
            && self.tries.is_power_of_two()
            && (self.tries >= QUIET_TRIES || self.broker.cluster().is_none())
        {
            let id = self.producer.id;
            tracing::warn!(
                "cannot yet end the transaction of producer {id} in {topic}-{index}: {code}"
            );
        }
        let (left, codes): (Vec<_>, _) = failed.into_iter().unzip();
        self.left = left.into_iter().collect();
        codes
    }

    pub(super) async fn pause(&self) {
        tokio::time::sleep(FIRST_PAUSE.saturating_mul(self.tries).min(LONGEST_PAUSE)).await;
    }

    fn leader_of(&self, topic: &str, index: i32) -> Result<i32, Absent> {
        let topic = self.broker.topic(topic).ok_or(Absent::Partition)?;
        let partition = topic.any_partition(index).or(Err(Absent::Partition))?;
        partition.placement().leader.ok_or(Absent::Leader)
    }

    /// Gives a code for each place, in order.
    async fn send(
        &self,
        leader: Result<i32, Absent>,
        places: &[(Str, i32)],
        marker: Marker,
    ) -> Vec<ErrorCode> {
        match leader {
            Ok(node) if node == self.broker.identity.node_id => {
                let writes = places.iter().map(|(topic, index)| {
                    self.broker.write_marker(topic, *index, self.producer, marker)
                });
                join_all(writes).await.into_iter().map(|it| it.err().unwrap_or_default()).collect()
            }
            Ok(node) => self.send_to(node, places, marker).await,
            Err(Absent::Leader) => vec![ErrorCode::LEADER_NOT_AVAILABLE; places.len()],
            // The topic has been deleted, unless this node has yet to hear of it.
            Err(Absent::Partition) => {
                let is_current = self.broker.cluster().is_none()
                    || self.broker.blocking(|it| it.metadata.update(|_| Ok(()))).await.is_ok();
                let code = |(topic, index): &(Str, i32)| match self.leader_of(topic, *index) {
                    Err(Absent::Partition) if is_current => ErrorCode::NONE,
                    _ => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                };
                places.iter().map(code).collect()
            }
        }
    }

    async fn send_to(&self, node: i32, places: &[(Str, i32)], marker: Marker) -> Vec<ErrorCode> {
        let topics = places.chunk_by(|a, b| a.0 == b.0).map(|places| {
            let indexes = places.iter().map(|(_, index)| *index);
            RequestTopic::default().name(&places[0].0).partition_indexes(indexes)
        });
        let parcel = RequestMarker::default()
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch)
            .transaction_result(marker.outcome == Outcome::Commit)
            .coordinator_epoch(marker.coordinator_epoch)
            .topics(topics);
        let transactions = &self.broker.transactions;
        let courier =
            if self.tries == 0 { &transactions.markers } else { &transactions.stragglers };
        let mut codes = match courier.send(self.broker, node, parcel).await {
            Ok(receipt) => {
                let outcomes = receipt.topics.into_iter().flat_map(|topic| topic.partitions);
                outcomes.map(|outcome| outcome.error_code).collect()
            }
            Err(Undelivered::Returned) => vec![ErrorCode::BROKER_NOT_AVAILABLE; places.len()],
            Err(Undelivered::Lost) => Vec::new(),
        };
        codes.resize(places.len(), ErrorCode::NETWORK_EXCEPTION);
        codes
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Absent {
    Partition,
    Leader,
}

impl Parcel for RequestMarker {
    type Request = WriteTxnMarkersRequest;
    type Receipt = ResponseMarker;

    fn pack(parcels: Vec<Self>) -> WriteTxnMarkersRequest {
        WriteTxnMarkersRequest::default().markers(parcels)
    }

    fn unpack(response: WriteTxnMarkersResponse) -> Result<Vec<ResponseMarker>, ErrorCode> {
        Ok(response.markers)
    }
}

impl Broker {
    /// Ends `producer`'s transaction in a partition that is led here, and answers once that is
    /// committed.
    pub(crate) async fn write_marker(
        self: &Arc<Self>,
        topic: &str,
        index: i32,
        producer: Producer,
        marker: Marker,
    ) -> Result<(), ErrorCode> {
        let append = |partition: &Partition, acks| partition.append_marker(producer, marker, acks);
        self.write_marker_by(topic, index, producer, marker, append).await
    }

    /// The same, with `append` to queue it.
    pub(super) async fn write_marker_by(
        self: &Arc<Self>,
        topic: &str,
        index: i32,
        producer: Producer,
        marker: Marker,
        append: impl FnOnce(&Partition, Acks) -> Pending,
    ) -> Result<(), ErrorCode> {
        let partition = self.topics.by_name(topic)?.partition(index)?.clone();
        let shard = match topic {
            super::OFFSETS_TOPIC => Some(self.groups.shard(self, index).await?),
            _ => None,
        };
        let deadline = self.cluster().map(|_| Instant::now() + self.config.settings.commit_time());
        let appended = append(&partition, Acks::All(deadline));
        let stored = appended.await.map_err(|refusal| refusal.code())?;
        // In this order a stale marker, which only the log can tell, does not cost a reload.
        if let Some(shard) = shard {
            shard.run(|groups, _| groups.apply_marker(producer.id, marker.outcome)).await?;
        }
        // If a power cut took this marker and left the records, the producer's next commit would
        // cover them. Aborts are rare, so they are synced under either durability.
        if marker.outcome == Outcome::Abort {
            partition.durable(stored.next_offset).await.map_err(|refusal| refusal.code())?;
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
