//! Access control as a connection's requests meet it.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use kafka_proto::{ApiKey, ErrorCode, Str, TopicId};
use parking_lot::Mutex;

use super::rules::{Operations, Subject};
use super::{CLUSTER_NAME, Operation, ResourceType};
use crate::connection::Session;
use crate::{Broker, Topic};

/// A connection logs this many different denials in each period, so that a client which retries
/// without pause does not crowd the others out of the log.
const LOGGED_DENIALS: usize = 10;
const LOG_PERIOD: Duration = Duration::from_secs(60);

/// What a connection remembers of its checks. Its principal never changes after the login.
#[derive(Default)]
pub(crate) struct Permits {
    decided: Mutex<Decided>,
    /// When the period began, and the hashes of the denials that were logged in it.
    logged: Mutex<Option<(Instant, HashSet<u64>)>>,
}

/// Spares Produce and Fetch the lock that all connections share. It has only topics that exist,
/// so a client cannot make it grow.
#[derive(Default)]
struct Decided {
    /// The generation of the ACLs and the version of the topics that it holds for.
    as_of: (u64, u64),
    topics: BTreeMap<TopicId, Operations>,
    cluster: Option<Operations>,
    transaction: Option<(Str, Operations)>,
}

/// The checks of one request. A denial is the code that Kafka gives for that kind of resource.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    broker: &'a Broker,
    session: &'a Session,
    /// The API to name when a denial is logged.
    logged_as: Option<ApiKey>,
}

impl<'a> Access<'a> {
    pub(crate) fn new(broker: &'a Broker, session: &'a Session, api: ApiKey) -> Self {
        Self { broker, session, logged_as: Some(api) }
    }

    /// For filtering a list, or trying the first of two ways in: a denial there is no news.
    pub(crate) fn quietly(self) -> Self {
        Self { logged_as: None, ..self }
    }

    /// Changes whenever a decision may have.
    pub(crate) fn generation(self) -> u64 {
        self.broker.acls.generation()
    }

    pub(crate) fn topic(self, operation: Operation, name: &str) -> Result<(), ErrorCode> {
        let kind = ResourceType::Topic;
        self.check(operation, kind, name, || self.permitted(kind, name))
    }

    /// As [`topic`](Self::topic), but it takes no shared lock.
    pub(crate) fn known_topic(self, operation: Operation, topic: &Topic) -> Result<(), ErrorCode> {
        let (kind, name) = (ResourceType::Topic, topic.name());
        self.check(operation, kind, name, || {
            self.decided(|decided| {
                *decided.topics.entry(topic.id()).or_insert_with(|| self.permitted(kind, name))
            })
        })
    }

    pub(crate) fn group(self, operation: Operation, id: &str) -> Result<(), ErrorCode> {
        let kind = ResourceType::Group;
        self.check(operation, kind, id, || self.permitted(kind, id))
    }

    pub(crate) fn transaction(self, operation: Operation, id: &Str) -> Result<(), ErrorCode> {
        let kind = ResourceType::TransactionalId;
        self.check(operation, kind, id, || {
            self.decided(|Decided { transaction, .. }| {
                transaction.take_if(|(last, _)| last != id);
                transaction.get_or_insert_with(|| (id.clone(), self.permitted(kind, id))).1
            })
        })
    }

    pub(crate) fn cluster(self, operation: Operation) -> Result<(), ErrorCode> {
        let (kind, name) = (ResourceType::Cluster, CLUSTER_NAME);
        self.check(operation, kind, name, || {
            self.decided(|it| *it.cluster.get_or_insert_with(|| self.permitted(kind, name)))
        })
    }

    /// Whoever may create in the cluster may create any topic.
    pub(crate) fn topic_creation(self, name: &str) -> Result<(), ErrorCode> {
        let anywhere = self.quietly().cluster(Operation::Create);
        anywhere.or_else(|_| self.topic(Operation::Create, name))
    }

    /// Whoever may write to some topic may do so idempotently (KIP-679).
    pub(crate) fn idempotence(self) -> Result<(), ErrorCode> {
        let (operation, kind) = (Operation::Write, ResourceType::Topic);
        if !self.broker.has_authorizer() || self.broker.allows_any(&self.subject(), operation, kind)
        {
            return Ok(());
        }
        self.cluster(Operation::IdempotentWrite)
    }

    /// The authorized operations of a reply (KIP-430).
    pub(crate) fn operations(self, kind: ResourceType, name: &str) -> i32 {
        let permitted = match self.broker.has_authorizer() {
            true => self.permitted(kind, name),
            false => Operations::EVERY,
        };
        i32::from(permitted.0 & Operations::of(kind.operations()).0)
    }

    /// They are told only to those who may describe the cluster.
    pub(crate) fn cluster_operations(self) -> i32 {
        let described = self.cluster(Operation::Describe);
        described.map_or(0, |()| self.operations(ResourceType::Cluster, CLUSTER_NAME))
    }

    fn check(
        self,
        operation: Operation,
        kind: ResourceType,
        name: &str,
        permitted: impl FnOnce() -> Operations,
    ) -> Result<(), ErrorCode> {
        if !self.broker.has_authorizer() || permitted().contains(operation) {
            return Ok(());
        }
        if let Some(api) = self.logged_as {
            self.log_denial(api, operation, kind, name);
        }
        Err(match kind {
            ResourceType::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ResourceType::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            ResourceType::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        })
    }

    fn subject(self) -> Subject<'a> {
        Subject::new(&self.session.principal, self.session.peer.ip())
    }

    fn permitted(self, kind: ResourceType, name: &str) -> Operations {
        self.broker.permitted(&self.subject(), kind, name)
    }

    fn decided(self, look_up: impl FnOnce(&mut Decided) -> Operations) -> Operations {
        let as_of = (self.generation(), self.broker.topics.version());
        let mut decided = self.session.permits.decided.lock();
        if decided.as_of != as_of {
            *decided = Decided { as_of, ..Decided::default() };
        }
        look_up(&mut decided)
    }

    /// The line starts as that of Kafka's authorizer does, for the tools that watch for it.
    #[cold]
    fn log_denial(self, api: ApiKey, operation: Operation, kind: ResourceType, name: &str) {
        let (mut logged, now) = (self.session.permits.logged.lock(), Instant::now());
        logged.take_if(|(began, _)| *began + LOG_PERIOD <= now);
        let (_, seen) = logged.get_or_insert_with(|| (now, HashSet::new()));
        let denial = seen.hasher().hash_one((operation, kind, name));
        if seen.len() >= LOGGED_DENIALS || !seen.insert(denial) {
            return;
        }
        let who = self.subject();
        let is_explicit = self.broker.acls.rules.read().grants(&who, kind, name).denies(operation);
        let rule = if is_explicit { "MatchingAcl(DENY)" } else { "DefaultDeny" };
        let Subject { principal, host, .. } = &who;
        tracing::info!(
            "Principal = {principal} is Denied operation = {operation} from host = {host} on \
             resource = {kind:?}:LITERAL:{name:.300} for request = {api} based on rule {rule}"
        );
    }
}
