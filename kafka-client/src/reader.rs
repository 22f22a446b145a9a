//! Following many partitions, with one fetch at a time for each leader.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use kafka_proto::messages::fetch::{FetchRequest, FetchResponse, RequestPartition, RequestTopic};
use kafka_proto::{Str, TopicId};
use tokio::task::JoinSet;

use crate::client::millis;
use crate::cluster::{Lane, Led, Routes};
use crate::retry::Backoff;
use crate::{Client, Error, Fetched, Isolation, Result, TopicPartition};

const RESPONSE_BYTES: i32 = 8 << 20;
const PARTITION_BYTES: i32 = 1 << 20;

/// Also the longest that a new partition waits for its leader's fetch to end.
const LONG_POLL: Duration = Duration::from_millis(500);

/// Reads partitions in order, across changes of leader. It fetches one answer ahead, and no more.
#[derive(Debug)]
pub struct Reader {
    client: Client,
    isolation: Isolation,
    positions: BTreeMap<TopicPartition, Position>,
    ready: VecDeque<(TopicPartition, Result<Fetched>)>,
    tasks: JoinSet<Done>,
    busy_leaders: HashSet<Str>,
    is_looking_up: bool,
    /// Why the leaders have to be looked up again.
    trouble: Option<Error>,
    backoff: Backoff,
    fetches: usize,
}

/// Where a partition is fetched next.
#[derive(Debug)]
struct Position {
    offset: i64,
    /// The topic that the offset is in. Zero until the first fetch, and with brokers that have no ids.
    topic_id: TopicId,
}

#[derive(Debug)]
enum Done {
    Fetch { leader: Str, request: Box<FetchRequest>, outcome: Result<FetchResponse> },
    LookUp(Result<()>),
}

impl Reader {
    /// A reader of no partitions yet.
    pub fn new(client: &Client, isolation: Isolation) -> Self {
        Self {
            client: client.clone(),
            isolation,
            positions: BTreeMap::new(),
            ready: VecDeque::new(),
            tasks: JoinSet::new(),
            busy_leaders: HashSet::new(),
            is_looking_up: false,
            trouble: None,
            backoff: Backoff::new(client.config()),
            fetches: 0,
        }
    }

    /// Reads `partition` from `offset` on.
    pub fn seek(&mut self, partition: TopicPartition, offset: i64) {
        self.remove(&partition);
        self.positions.insert(partition, Position { offset, topic_id: TopicId::ZERO });
    }

    /// Stops reading `partition`.
    pub fn remove(&mut self, partition: &TopicPartition) {
        self.positions.remove(partition);
        self.ready.retain(|(each, _)| each != partition);
    }

    /// Stops reading every partition.
    pub fn clear(&mut self) {
        self.positions.clear();
        self.ready.clear();
    }

    /// Waits until some partition has moved on. Cancelling the wait loses nothing.
    ///
    /// It retries. A partition that fails all the same, as with `OFFSET_OUT_OF_RANGE` or
    /// [`Error::Replaced`], is read no further until the next [`seek`](Self::seek).
    pub async fn next(&mut self) -> (TopicPartition, Result<Fetched>) {
        if self.ready.is_empty() {
            self.send_requests();
        }
        loop {
            if let Some(next) = self.ready.pop_front() {
                return next;
            }
            let Some(done) = self.tasks.join_next().await else {
                return std::future::pending().await;
            };
            match done.expect("a reader's tasks neither panic nor are aborted") {
                Done::Fetch { leader, request, outcome } => {
                    self.busy_leaders.remove(&leader);
                    self.take_answer(&request, outcome);
                }
                Done::LookUp(outcome) => {
                    self.is_looking_up = false;
                    self.trouble = outcome.err();
                }
            }
            self.send_requests();
        }
    }

    /// The ways to the partitions, after failing those whose topic is no longer the same one.
    fn routes(&mut self) -> Routes {
        loop {
            let routes = self.client.cluster.routes(self.positions.keys());
            let count = self.positions.len();
            for (name, led) in routes.leaders.values().flatten().filter(|(_, l)| !l.id.is_zero()) {
                for &index in &led.partitions {
                    let partition = TopicPartition::new(name.clone(), index);
                    let Some(position) = self.positions.get_mut(&partition) else { continue };
                    let before = std::mem::replace(&mut position.topic_id, led.id);
                    if !before.is_zero() && before != led.id {
                        self.fail(partition.clone(), Error::Replaced(partition));
                    }
                }
            }
            if self.positions.len() == count {
                return routes;
            }
        }
    }

