//! Incremental fetch sessions (KIP-227): after one full request, each side sends only what changed.
//!
//! Kafka keeps sessions in one cache and evicts from it. Ours belong to their connection, which is
//! how clients use them, so they need no shared lock and no eviction. A client that reconnects is
//! told that its session is gone, and starts another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use kafka_proto::ErrorCode;
use kafka_proto::messages::FetchRequest;
use parking_lot::Mutex;

use super::interest::{Interest, TopicKey};
use crate::handlers::Context;

/// A request with this epoch starts a session, and one with the other does without.
const START: i32 = 0;
const NO_SESSION: i32 = -1;
/// A client that wants more must send them all each time.
const MAX_PARTITIONS: usize = 20_000;
/// Retention moves a log's start and wakes nobody, so now and then every partition gets a look.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// A connection's fetch session, if it has one.
#[derive(Default)]
pub(crate) struct FetchSessions(Mutex<Option<Box<Session>>>);

/// What a request is answered from. One that wants no session gets one that is not kept.
pub(super) struct Session {
    /// Zero if it ends with its request.
    id: i32,
    next_epoch: i32,
    by_topic_id: bool,
    pub(super) interest: Interest,
    keys: HashMap<(TopicKey, i32), usize>,
    /// When its partitions were all looked up, and at which version of the topics.
    refreshed: (Instant, u64),
}

impl FetchSessions {
    /// Takes the request's session out, until [`end`](Self::end) puts it back.
    pub(super) fn begin(
        &self,
        cx: &Context<'_>,
        mut request: FetchRequest,
    ) -> Result<Box<Session>, ErrorCode> {
        let mut slot = self.0.lock();
        let (by_topic_id, epoch) = (cx.version() >= 13, request.session_epoch);
        let named = slot.as_ref().filter(|session| session.id == request.session_id);
        match (epoch, named) {
            (NO_SESSION, None) => {}
            (NO_SESSION | START, _) => *slot = None,
            (_, None) => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            (epoch, Some(session)) if session.next_epoch != epoch => {
                return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
            }
            (_, Some(session)) if session.by_topic_id != by_topic_id => {
                return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
            }
            (_, Some(_)) => {}
        }
        let mut session = slot.take_if(|_| epoch != NO_SESSION).unwrap_or_else(|| {
            request.forgotten_topics_data.clear();
            Session::new(cx, by_topic_id)
        });
        let has_grown = session.update(cx, request);
        if epoch != NO_SESSION
            && (1..=MAX_PARTITIONS).contains(&session.keys.len())
            && (!has_grown || session.interest.is_worth_keeping())
        {
            session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
            // Commits between its requests count too.
            session.interest.begin_watch();
        } else {
            session.id = 0;
        }
        Ok(session)
    }

    /// Gives the id for the response.
    pub(super) fn end(&self, session: Box<Session>) -> i32 {
        match session.id {
            0 => 0,
            _ => self.0.lock().insert(session).id,
        }
    }
}

impl Session {
    fn new(cx: &Context<'_>, by_topic_id: bool) -> Box<Self> {
        Box::new(Self {
            id: fastrand::i32(1..),
            next_epoch: 0,
            by_topic_id,
            interest: Interest::default(),
            keys: HashMap::new(),
            refreshed: (Instant::now(), cx.broker.topics.version()),
        })
    }

    /// Says whether the request has added partitions.
    fn update(&mut self, cx: &Context<'_>, request: FetchRequest) -> bool {
        let before = self.keys.len();
        let (now, version) = (Instant::now(), cx.broker.topics.version());
        if version != self.refreshed.1 || now - self.refreshed.0 >= REFRESH_INTERVAL {
            self.refreshed = (now, version);
            self.interest.refresh(cx);
        }
        self.interest.follow_acls(cx);
        self.interest
            .set_replica(cx, request.replica_id.max(request.replica_state.replica_id) >= 0);
        for asked in request.topics {
            let topic = (asked.topic, asked.topic_id);
            for asked in asked.partitions {
                match self.keys.entry((topic.clone(), asked.partition)) {
                    Entry::Occupied(known) => self.interest.change(*known.get(), asked),
                    Entry::Vacant(new) => _ = new.insert(self.interest.add(cx, &topic, asked)),
                }
            }
        }
        let has_grown = self.keys.len() > before;
        for forgotten in request.forgotten_topics_data {
            let topic = (forgotten.topic, forgotten.topic_id);
            for partition in forgotten.partitions {
                if let Some(key) = self.keys.remove(&(topic.clone(), partition)) {
                    self.interest.forget(key);
                }
            }
        }
        has_grown
    }
}
