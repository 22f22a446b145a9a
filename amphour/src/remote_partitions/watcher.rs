//! Waiting for news in many partitions, with one long poll at a time for each leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bridge::partitions::{Cursor, Extent};
use kafka_client::{Client, Error, Isolation, Led, Place, TopicPartition};
use kafka_proto::messages::fetch::{
    FetchRequest, FetchResponse, RequestPartition, RequestTopic, ResponsePartition,
};
use kafka_proto::{ErrorCode, Str, TopicId};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::fetch::offset_of;
use super::link::{Link, Retries, failure};
use super::{Outcome, remote};

pub(super) struct Watcher {
    client: Client,
    /// A watch ends at the first news, and leaves the other leaders' polls to the next.
    polls: JoinSet<Poll>,
    busy_leaders: BTreeSet<Str>,
    /// Why some partition could not be asked in this watch.
    trouble: Option<Error>,
    retries: Retries,
}

struct Poll {
    began: Instant,
    leader: Str,
    request: FetchRequest,
    answer: kafka_client::Result<FetchResponse>,
}

/// Each partition's cursor, and what has been heard of it.
type Watched<'a> = BTreeMap<TopicPartition, (&'a Cursor, Option<Extent>)>;

impl Watcher {
    pub(super) fn new(link: Link) -> Self {
        let (retries, polls, busy_leaders) = (link.retries(), JoinSet::new(), BTreeSet::new());
        Self { client: link.client, polls, busy_leaders, trouble: None, retries }
    }

