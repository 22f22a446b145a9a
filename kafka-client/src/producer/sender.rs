//! The task that empties a producer's buffer, in rounds of one request for each leader.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use kafka_proto::messages::InitProducerIdRequest;
use kafka_proto::messages::produce::{
    ProduceRequest, RequestPartition, RequestTopic, ResponsePartition,
};
use kafka_proto::record::{self, Batch};
use kafka_proto::{ApiKey, ErrorCode, Str};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::buffer::{Buffer, Draft, Layout};
use super::{Acks, ProducerConfig, Shared};
use crate::cluster::Lane;
use crate::retry::{Backoff, retry};
use crate::{Client, Config, Error, Result, Target, TopicPartition, is_online};

pub(super) struct Sender {
    client: Client,
    topic: Str,
    config: ProducerConfig,
    shared: Arc<Shared>,
    identity: record::Producer,
    next_sequences: BTreeMap<i32, i32>,
    /// A retry sends these very bytes again, which is how the broker knows them.
    in_flight: BTreeMap<i32, Sealed>,
    layout_checked: Instant,
}

struct Sealed {
    batch: Batch,
    numbers: Vec<u64>,
}

impl Sender {
    pub(super) async fn start(
        client: &Client,
        topic: &str,
        config: ProducerConfig,
    ) -> Result<Self> {
        // A topic that is being created takes a few tries, even if batches are to get only one.
        let patient = Config { max_retries: u32::MAX, ..client.config().clone() };
        let layout = retry(&patient, || layout(client, topic, true)).await?;
        let mut identity = record::Producer::NONE;
        if config.idempotent && config.acks != Acks::None {
            let request = InitProducerIdRequest::default().transaction_timeout_ms(i32::MAX);
            let granted = client.ask(Target::AnyBroker, &request, |answer| {
                Error::check(answer.error_code, None, || "cannot get a producer id".to_owned())?;
                Ok(record::Producer { id: answer.producer_id, epoch: answer.producer_epoch })
            });
            identity = granted.await?;
        }
        let buffer = Mutex::new(Buffer::new(&config, layout));
        Ok(Self {
            client: client.clone(),
            topic: topic.into(),
            config,
            shared: Arc::new(Shared {
                buffer,
                work: Notify::new(),
                progress: watch::Sender::new(()),
            }),
            identity,
            next_sequences: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            layout_checked: Instant::now(),
        })
    }

    pub(super) fn shared(&self) -> Arc<Shared> {
        Arc::clone(&self.shared)
    }

    pub(super) async fn run(mut self) {
        let mut backoff = Backoff::new(self.client.config());
        let failure = loop {
            if self.in_flight.is_empty() {
                self.wait_until(|buffer| !buffer.is_empty()).await;
                if !self.config.linger.is_zero() {
                    let _ = timeout(self.config.linger, self.wait_until(Buffer::is_due)).await;
                }
            }
            let outcome = self.round().await;
            self.shared.progress.send_replace(());
            match outcome {
                Ok(()) => backoff.succeeded(),
                Err(error) => {
                    self.client.cluster.forget(&self.topic);
                    if let Err(error) = backoff.wait_after(error).await {
                        break error;
                    }
                }
            }
        };
        self.shared.buffer.lock().failure = Some(failure);
        self.shared.progress.send_replace(());
    }

    async fn wait_until(&self, condition: fn(&Buffer) -> bool) {
        while !condition(&self.shared.buffer.lock()) {
            self.shared.work.notified().await;
        }
    }

