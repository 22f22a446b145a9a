//! Questions that one node's embedder asks of another's, for what Kafka's APIs cannot say.
//!
//! They go to the peer listener, so they have its TLS and its login and need no other port. Each is
//! a DescribeCluster request with tagged fields of our own, and needs `ClusterAction`.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use cluster::Member;
use kafka_client::Connection;
use kafka_proto::messages::describe_cluster::ResponseBroker;
use kafka_proto::{ApiKey, ErrorCode, Message, Request, Response, Str};
use parking_lot::Mutex;

use super::Cluster;
use crate::{Broker, Refusal};

const VERSION: i16 = 0;
/// To each node. A connection answers in turn, so a question has one to itself.
const MAX_IDLE: usize = 4;

// Kafka numbers its own tags from 0, so it will not reach these.
kafka_proto::wire_structs! {
    pub(crate) struct Question {
        include_cluster_authorized_operations: bool,
        text: Bytes [0.., tag 10_000],
        subject: Str [0.., tag 10_001],
    }

    pub(crate) struct Answer {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        cluster_id: Str,
        controller_id: i32 = -1,
        brokers: Vec<ResponseBroker>,
        cluster_authorized_operations: i32,
        text: Bytes [0.., tag 10_000],
    }
}

impl Message for Question {
    const IS_REQUEST: bool = true;
    const VERSIONS: RangeInclusive<i16> = VERSION..=VERSION;
    const FLEXIBLE_FROM: Option<i16> = Some(VERSION);
}

impl Message for Answer {
    const VERSIONS: RangeInclusive<i16> = VERSION..=VERSION;
    const FLEXIBLE_FROM: Option<i16> = Some(VERSION);
}

impl Request for Question {
    const KEY: ApiKey = ApiKey::DescribeCluster;
    type Response = Answer;
}

impl Response for Answer {
    const KEY: ApiKey = ApiKey::DescribeCluster;
}

type Answering = Pin<Box<dyn Future<Output = Result<Bytes, String>> + Send>>;
type Answerer = Arc<dyn Fn(Arc<Broker>, Bytes) -> Answering + Send + Sync>;

#[derive(Default)]
pub(super) struct Questions {
    answerers: Mutex<HashMap<&'static str, Answerer>>,
    idle: Mutex<Vec<(Member, Connection)>>,
}

impl Cluster {
    /// Has `answerer` answer what other nodes [`ask`](Self::ask) about `subject`. It
    /// runs where Kafka's requests do, so it must hand long work on.
    #[doc(hidden)]
    pub fn answer_with<F>(
        &self,
        subject: &'static str,
        answerer: impl Fn(Arc<Broker>, Bytes) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Bytes, String>> + Send + 'static,
    {
        let boxed = move |broker, text| Box::pin(answerer(broker, text)) as Answering;
        self.questions.answerers.lock().insert(subject, Arc::new(boxed));
    }

    /// Asks another node, once. The caller decides how long to wait.
    #[doc(hidden)]
    pub async fn ask(&self, id: i32, subject: &str, text: Bytes) -> Result<Bytes, Refusal> {
        let member = self.node(id).map(|node| node.member());
        let connection = match member.and_then(|member| self.take_idle(member)) {
            Some(connection) => connection,
            None => self.connect(id).await?,
        };
        let answer =
            (connection.call_at(VERSION, &Question::default().subject(subject).text(text)).await)
                .map_err(|error| Refusal::new(ErrorCode::BROKER_NOT_AVAILABLE, error))?;
        let mut idle = self.questions.idle.lock();
        let has_room =
            |member: &Member| idle.iter().filter(|it| it.0 == *member).count() < MAX_IDLE;
        if let Some(member) = member.filter(has_room) {
            idle.push((member, connection));
        }
        match (answer.error_code, answer.error_message) {
            (ErrorCode::NONE, _) => Ok(answer.text),
            (code, Some(message)) => Err(Refusal::new(code, message)),
            (code, None) => Err(Refusal::new(code, code)),
        }
    }

    fn take_idle(&self, member: Member) -> Option<Connection> {
        let is_current =
            |member: &Member| self.node(member.node).is_some_and(|it| it.member() == *member);
        let mut idle = self.questions.idle.lock();
        idle.retain(|(member, connection)| is_current(member) && !connection.is_closed());
        let index = idle.iter().position(|it| it.0 == member)?;
        Some(idle.swap_remove(index).1)
    }
}

impl Question {
    /// The question in a DescribeCluster request, if that has one.
    pub(crate) fn within(body: &Bytes, version: i16) -> Option<Self> {
        let question = (version == VERSION).then(|| Self::decode(body, version).ok())??;
        (!question.subject.is_empty()).then_some(question)
    }

    /// `allowed` is whether the asker may act as a node.
    pub(crate) async fn answer(
        self,
        broker: &Arc<Broker>,
        listener: &str,
        allowed: Result<(), ErrorCode>,
    ) -> Answer {
        let refuse = |code, why: &str| Answer::default().error_code(code).error_message(why);
        if let Err(code) = allowed {
            return refuse(code, "the asker needs CLUSTER_ACTION on the cluster");
        }
        // Without ACLs, this is all that keeps a client from what the HTTP port's login guards.
        if broker.cluster().is_some_and(|it| !it.peer_listener.eq_ignore_ascii_case(listener)) {
            let code = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
            return refuse(code, "nodes must all use the same inter.broker.listener.name");
        }
        let find = |it: &Arc<Cluster>| it.questions.answerers.lock().get(&*self.subject).cloned();
        let Some(answerer) = broker.cluster().and_then(find) else {
            return refuse(ErrorCode::INVALID_REQUEST, "this broker answers no such questions");
        };
        match answerer(Arc::clone(broker), self.text).await {
            Ok(text) => Answer::default().text(text),
            Err(why) => refuse(ErrorCode::INVALID_REQUEST, &why),
        }
    }
}

impl fmt::Debug for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Questions").finish_non_exhaustive()
    }
}
