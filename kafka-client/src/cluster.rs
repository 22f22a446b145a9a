//! Routing: which broker to ask, and a connection to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::messages::find_coordinator::{FindCoordinatorRequest, GROUP, TRANSACTION};
use kafka_proto::messages::metadata::{MetadataRequest, MetadataResponse, RequestTopic};
use kafka_proto::{ErrorCode, Request, Str, TopicId};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::leaders::Leaders;
use crate::{Config, Connection, Error, Result, Target, TopicPartition};

/// How long an address has to itself before the next one is tried as well.
const HEAD_START: Duration = Duration::from_millis(100);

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
    /// Never forgotten, and shared with the clients that were set apart from this one.
    leaders: Arc<Mutex<Leaders>>,
    /// By the type of the key, and the key.
    coordinators: HashMap<(i8, Str), Str>,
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

/// The ways to many partitions.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Routes {
    /// By the leader's address, and then by topic.
    pub leaders: BTreeMap<Str, BTreeMap<Str, Led>>,
    /// Those whose leader is not known.
    pub lost: Vec<(TopicPartition, Error)>,
}

/// The partitions of one topic that share a leader.
#[derive(Debug)]
#[non_exhaustive]
pub struct Led {
    /// The topic's id, or zero if the cluster has none.
    pub id: TopicId,
    /// The partitions' numbers.
    pub partitions: Vec<i32>,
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
        // The attempts overlap, so that a host that is silent does not hide those after it.
        let mut attempts = JoinSet::new();
        for (place, address) in (0..).zip(candidates) {
            let config = self.config.clone();
            attempts.spawn(async move {
                if place > 0 {
                    tokio::time::sleep(HEAD_START * place).await;
                }
                (place, Connection::open_with(address, &config).await)
            });
        }
        let mut failures = BTreeMap::new();
        while let Some(Ok((place, outcome))) = attempts.join_next().await {
            match outcome {
                Ok(opened) => return Ok(self.keep(opened, Lane::Prompt)),
                // The others would say the same, and each would count a failed login.
                Err(error @ (Error::Login { .. } | Error::Tls { .. })) => return Err(error),
                Err(error) => failures.insert(place, error),
            };
        }
        Err(failures.into_values().next().unwrap_or(Error::Unexpected("was cut off by a shutdown")))
    }

    /// A connection to the broker that `target` stands for now.
    pub(crate) async fn reach(&self, target: Target<'_>) -> Result<Connection> {
        let address = match target {
            Target::AnyBroker => None,
            Target::Coordinator(group) => Some(self.coordinator(group).await?),
            Target::Transactions(id) => Some(self.coordinator_of(TRANSACTION, id).await?),
            Target::Controller => {
                let id = self.describe(Some(&[]), false).await?.controller_id;
                self.known.lock().addresses.get(&id).cloned()
            }
            Target::Broker(id) => {
                self.describe(Some(&[]), false).await?;
                let address = self.known.lock().addresses.get(&id).cloned();
                let (subject, code) =
                    (format!("cannot find broker {id}"), ErrorCode::BROKER_NOT_AVAILABLE);
                Some(address.ok_or(Error::Refused { subject, code, message: None })?)
            }
        };
        match address {
            Some(address) => self.connection(address, Lane::Prompt).await,
            None => self.any_broker().await,
        }
    }

    /// The address of a group's coordinator, asking the cluster only if it is not known.
    pub(crate) async fn coordinator(&self, group: &str) -> Result<Str> {
        self.coordinator_of(GROUP, group).await
    }

    async fn coordinator_of(&self, key_type: i8, key: &str) -> Result<Str> {
        if let Some(known) = self.known.lock().coordinators.get(&(key_type, key.into())) {
            return Ok(known.clone());
        }
        let request =
            FindCoordinatorRequest::default().key_type(key_type).key(key).coordinator_keys([key]);
        let mut answer = self.any_broker().await?.call(&request).await?;
        let (code, message, found) = match answer.coordinators.pop() {
            Some(one) => (one.error_code, one.error_message, address(&one.host, one.port)),
            None => (answer.error_code, answer.error_message, address(&answer.host, answer.port)),
        };
        let kind = if key_type == GROUP { "group" } else { "transactional id" };
        Error::check(code, message, || format!("cannot find the coordinator of {kind} {key}"))?;
        self.known.lock().coordinators.insert((key_type, key.into()), found.clone());
        Ok(found)
    }

    pub(crate) fn forget_coordinator(&self, group: &str) {
        self.known.lock().coordinators.remove(&(GROUP, group.into()));
    }

    pub(crate) fn forget_transactions(&self, id: &str) {
        self.known.lock().coordinators.remove(&(TRANSACTION, id.into()));
    }

    /// The same cluster, with no connections yet.
    pub(crate) fn apart(&self) -> Self {
        // The brokers that we started from may have gone since.
        let ours = self.known.lock();
        let (addresses, leaders) = (ours.addresses.clone(), Arc::clone(&ours.leaders));
        let known = Known { addresses, leaders, ..Known::default() };
        Self { config: self.config.clone(), bootstrap: self.bootstrap.clone(), known: known.into() }
    }

    /// Finds a partition's leader, asking the cluster only if it is not known.
    pub(crate) async fn route(&self, topic: &str, partition: i32, lane: Lane) -> Result<Route> {
        let mut leader = self.known.lock().leader(topic, partition);
        if leader.is_err() {
            for described in self.describe(Some(&[topic]), false).await?.topics {
                described
                    .error_code
                    .into_result()
                    .map_err(|code| no_leader(topic, partition, code))?;
            }
            leader = self.known.lock().leader(topic, partition);
        }
        let (topic_id, address) = leader.map_err(|code| no_leader(topic, partition, code))?;
        Ok(Route { topic_id, leader: self.connection(address, lane).await? })
    }

    /// Sorts partitions by their leaders, as far as those are known.
    pub(crate) fn routes<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Routes {
        let (known, mut routes) = (self.known.lock(), Routes::default());
        for each @ TopicPartition { topic, partition } in partitions {
            match known.leader(topic, *partition) {
                Ok((id, address)) => {
                    let topics = routes.leaders.entry(address).or_default();
                    let led =
                        topics.entry(topic.clone()).or_insert(Led { id, partitions: Vec::new() });
                    led.partitions.push(*partition);
                }
                Err(code) => routes.lost.push((each.clone(), no_leader(topic, *partition, code))),
            }
        }
        routes
    }

    /// Like [`routes`](Self::routes), but it asks the cluster about those that are not known.
    pub(crate) async fn find_routes<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a TopicPartition> + Copy,
    ) -> Result<Routes> {
        let routes = self.routes(partitions);
        let topics: BTreeSet<_> = routes.lost.iter().map(|(lost, _)| lost.topic.as_str()).collect();
        if topics.is_empty() {
            return Ok(routes);
        }
        let described = self.describe(Some(&Vec::from_iter(topics)), false).await?.topics;
        for topic in described.into_iter().filter(|topic| !topic.error_code.is_retriable()) {
            let subject = || format!("cannot describe {}", topic.name.unwrap_or_default());
            Error::check(topic.error_code, None, subject)?;
        }
        Ok(self.routes(partitions))
    }

    /// Makes the next request for this topic look up its leaders again.
    pub(crate) fn forget(&self, topic: &str) {
        self.known.lock().topics.remove(topic);
    }

    /// Asks about some topics, or all, and remembers the answer.
    pub(crate) async fn describe(
        &self,
        topics: Option<&[&str]>,
        may_create: bool,
    ) -> Result<MetadataResponse> {
        let mut request = MetadataRequest::default().allow_auto_topic_creation(may_create);
        request.topics = topics
            .map(|names| names.iter().map(|&name| RequestTopic::default().name(name)).collect());
        let response = self.any_broker().await?.call(&request).await?;
        Error::check(response.error_code, None, || "cannot describe the cluster".to_owned())?;
        self.known.lock().learn(&response);
        Ok(response)
    }

    /// Learns a topic's leaders from every broker that answers.
    pub(crate) async fn canvass(self: &Arc<Self>, topic: &str) -> Result<()> {
        let request = MetadataRequest::default()
            .allow_auto_topic_creation(false)
            .topics([RequestTopic::default().name(topic)]);
        let mut asking = JoinSet::new();
        for broker in self.describe(Some(&[topic]), false).await?.brokers {
            let (cluster, request) = (Arc::clone(self), request.clone());
            let address = address(&broker.host, broker.port);
            asking.spawn(async move { cluster.call(address, Lane::Prompt, &request).await });
        }
        for answer in asking.join_all().await.iter().flatten() {
            self.known.lock().learn(answer);
        }
        Ok(())
    }

    pub(crate) async fn call<R: Request>(
        &self,
        address: Str,
        lane: Lane,
        request: &R,
    ) -> Result<R::Response> {
        self.connection(address, lane).await?.call(request).await
    }

    pub(crate) async fn connection(&self, address: Str, lane: Lane) -> Result<Connection> {
        let key = (address, lane);
        if let Some(open) = self.known.lock().connections.get(&key).filter(|c| !c.is_closed()) {
            return Ok(open.clone());
        }
        Ok(self.keep(Connection::open_with(&key.0, &self.config).await?, lane))
    }

    /// If another call connected meanwhile, its connection is the one to use: requests keep their
    /// order only on a single connection.
    fn keep(&self, opened: Connection, lane: Lane) -> Connection {
        let mut known = self.known.lock();
        known.connections.retain(|_, connection| !connection.is_closed());
        known.connections.entry((opened.address().into(), lane)).or_insert(opened).clone()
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
                let topic =
                    Topic { id: topic.topic_id, leaders: self.leaders.lock().learn(name, topic) };
                self.topics.insert(name.clone(), topic);
            }
        }
    }
}

fn no_leader(topic: &str, partition: i32, code: ErrorCode) -> Error {
    let subject = format!("cannot find the leader of {topic}-{partition}");
    Error::Refused { subject, code, message: None }
}

fn address(host: &str, port: i32) -> Str {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}