    /// Sends a batch for every partition that has one, and gives the gravest failure.
    async fn round(&mut self) -> Result<()> {
        if self.layout_checked.elapsed() >= self.client.config().metadata_max_age {
            let layout = layout(&self.client, &self.topic, false).await?;
            self.shared.buffer.lock().layout = layout;
            self.layout_checked = Instant::now();
        }
        let drafts = self.shared.buffer.lock().take();
        for (partition, draft) in drafts {
            self.seal(partition, draft)?;
        }
        let named = |&index| TopicPartition::new(self.topic.clone(), index);
        let partitions: Vec<_> = self.in_flight.keys().map(named).collect();
        let routes = self.client.cluster.find_routes(&partitions).await?;

        let mut requests = JoinSet::new();
        for (leader, topics) in routes.leaders {
            let topics = topics.into_iter().map(|(name, led)| {
                let data = led.partitions.into_iter().map(|index| {
                    let bytes = self.in_flight[&index].batch.clone().into_bytes();
                    RequestPartition::default().index(index).records(bytes)
                });
                RequestTopic::default().name(name).topic_id(led.id).partition_data(data)
            });
            let request = ProduceRequest::default()
                .acks(self.config.acks as i16)
                .timeout_ms(self.client.wait_ms())
                .topic_data(topics);
            requests.spawn(produce(self.client.clone(), leader, request));
        }
        let mut failures: Vec<_> = routes.lost.into_iter().map(|(_, error)| error).collect();
        for outcome in requests.join_all().await {
            match outcome {
                Ok(answers) => {
                    failures.extend(answers.into_iter().filter_map(|a| self.settle(a).err()))
                }
                Err(error) => failures.push(error),
            }
        }
        failures.into_iter().min_by_key(Error::is_retriable).map_or(Ok(()), Err)
    }

    fn seal(&mut self, partition: i32, Draft { mut builder, numbers }: Draft) -> Result<()> {
        builder.set_compression(self.config.compression);
        if self.identity.is_some() {
            builder.set_producer(self.identity, *self.next_sequences.entry(partition).or_default());
        }
        let batch = builder.finish().map_err(Error::Build)?;
        self.in_flight.insert(partition, Sealed { batch, numbers });
        Ok(())
    }

    fn settle(&mut self, answer: ResponsePartition) -> Result<()> {
        let partition = answer.index;
        let Sealed { batch, numbers } = self.in_flight.get(&partition).ok_or(Error::MISCOUNTED)?;
        match answer.error_code {
            ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                let next = batch.header().last_sequence().wrapping_add(1) & i32::MAX;
                self.next_sequences.insert(partition, next);
                self.shared.buffer.lock().stored(partition);
            }
            ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE
                if numbers.len() > 1 =>
            {
                self.shared.buffer.lock().split(partition, batch, numbers).map_err(Error::Build)?;
            }
            code => {
                let blamed = answer.record_errors.into_iter().next();
                let index = blamed.as_ref().map_or(0, |blamed| blamed.batch_index as usize);
                let number = numbers.get(index).unwrap_or(&numbers[0]) + 1;
                let subject = format!("cannot store record {number} in {}-{partition}", self.topic);
                let message = blamed.and_then(|blamed| blamed.batch_index_error_message);
                return Err(Error::Refused {
                    subject,
                    code,
                    message: message.or(answer.error_message),
                });
            }
        }
        self.in_flight.remove(&partition);
        Ok(())
    }
}

/// Gives an outcome for each batch of the request.
async fn produce(
    client: Client,
    leader: Str,
    request: ProduceRequest,
) -> Result<Vec<ResponsePartition>> {
    let connection = client.cluster.connection(leader, Lane::Prompt).await?;
    let sent = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    if request.acks == Acks::None as i16 {
        connection.send_unanswered(connection.version(ApiKey::Produce)?, &request).await?;
        return Ok(sent.map(|batch| ResponsePartition::default().index(batch.index)).collect());
    }
    let count = sent.count();
    let topics = connection.call(&request).await?.responses;
    let answers: Vec<_> = topics.into_iter().flat_map(|topic| topic.partition_responses).collect();
    if answers.len() == count { Ok(answers) } else { Err(Error::MISCOUNTED) }
}

async fn layout(client: &Client, topic: &str, may_create: bool) -> Result<Layout> {
    let subject = || format!("cannot produce to {topic}");
    let described = client.cluster.describe(Some(&[topic]), may_create).await?.topics.pop();
    let described = described.ok_or(Error::MISCOUNTED)?;
    Error::check(described.error_code, None, subject)?;
    let Some(count) = NonZeroU32::new(described.partitions.len() as u32) else {
        let code = ErrorCode::LEADER_NOT_AVAILABLE;
        return Err(Error::Refused { subject: subject(), code, message: None });
    };
    let any_is_online = described.partitions.iter().any(is_online);
    let open = described.partitions.iter().filter(|each| is_online(each) || !any_is_online);
    let mut open: Vec<_> = open.map(|partition| partition.partition_index).collect();
    open.sort_unstable();
    Ok(Layout { count, open })
}
