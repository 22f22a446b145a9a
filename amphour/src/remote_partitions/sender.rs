//! The task that empties a writer's lanes, in rounds of a few requests for each leader. What
//! this process leads itself needs no request.

use std::sync::Arc;

use bridge::partitions::PartitionError;
use kafka_client::{Error, TopicPartition};
use kafka_proto::messages::produce::{
    ACKS_ALL, ProduceRequest, ProduceResponse, RequestPartition, RequestTopic,
};
use kafka_proto::record::BatchBuilder;
use kafka_proto::{ApiKey, ErrorCode, Str, TopicId};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::claim::Claim;
use super::lanes::{Flight, Lanes, ReplyTo};
use super::link::{Link, not_yet};
use super::{home, now_ms};

pub(super) enum Order {
    /// These partitions have the writer's marker.
    Open {
        partitions: Vec<TopicPartition>,
        topic_id: TopicId,
        marked_ms: i64,
    },
    Append {
        at: TopicPartition,
        batch: BatchBuilder,
        reply: ReplyTo,
    },
    Fail(PartitionError),
}

pub(super) struct Sender {
    pub(super) link: Link,
    pub(super) claim: Arc<Claim>,
    pub(super) lanes: Lanes,
}

/// What one leader is sent in a round. A request holds one batch of a partition at most, so the
/// first has the first batch of each, and so on.
struct Shipment {
    leader: Str,
    flights: Vec<(TopicPartition, TopicId, Flight)>,
}

enum Fate {
    /// For each flight, the first offset of each batch. Nothing need follow a failure.
    Sent(Vec<Vec<kafka_client::Result<i64>>>),
    Unsent(Error),
    /// Getting ready took so long that the lanes have to decide again.
    Late,
    Forbidden(PartitionError),
}

impl Sender {
    pub(super) async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        let mut retries = self.link.retries();
        loop {
            while let Ok(order) = orders.try_recv() {
                self.obey(order);
            }
            let waiting = self.lanes.waiting();
            if waiting.is_empty() {
                retries.end();
                let Some(order) = orders.recv().await else { return };
                self.obey(order);
                continue;
            }
            let Err(error) = self.round(&waiting).await else {
                retries.end();
                continue;
            };
            waiting.iter().for_each(|at| self.link.client.forget(&at.topic));
            if let Err(error) = retries.wait_after(error).await {
                self.lanes.fail_all(self.claim.judge(error).await);
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Open { partitions, topic_id, marked_ms } => {
                partitions.into_iter().for_each(|at| self.lanes.open(at, topic_id, marked_ms));
            }
            Order::Append { at, batch, reply } => self.lanes.push(&at, batch, reply, now_ms()),
            Order::Fail(failure) => self.lanes.fail_all(failure),
        }
    }

    /// Gives a reason to pause, if some batch has to be tried again.
    async fn round(&mut self, waiting: &[TopicPartition]) -> kafka_client::Result<()> {
        let routes = self.link.client.routes(waiting).await?;
        let (mut shipping, now_ms) = (JoinSet::new(), now_ms());
        for (leader, topics) in routes.leaders {
            let mut flights = Vec::new();
            for (topic, led) in topics {
                flights.extend(led.partitions.iter().filter_map(|&index| {
                    let at = TopicPartition::new(topic.clone(), index);
                    self.lanes.flight(&at, led.id, now_ms).map(|flight| (at, led.id, flight))
                }));
            }
            let (link, claim) = (self.link.clone(), Arc::clone(&self.claim));
            shipping.spawn(async move {
                let shipment = Shipment { leader, flights };
                let fate = shipment.send(&link, &claim).await;
                (shipment, fate.unwrap_or_else(Fate::Unsent))
            });
        }
        let mut outcome = routes.lost.into_iter().next().map_or(Ok(()), |(_, error)| Err(error));
        while let Some(Ok((shipment, fate))) = shipping.join_next().await {
            match fate {
                Fate::Sent(answers) => outcome = self.settle(&shipment, answers).await.and(outcome),
                Fate::Unsent(error) => outcome = Err(error),
                Fate::Late => {}
                Fate::Forbidden(failure) => self.lanes.fail_all(failure),
            }
        }
        outcome
    }

