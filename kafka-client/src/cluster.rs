//! Routing: which broker to ask, and a connection to it.

use std::collections::HashMap;

use kafka_proto::messages::metadata::{MetadataRequest, MetadataResponse, RequestTopic};
use kafka_proto::{ErrorCode, Str, TopicId};
use parking_lot::Mutex;

use crate::error::check;
use crate::{Config, Connection, Error, Result};

/// What a client has learnt about a cluster, and its connections to it.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) config: Config,
    bootstrap: Vec<Str>,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    addresses: HashMap<i32, Str>,
    topics: HashMap<Str, Topic>,
    connections: HashMap<(Str, Lane), Connection>,
}

#[derive(Debug)]
struct Topic {
    id: TopicId,
    leaders: HashMap<i32, i32>,
}

/// A broker answers in order, so a fetch that waits for records would hold up whatever followed
/// it, even the produce that it waits for. Fetches therefore get a connection of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    Prompt,
    LongPoll,
}

/// The way to a partition.
pub(crate) struct Route {
    pub(crate) topic_id: TopicId,
    pub(crate) leader: Connection,
}

impl Cluster {
    pub(crate) fn new(bootstrap: &str, config: Config) -> Self {
        let bootstrap = bootstrap.split(',').map(|address| address.trim().into()).collect();
        Self { config, bootstrap, known: Mutex::default() }
    }

    /// A connection to whichever broker will have one.
    pub(crate) async fn any_broker(&self) -> Result<Connection> {
        let mut candidates = self.bootstrap.clone();
        {
            let known = self.known.lock();
            let mut open = known.connections.iter().filter(|((_, lane), _)| *lane == Lane::Prompt);
            if let Some((_, connection)) = open.find(|(_, connection)| !connection.is_closed()) {
                return Ok(connection.clone());
            }
            let learnt = known.addresses.values().filter(|a| !self.bootstrap.contains(a));
            candidates.extend(learnt.cloned());
        }
        let mut outcome = self.connection(candidates[0].clone(), Lane::Prompt).await;
        for address in candidates.into_iter().skip(1) {
            if outcome.is_err() {
                outcome = self.connection(address, Lane::Prompt).await.or(outcome);
            }
        }
        outcome
    }

    /// A connection to the broker that takes admin requests.
    pub(crate) async fn controller(&self) -> Result<Connection> {
        let id = self.metadata(Some(&[])).await?.controller_id;
        let address = self.known.lock().addresses.get(&id).cloned();
        match address {
            Some(address) => self.connection(address, Lane::Prompt).await,
            None => self.any_broker().await,
        }
    }

    /// Finds a partition's leader, asking the cluster only if it is not known.
    pub(crate) async fn route(&self, topic: &str, partition: i32, lane: Lane) -> Result<Route> {
        let subject = || format!("cannot find the leader of {topic}-{partition}");
        let mut leader = self.known.lock().leader(topic, partition);
        if leader.is_err() {
            for described in self.metadata(Some(&[topic])).await?.topics {
                check(described.error_code, None, subject)?;
            }
            leader = self.known.lock().leader(topic, partition);
        }
        let (topic_id, address) =
            leader.map_err(|code| Error::Refused { subject: subject(), code, message: None })?;
        Ok(Route { topic_id, leader: self.connection(address, lane).await? })
    }

    /// Makes the next request for this topic look up its leaders again.
    pub(crate) fn forget(&self, topic: &str) {
        self.known.lock().topics.remove(topic);
    }

    /// Asks about some topics, or all, and remembers the answer.
    pub(crate) async fn metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        let mut request = MetadataRequest::default().allow_auto_topic_creation(false);
        request.topics = topics
            .map(|names| names.iter().map(|&name| RequestTopic::default().name(name)).collect());
        let response = self.any_broker().await?.call(&request).await?;
        check(response.error_code, None, || "cannot describe the cluster".to_owned())?;
        self.known.lock().learn(&response);
        Ok(response)
    }

    async fn connection(&self, address: Str, lane: Lane) -> Result<Connection> {
        let key = (address, lane);
        if let Some(open) = self.known.lock().connections.get(&key).filter(|c| !c.is_closed()) {
            return Ok(open.clone());
        }
        let opened = Connection::open_with(&key.0, &self.config).await?;
        // If another call connected meanwhile, use that one: requests keep their order only on
        // a single connection.
        let mut known = self.known.lock();
        known.connections.retain(|_, connection| !connection.is_closed());
        Ok(known.connections.entry(key).or_insert(opened).clone())
    }
}

impl Known {
    fn leader(&self, topic: &str, partition: i32) -> Result<(TopicId, Str), ErrorCode> {
        let topic = self.topics.get(topic).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let leader = topic.leaders.get(&partition).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let address = self.addresses.get(leader).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
        Ok((topic.id, address.clone()))
    }

    fn learn(&mut self, metadata: &MetadataResponse) {
        let brokers = metadata.brokers.iter();
        self.addresses = brokers.map(|b| (b.node_id, address(&b.host, b.port))).collect();
        for topic in &metadata.topics {
            let Some(name) = &topic.name else { continue };
            if topic.error_code.is_error() {
                self.topics.remove(name);
            } else {
                let leaders = topic.partitions.iter().map(|p| (p.partition_index, p.leader_id));
                let topic = Topic { id: topic.topic_id, leaders: leaders.collect() };
                self.topics.insert(name.clone(), topic);
            }
        }
    }
}

fn address(host: &str, port: i32) -> Str {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}