    pub(super) async fn watch(
        &mut self,
        cursors: &[Cursor],
        patience: Duration,
    ) -> Outcome<Vec<Option<Extent>>> {
        let mut watched: Watched<'_> =
            cursors.iter().map(|cursor| (remote(&cursor.partition), (cursor, None))).collect();
        let began = Instant::now();
        while let Some(Ok(poll)) = self.polls.try_join_next() {
            self.hear(poll, &mut watched).await?;
        }
        self.poll_idle_leaders(&watched, patience).await?;
        let has_news = |watched: &Watched<'_>| {
            let mut heard =
                watched.values().filter_map(|(at, extent)| Some((at.offset, (*extent)?)));
            heard.any(|(offset, extent)| extent.stable > offset)
        };
        while !has_news(&watched) {
            // Idle leaders answer just after their time is up, and are worth waiting for.
            let Ok(Some(Ok(poll))) = timeout_at(began + patience * 2, self.polls.join_next()).await
            else {
                // Polls that fail at once must not make the task spin.
                sleep_until(began + patience).await;
                break;
            };
            let is_leftover = poll.began < began;
            self.hear(poll, &mut watched).await?;
            if is_leftover && !has_news(&watched) {
                self.poll_idle_leaders(&watched, patience.saturating_sub(began.elapsed())).await?;
            }
        }
        match self.trouble.take() {
            Some(error) => self.retries.show(&error),
            None => self.retries.end(),
        }
        Ok(cursors.iter().map(|cursor| watched[&remote(&cursor.partition)].1).collect())
    }

    async fn poll_idle_leaders(
        &mut self,
        watched: &Watched<'_>,
        patience: Duration,
    ) -> Outcome<()> {
        let routes = match self.client.routes(&Vec::from_iter(watched.keys().cloned())).await {
            Ok(routes) => routes,
            Err(error) if error.is_retriable() => {
                self.trouble = Some(error);
                return Ok(());
            }
            Err(error) => return Err(failure(error)),
        };
        if let Some((_, error)) = routes.lost.into_iter().next() {
            self.trouble = Some(error);
        }
        for (leader, topics) in routes.leaders {
            let topics = topics.into_iter().filter_map(|(name, led)| self.ask(name, led, watched));
            // The first batch comes whole, whatever the limits. The others' offsets come too.
            let request = FetchRequest::default()
                .max_wait_ms(i32::try_from(patience.as_millis()).unwrap_or(i32::MAX))
                .min_bytes(1)
                .max_bytes(1)
                .isolation_level(Isolation::ReadCommitted as i8)
                .topics(topics);
            if !request.topics.is_empty() && self.busy_leaders.insert(leader.clone()) {
                let (client, began) = (self.client.clone(), Instant::now());
                self.polls.spawn(async move {
                    let answer =
                        async { client.connection_to(&leader).await?.call(&request).await };
                    let answer = answer.await;
                    Poll { began, leader, request, answer }
                });
            }
        }
        Ok(())
    }

    fn ask(&self, topic: Str, led: Led, watched: &Watched<'_>) -> Option<RequestTopic> {
        let cursors = led
            .partitions
            .iter()
            .map(|&index| (index, watched[&TopicPartition::new(topic.clone(), index)].0));
        let places =
            cursors.filter(|(_, cursor)| cursor.topic_id == led.id).map(|(index, cursor)| {
                RequestPartition::default()
                    .partition(index)
                    .fetch_offset(cursor.offset)
                    .partition_max_bytes(1)
            });
        let places = Vec::from_iter(places);
        if places.len() < led.partitions.len() {
            // It may be our idea of the topic that is out of date.
            self.client.forget(&topic);
        }
        let asked = RequestTopic::default().topic(topic).topic_id(led.id).partitions(places);
        (!asked.partitions.is_empty()).then_some(asked)
    }

    async fn hear(&mut self, poll: Poll, watched: &mut Watched<'_>) -> Outcome<()> {
        self.busy_leaders.remove(&poll.leader);
        let answer = poll.answer.and_then(|answer| {
            Error::check(answer.error_code, None, || "cannot fetch".into()).map(|()| answer)
        });
        for topic in &poll.request.topics {
            let found = answer.as_ref().map(|it| partitions_of(it, &topic.topic, topic.topic_id));
            for asked in &topic.partitions {
                let at = TopicPartition::new(topic.topic.clone(), asked.partition);
                let Some((cursor, extent)) = watched.get_mut(&at) else { continue };
                let heard = match found.as_ref().map(|all| all.get(&asked.partition)) {
                    _ if cursor.topic_id != topic.topic_id => continue,
                    Ok(None) => continue,
                    Ok(Some(answer)) => self.extent(&at, cursor.offset, answer).await,
                    Err(&error) => Err(error.clone()),
                };
                match heard {
                    Ok(heard) => *extent = Some(heard),
                    Err(error) if error.is_retriable() => {
                        self.client.forget(&at.topic);
                        self.trouble = Some(error);
                    }
                    Err(error) => return Err(failure(error)),
                }
            }
        }
        Ok(())
    }

    async fn extent(
        &self,
        at: &TopicPartition,
        cursor: i64,
        answer: &ResponsePartition,
    ) -> kafka_client::Result<Extent> {
        if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            self.client.canvass(&at.topic).await?;
            let find = |place, isolation| offset_of(&self.client, at, place, isolation);
            return Ok(Extent {
                start: find(Place::Start, Isolation::ReadUncommitted).await?,
                stable: find(Place::End, Isolation::ReadCommitted).await?,
                end: find(Place::End, Isolation::ReadUncommitted).await?,
            });
        }
        Error::check(answer.error_code, None, || format!("cannot fetch from {at}"))?;
        // The high watermark is too low if the answer is old, or its leader new.
        let end = answer.high_watermark.max(cursor);
        Ok(Extent { start: answer.log_start_offset, stable: answer.last_stable_offset, end })
    }
}

fn partitions_of<'a>(
    answer: &'a FetchResponse,
    name: &str,
    id: TopicId,
) -> BTreeMap<i32, &'a ResponsePartition> {
    // An answer gives a topic's name or its id, depending on the version.
    let topics = answer.responses.iter().filter(|topic| match topic.topic.is_empty() {
        true => topic.topic_id == id,
        false => topic.topic == name,
    });
    topics.flat_map(|topic| &topic.partitions).map(|it| (it.partition_index, it)).collect()
}
