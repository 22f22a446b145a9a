//! The task that empties a writer's lanes, in rounds of a few requests for each leader.

use std::collections::BTreeSet;
use std::sync::Arc;

use bridge::partitions::PartitionError;
use kafka_client::{Client, Error, TopicPartition};
use kafka_proto::messages::produce::{
    ACKS_ALL, ProduceRequest, ProduceResponse, RequestPartition, RequestTopic,
};
use kafka_proto::record::BatchBuilder;
use kafka_proto::{ApiKey, ErrorCode, Str, TopicId};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::claim::Claim;
use super::lanes::{Flight, Lanes, ReplyTo};
use super::link::{Link, not_yet};
use super::now_ms;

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
    /// With an answer to each request.
    Sent(Vec<kafka_client::Result<ProduceResponse>>),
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
            let (client, claim) = (self.link.client.clone(), Arc::clone(&self.claim));
            shipping.spawn(async move {
                let shipment = Shipment { leader, flights };
                let fate = shipment.send(&client, &claim).await;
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
        answers: Vec<kafka_client::Result<ProduceResponse>>,
    ) -> kafka_client::Result<()> {
        for (at, _, flight) in &shipment.flights {
            self.lanes.sent(at, flight.batches.len());
        }
        // After one batch of a partition has failed, the answers for the next say nothing new.
        let (mut halted, mut outcome) = (BTreeSet::new(), Ok(()));
        for (depth, answer) in answers.into_iter().enumerate() {
            let answer = answer?;
            for (at, topic_id, _) in shipment.at_depth(depth) {
                if halted.contains(at) {
                    continue;
                }
                let error = match base_offset(&answer, at, *topic_id) {
                    Ok(base_offset) => {
                        self.lanes.committed(at, base_offset);
                        continue;
                    }
                    Err(error) => error,
                };
                halted.insert(at);
                match error.is_retriable() {
                    true => outcome = Err(error),
                    false => self.lanes.fail(at, &self.claim.judge(error).await),
                }
            }
        }
        outcome
    }
}

impl Shipment {
    fn at_depth(&self, depth: usize) -> impl Iterator<Item = &(TopicPartition, TopicId, Flight)> {
        self.flights.iter().filter(move |(.., flight)| depth < flight.batches.len())
    }

    async fn send(&self, client: &Client, claim: &Claim) -> kafka_client::Result<Fate> {
        let connection = client.connection_to(&self.leader).await?;
        let version = connection.version(ApiKey::Produce)?;
        let depth = self.flights.iter().map(|(.., flight)| flight.batches.len()).max();
        let timeout_ms = (client.config().request_timeout / 2).as_millis();
        let timeout_ms = i32::try_from(timeout_ms).unwrap_or(i32::MAX);
        // These two come last, so that as little as possible lies between them and the socket.
        if let Err(failure) = claim.confirm().await {
            return Ok(Fate::Forbidden(failure));
        }
        let now_ms = now_ms();
        if self.flights.iter().any(|(.., flight)| flight.send_by_ms < now_ms) {
            return Ok(Fate::Late);
        }
        let mut pending = Vec::new();
        for depth in 0..depth.unwrap_or(0) {
            let request = self.request(depth).timeout_ms(timeout_ms);
            pending.push(connection.send(version, &request).await);
        }
        let mut answers = Vec::new();
        for pending in pending {
            answers.push(async { pending?.await }.await);
        }
        Ok(Fate::Sent(answers))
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