    fn send_requests(&mut self) {
        let routes = self.routes();
        for (leader, topics) in routes.leaders {
            if self.busy_leaders.insert(leader.clone()) {
                let (client, request) = (self.client.clone(), Box::new(self.request(topics)));
                self.tasks.spawn(async move {
                    let fetch = client.cluster.call(leader.clone(), Lane::LongPoll, &*request);
                    let outcome = fetch.await;
                    Done::Fetch { leader, request, outcome }
                });
            }
        }
        if self.is_looking_up {
            return;
        }
        let Some((_, leaderless)) = routes.lost.first() else { return };
        let cause = self.trouble.take().unwrap_or_else(|| leaderless.clone());
        let lost = routes.lost.into_iter().map(|(partition, _)| partition);
        match self.backoff.pause_after(cause) {
            Ok(pause) => {
                let (client, lost) = (self.client.clone(), lost.collect::<Vec<_>>());
                self.is_looking_up = true;
                self.tasks.spawn(async move {
                    tokio::time::sleep(pause).await;
                    Done::LookUp(client.cluster.find_routes(&lost).await.map(drop))
                });
            }
            Err(error) => lost.for_each(|partition| self.fail(partition, error.clone())),
        }
    }

    fn request(&mut self, topics: BTreeMap<Str, Led>) -> FetchRequest {
        // A broker fills its answer in the order asked, so the order turns or the last would starve.
        self.fetches = self.fetches.wrapping_add(1);
        let (turn, topic_count) = (self.fetches, topics.len());
        let topics = topics.into_iter().map(|(name, Led { id, mut partitions })| {
            let first = turn / topic_count % partitions.len();
            partitions.rotate_left(first);
            let places = partitions.into_iter().map(|index| {
                RequestPartition::default()
                    .partition(index)
                    .fetch_offset(self.positions[&TopicPartition::new(name.clone(), index)].offset)
                    .partition_max_bytes(PARTITION_BYTES)
            });
            RequestTopic::default().topic(&name).topic_id(id).partitions(places)
        });
        let mut request = FetchRequest::default()
            .max_wait_ms(millis(LONG_POLL).min(self.client.wait_ms()))
            .min_bytes(1)
            .max_bytes(RESPONSE_BYTES)
            .isolation_level(self.isolation as i8)
            .topics(topics);
        request.topics.rotate_left(turn % topic_count);
        request
    }

    fn take_answer(&mut self, request: &FetchRequest, outcome: Result<FetchResponse>) {
        let mut answers = outcome.and_then(|response| {
            Error::check(response.error_code, None, || "cannot fetch".to_owned())?;
            let mut answers = BTreeMap::new();
            let names: HashMap<_, _> =
                request.topics.iter().map(|asked| (asked.topic_id, &asked.topic)).collect();
            for topic in response.responses {
                // An answer gives a topic's name or its id, depending on the version.
                let name = match topic.topic.is_empty() {
                    true => *names.get(&topic.topic_id).ok_or(Error::MISCOUNTED)?,
                    false => &topic.topic,
                };
                let named = |index| TopicPartition::new(name.clone(), index);
                answers.extend(topic.partitions.into_iter().map(|p| (named(p.partition_index), p)));
            }
            Ok(answers)
        });
        for topic in &request.topics {
            for asked in &topic.partitions {
                let partition = TopicPartition::new(topic.topic.clone(), asked.partition);
                let offset = asked.fetch_offset;
                if self.positions.get(&partition).is_none_or(|now| now.offset != offset) {
                    continue;
                }
                let fetched = match answers.as_mut().map(|answers| answers.remove(&partition)) {
                    Err(error) => Err(error.clone()),
                    // A broker that throttles a client answers with no partitions.
                    Ok(None) => continue,
                    Ok(Some(answer)) => {
                        let subject =
                            || format!("cannot fetch from {partition} at offset {offset}");
                        Error::check(answer.error_code, None, subject)
                            .and_then(|()| Fetched::new(offset, answer, self.isolation))
                    }
                };
                self.take_partition(partition, fetched);
            }
        }
        if self.trouble.is_none() && !self.is_looking_up {
            self.backoff.succeeded();
        }
    }

    fn take_partition(&mut self, partition: TopicPartition, fetched: Result<Fetched>) {
        match fetched {
            Ok(fetched) if fetched.next_offset <= fetched.from_offset => {}
            Ok(fetched) => {
                if let Some(position) = self.positions.get_mut(&partition) {
                    position.offset = fetched.next_offset;
                }
                self.ready.push_back((partition, Ok(fetched)));
            }
            Err(error) if error.is_retriable() => {
                self.client.cluster.forget(&partition.topic);
                self.trouble = Some(error);
            }
            Err(error) => self.fail(partition, error),
        }
    }

    fn fail(&mut self, partition: TopicPartition, error: Error) {
        self.positions.remove(&partition);
        self.ready.push_back((partition, Err(error)));
    }
}
