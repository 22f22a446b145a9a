//! Incremental fetch sessions (KIP-227): after one full request, each side sends only what changed.
//!
//! Kafka keeps sessions in one cache and evicts from it. Ours belong to their connection, which is
//! how clients use them, so they need no shared lock and no eviction. A client that reconnects is
//! told that its session is gone, and starts another.

use std::collections::HashMap;

use kafka_proto::messages::fetch::{RequestPartition, RequestTopic, ResponsePartition};
use kafka_proto::messages::{FetchRequest, FetchResponse};
use kafka_proto::{ErrorCode, Str, TopicId};
use parking_lot::Mutex;

/// A request with this epoch starts a session, and one with the other does without.
const START: i32 = 0;
const NO_SESSION: i32 = -1;
/// A client that wants more must send them all each time.
const MAX_PARTITIONS: usize = 20_000;

/// A connection's fetch session, if it has one.
#[derive(Default)]
pub(crate) struct FetchSessions(Mutex<Option<Session>>);

/// What a request was to the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Outside,
    First,
    Later,
}

struct Session {
    id: i32,
    next_epoch: i32,
    by_topic_id: bool,
    /// In the order in which they are served.
    partitions: Vec<Entry>,
}

struct Entry {
    topic: (Str, TopicId),
    asked: RequestPartition,
    /// The high watermark and the log start that the client last heard.
    told: Option<(i64, i64)>,
}

impl FetchSessions {
    /// Makes the request a full one.
    pub(super) fn expand(
        &self,
        request: &mut FetchRequest,
        version: i16,
    ) -> Result<Turn, ErrorCode> {
        let mut slot = self.0.lock();
        let (is_named, by_topic_id) =
            (|s: &&mut Session| s.id == request.session_id, version >= 13);
        let (session, turn) = match request.session_epoch {
            NO_SESSION => {
                slot.take_if(|session| is_named(&session));
                return Ok(Turn::Outside);
            }
            START => {
                let id = fastrand::i32(1..);
                (
                    slot.insert(Session { id, next_epoch: 0, by_topic_id, partitions: Vec::new() }),
                    Turn::First,
                )
            }
            epoch => match slot.as_mut().filter(is_named) {
                None => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
                Some(s) if s.next_epoch != epoch => {
                    return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
                }
                Some(s) if s.by_topic_id != by_topic_id => {
                    return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
                }
                Some(session) => (session, Turn::Later),
            },
        };
        session.update(request);
        request.topics = session.full_request();
        if !(1..=MAX_PARTITIONS).contains(&session.partitions.len()) {
            *slot = None;
            return Ok(Turn::Outside);
        }
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        Ok(turn)
    }

    /// Takes out of the answer to an expanded request whatever the client knows already.
    pub(super) fn trim(&self, turn: Turn, response: &mut FetchResponse) {
        let mut slot = self.0.lock();
        let Some(session) = slot.as_mut().filter(|_| turn != Turn::Outside) else { return };
        response.session_id = session.id;
        let mut entries = std::mem::take(&mut session.partitions).into_iter();
        let mut served = Vec::new();
        response.responses.retain_mut(|topic| {
            topic.partitions.retain(|answer| {
                let Some(mut entry) = entries.next() else { return true };
                let is_news = entry.tell(answer);
                // Those that got records go to the back, so that a full reply starves nobody.
                if answer.records.is_empty() { &mut session.partitions } else { &mut served }
                    .push(entry);
                is_news || turn == Turn::First
            });
            !topic.partitions.is_empty()
        });
        session.partitions.append(&mut served);
    }
}

impl Session {
    fn update(&mut self, request: &FetchRequest) {
        if request.topics.is_empty() && request.forgotten_topics_data.is_empty() {
            return;
        }
        let key = |entry: &Entry| (entry.topic.clone(), entry.asked.partition);
        let mut places: HashMap<_, _> = self.partitions.iter().map(key).zip(0..).collect();
        for topic in &request.topics {
            for asked in &topic.partitions {
                let topic = (topic.topic.clone(), topic.topic_id);
                let entry = Entry { topic, asked: asked.clone(), told: None };
                let place = *places.entry(key(&entry)).or_insert(self.partitions.len());
                match self.partitions.get_mut(place) {
                    Some(known) => known.asked = entry.asked,
                    None => self.partitions.push(entry),
                }
            }
        }
        for topic in &request.forgotten_topics_data {
            for &partition in &topic.partitions {
                places.remove(&((topic.topic.clone(), topic.topic_id), partition));
            }
        }
        if places.len() < self.partitions.len() {
            self.partitions.retain(|entry| places.contains_key(&key(entry)));
        }
    }

    fn full_request(&self) -> Vec<RequestTopic> {
        let runs = self.partitions.chunk_by(|a, b| a.topic == b.topic);
        runs.map(|run| {
            let (name, id) = run[0].topic.clone();
            RequestTopic::default()
                .topic(name)
                .topic_id(id)
                .partitions(run.iter().map(|e| e.asked.clone()))
        })
        .collect()
    }
}

impl Entry {
    /// Says whether the client needs this answer.
    fn tell(&mut self, answer: &ResponsePartition) -> bool {
        let is_routine = !answer.error_code.is_error() && answer.diverging_epoch.epoch < 0;
        let now = is_routine.then_some((answer.high_watermark, answer.log_start_offset));
        std::mem::replace(&mut self.told, now) != now || now.is_none() || !answer.records.is_empty()
    }
}