    async fn settle(
        &mut self,
        shipment: &Shipment,
        answers: Vec<Vec<kafka_client::Result<i64>>>,
    ) -> kafka_client::Result<()> {
        let mut outcome = Ok(());
        for ((at, _, flight), answers) in shipment.flights.iter().zip(answers) {
            self.lanes.sent(at, flight.batches.len());
            // After one batch of a partition has failed, the answers for the next say nothing new.
            let commit = |answer: Result<_, _>| answer.map(|it| self.lanes.committed(at, it));
            match answers.into_iter().try_for_each(commit) {
                Ok(()) => {}
                Err(error) if error.is_retriable() || error.code().is_none() => {
                    outcome = Err(error)
                }
                Err(error) => self.lanes.fail(at, &self.claim.judge(error).await),
            }
        }
        outcome
    }
}

impl Shipment {
    fn at_depth(&self, depth: usize) -> impl Iterator<Item = &(TopicPartition, TopicId, Flight)> {
        self.flights.iter().filter(move |(.., flight)| depth < flight.batches.len())
    }

    async fn send(&self, link: &Link, claim: &Claim) -> kafka_client::Result<Fate> {
        let patience = link.client.config().request_timeout / 2;
        let leads = |(at, id, _): &(_, _, _)| link.home.as_ref()?.leads(at, *id);
        if let Some(partitions) = self.flights.iter().map(leads).collect::<Option<Vec<_>>>() {
            if let Some(fate) = self.hindrance(claim).await {
                return Ok(fate);
            }
            let (deadline, mut answers) = (Instant::now() + patience, Vec::new());
            let queued =
                partitions.iter().zip(&self.flights).map(|(partition, (at, _, flight))| {
                    home::append(partition, at, &flight.batches, deadline)
                });
            for queued in Vec::from_iter(queued) {
                answers.push(queued.await);
            }
            return Ok(Fate::Sent(answers));
        }

        let connection = link.client.connection_to(&self.leader).await?;
        let version = connection.version(ApiKey::Produce)?;
        let depth = self.flights.iter().map(|(.., flight)| flight.batches.len()).max();
        let timeout_ms = i32::try_from(patience.as_millis()).unwrap_or(i32::MAX);
        if let Some(fate) = self.hindrance(claim).await {
            return Ok(fate);
        }
        let mut pending = Vec::new();
        for depth in 0..depth.unwrap_or(0) {
            let request = self.request(depth).timeout_ms(timeout_ms);
            pending.push(connection.send(version, &request).await);
        }
        let mut responses = Vec::new();
        for pending in pending {
            responses.push(async { pending?.await }.await);
        }
        let answers = self.flights.iter().map(|(at, topic_id, flight)| {
            let own = responses.iter().take(flight.batches.len());
            own.map(|it| base_offset(it.as_ref().map_err(Error::clone)?, at, *topic_id)).collect()
        });
        Ok(Fate::Sent(answers.collect()))
    }

    /// It is asked last, so that as little as possible lies between it and the partition.
    async fn hindrance(&self, claim: &Claim) -> Option<Fate> {
        if let Err(failure) = claim.confirm().await {
            return Some(Fate::Forbidden(failure));
        }
        let now_ms = now_ms();
        self.flights.iter().any(|(.., flight)| flight.send_by_ms < now_ms).then_some(Fate::Late)
    }

    fn request(&self, depth: usize) -> ProduceRequest {
        let flights = Vec::from_iter(self.at_depth(depth));
        let topics = flights.chunk_by(|a, b| a.0.topic == b.0.topic).map(|flights| {
            let data = flights.iter().map(|(at, _, flight)| {
                let batch = flight.batches[depth].clone().into_bytes();
                RequestPartition::default().index(at.partition).records(batch)
            });
            let (at, topic_id, _) = flights[0];
            RequestTopic::default().name(&at.topic).topic_id(*topic_id).partition_data(data)
        });
        ProduceRequest::default().acks(ACKS_ALL).topic_data(topics)
    }
}

fn base_offset(
    answer: &ProduceResponse,
    at: &TopicPartition,
    topic_id: TopicId,
) -> kafka_client::Result<i64> {
    let subject = || format!("cannot write to {at}");
    // An answer gives a topic's name or its id, depending on the version.
    let topics = answer.responses.iter().filter(|topic| match topic.name.is_empty() {
        true => topic.topic_id == topic_id,
        false => topic.name == at.topic,
    });
    let found = topics.flat_map(|it| &it.partition_responses).find(|it| it.index == at.partition);
    let found = found.ok_or_else(|| not_yet(subject(), ErrorCode::UNKNOWN_TOPIC_ID))?;
    let blamed = found.record_errors.first().and_then(|it| it.batch_index_error_message.clone());
    Error::check(found.error_code, blamed.or(found.error_message.clone()), subject)?;
    Ok(found.base_offset)
}
