//! Everyday calls, each sent to the broker that it concerns.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::messages::common::CONSUMER_REPLICA_ID;
use kafka_proto::messages::{MetadataResponse, create_topics, fetch, list_offsets, produce};
use kafka_proto::record::Batch;
use kafka_proto::{ErrorCode, Request, TopicId};

use crate::cluster::{Cluster, Lane, Route, Routes};
use crate::retry::Backoff;
use crate::{Config, Connection, Error, Fetched, Isolation, Result, TopicPartition};

/// What one fetch asks for. A broker sends a larger batch all the same.
const FETCH_BYTES: i32 = 4 << 20;

/// A client of a cluster. Clones share its connections.
///
/// A call is tried once unless it says that it retries. After a failure the next call reconnects
/// and looks up the leader again, and [`Error::is_retriable`] says whether that is worth doing.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
}

/// The broker that a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target<'a> {
    /// Whichever will answer.
    AnyBroker,
    /// The one with this id.
    Broker(i32),
    /// The one that takes changes to topics.
    Controller,
    /// The one that runs this group.
    Coordinator(&'a str),
    /// The one that runs this transactional id.
    Transactions(&'a str),
}

impl Client {
    /// Connects with the default settings to one of `HOST:PORT[,HOST:PORT...]`.
    pub async fn connect(bootstrap: impl fmt::Display) -> Result<Self> {
        Self::connect_with(bootstrap, Config::default()).await
    }

    /// Connects to one of `HOST:PORT[,HOST:PORT...]`.
    pub async fn connect_with(bootstrap: impl fmt::Display, config: Config) -> Result<Self> {
        let client = Self::unconnected(bootstrap, config);
        client.cluster.any_broker().await?;
        Ok(client)
    }

    /// A client that connects when it is first used.
    pub fn unconnected(bootstrap: impl fmt::Display, config: Config) -> Self {
        Self { cluster: Arc::new(Cluster::new(&bootstrap.to_string(), config)) }
    }

    /// A connection to some broker, for requests that have no method here.
    pub async fn connection(&self) -> Result<Connection> {
        self.cluster.any_broker().await
    }

    /// A connection to the broker that `target` stands for now.
    pub async fn reach(&self, target: Target<'_>) -> Result<Connection> {
        self.cluster.reach(target).await
    }

    /// A client of the same cluster with connections of its own. A broker works on one request of
    /// a connection at a time, so those that take long are best kept apart.
    pub fn apart(&self) -> Self {
        Self { cluster: Arc::new(self.cluster.apart()) }
    }

    /// Sorts partitions by their leaders, asking the cluster only about those that are not known.
    pub async fn routes(&self, partitions: &[TopicPartition]) -> Result<Routes> {
        self.cluster.find_routes(partitions).await
    }

    /// The connection to a leader that [`routes`](Self::routes) has named.
    pub async fn connection_to(&self, address: &str) -> Result<Connection> {
        self.cluster.connection(address.into(), Lane::Prompt).await
    }

    /// Asks every broker who leads a topic's partitions, so that a deposed leader that still answers
    /// is passed over from now on. It matters where an end offset that is too low would do harm.
    pub async fn canvass(&self, topic: &str) -> Result<()> {
        self.cluster.canvass(topic).await
    }

    /// Makes the next request for this topic look up its leaders again.
    pub fn forget(&self, topic: &str) {
        self.cluster.forget(topic);
    }

    /// The settings that it was made with.
    pub fn config(&self) -> &Config {
        &self.cluster.config
    }

    /// Sends any request, and lets `judge` find the result or the error in the answer.
    ///
    /// It retries, and looks for the target anew each time. A request whose answer was lost may
    /// therefore take effect twice.
    pub async fn ask<R: Request, T>(
        &self,
        target: Target<'_>,
        request: &R,
        judge: impl FnMut(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.ask_up_to(i16::MAX, target, request, judge).await
    }

    pub(crate) async fn ask_up_to<R: Request, T>(
        &self,
        last_version: i16,
        target: Target<'_>,
        request: &R,
        mut judge: impl FnMut(R::Response) -> Result<T>,
    ) -> Result<T> {
        let mut backoff = Backoff::new(self.config());
        loop {
            let answer = async {
                let connection = self.cluster.reach(target).await?;
                connection.call_at(connection.version(R::KEY)?.min(last_version), request).await
            };
            let error = match answer.await.and_then(&mut judge) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            match target {
                _ if error.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS) => {}
                _ if !error.is_retriable() => {}
                Target::Coordinator(group) => self.cluster.forget_coordinator(group),
                Target::Transactions(id) => self.cluster.forget_transactions(id),
                _ => {}
            }
            backoff.wait_after(error).await?;
        }
    }

    /// Describes the brokers and these topics, or all topics. It creates none.
    pub async fn metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        self.cluster.describe(topics, false).await
    }

    /// Creates a topic with these settings and the cluster's default number of replicas.
    pub async fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<TopicId> {
        use create_topics::{CreateTopicsRequest, RequestConfig, RequestTopic};

        let configs = settings.iter().map(|&(k, v)| RequestConfig::default().name(k).value(v));
        let topic = RequestTopic::default()
            .name(name)
            .num_partitions(partitions)
            .replication_factor(-1)
            .configs(configs);
        let request = CreateTopicsRequest::default().timeout_ms(self.wait_ms()).topics([topic]);
        let controller = self.cluster.reach(Target::Controller).await?;
        let created = only(controller.call(&request).await?.topics)?;
        Error::check(created.error_code, created.error_message, || {
            format!("cannot create {name}")
        })?;
        self.cluster.forget(name);
        Ok(created.topic_id)
    }

    /// Appends a batch, waits until it is committed, and gives the offset of its first record.
    pub async fn produce(&self, topic: &str, partition: i32, batch: Batch) -> Result<i64> {
        use produce::{ACKS_ALL, ProduceRequest, RequestPartition, RequestTopic};

        self.at_leader(topic, partition, Lane::Prompt, |route| async move {
            let data = RequestPartition::default().index(partition).records(batch.into_bytes());
            let data =
                RequestTopic::default().name(topic).topic_id(route.topic_id).partition_data([data]);
            let request = ProduceRequest::default()
                .acks(ACKS_ALL)
                .timeout_ms(self.wait_ms())
                .topic_data([data]);
            let answer =
                only(only(route.leader.call(&request).await?.responses)?.partition_responses)?;
            let subject = || format!("cannot produce to {topic}-{partition}");
            Error::check(answer.error_code, answer.error_message, subject)?;
            Ok(answer.base_offset)
        })
        .await
    }

    /// Reads from `offset` on, waiting up to `max_wait` if there is nothing yet.
    ///
    /// It reads up to the high watermark, so it includes open and aborted transactions.
    pub async fn fetch(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
        max_wait: Duration,
    ) -> Result<Fetched> {
        use fetch::{FetchRequest, RequestPartition, RequestTopic};

        self.at_leader(topic, partition, Lane::LongPoll, |route| async move {
            let place = RequestPartition::default()
                .partition(partition)
                .fetch_offset(offset)
                .partition_max_bytes(FETCH_BYTES);
            let place =
                RequestTopic::default().topic(topic).topic_id(route.topic_id).partitions([place]);
            let request = FetchRequest::default()
                .max_wait_ms(millis(max_wait).min(self.wait_ms()))
                .min_bytes(1)
                .max_bytes(FETCH_BYTES)
                .topics([place]);
            let response = route.leader.call(&request).await?;
            let subject = || format!("cannot fetch from {topic}-{partition} at offset {offset}");
            Error::check(response.error_code, None, subject)?;
            let answer = only(only(response.responses)?.partitions)?;
            Error::check(answer.error_code, None, subject)?;
            Fetched::new(offset, answer, Isolation::ReadUncommitted)
        })
        .await
    }

    /// The offset of the first record that the partition still has.
    pub async fn start_offset(&self, topic: &str, partition: i32) -> Result<i64> {
        self.list_offset(topic, partition, list_offsets::EARLIEST).await
    }

    /// The offset after the last committed record.
    pub async fn end_offset(&self, topic: &str, partition: i32) -> Result<i64> {
        self.list_offset(topic, partition, list_offsets::LATEST).await
    }

    /// The offset of the first record at or after a time, if there is one.
    pub async fn offset_at_time(
        &self,
        topic: &str,
        partition: i32,
        timestamp_ms: i64,
    ) -> Result<Option<i64>> {
        // Negative times have special meanings on the wire.
        let offset = self.list_offset(topic, partition, timestamp_ms.max(0)).await?;
        Ok((offset >= 0).then_some(offset))
    }

    async fn list_offset(&self, topic: &str, partition: i32, timestamp: i64) -> Result<i64> {
        use list_offsets::{ListOffsetsRequest, RequestPartition, RequestTopic};

        self.at_leader(topic, partition, Lane::Prompt, |route| async move {
            let query = RequestPartition::default().partition_index(partition).timestamp(timestamp);
            let request = ListOffsetsRequest::default()
                .replica_id(CONSUMER_REPLICA_ID)
                .timeout_ms(self.wait_ms())
                .topics([RequestTopic::default().name(topic).partitions([query])]);
            let answer = only(only(route.leader.call(&request).await?.topics)?.partitions)?;
            Error::check(answer.error_code, None, || {
                format!("cannot list offsets of {topic}-{partition}")
            })?;
            Ok(answer.offset)
        })
        .await
    }

    async fn at_leader<T, F: Future<Output = Result<T>>>(
        &self,
        topic: &str,
        partition: i32,
        lane: Lane,
        call: impl FnOnce(Route) -> F,
    ) -> Result<T> {
        let outcome = async { call(self.cluster.route(topic, partition, lane).await?).await }.await;
        if outcome.as_ref().is_err_and(Error::is_retriable) {
            self.cluster.forget(topic);
        }
        outcome
    }

    /// How long a broker may take over a request and still answer before we give up on it.
    pub(crate) fn wait_ms(&self) -> i32 {
        millis(self.cluster.config.request_timeout / 2)
    }
}

pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// The answer to a request for one thing.
fn only<T>(answers: Vec<T>) -> Result<T> {
    let [answer] = <[T; 1]>::try_from(answers).map_err(|_| Error::MISCOUNTED)?;
    Ok(answer)
}
