//! Reading from one partition, with an empty answer only where there really is nothing.

use std::collections::BTreeSet;

use bridge::partitions::{PartitionError, Stretch};
use kafka_client::{Client, Error, Fetched, Isolation, Place, TopicPartition};
use kafka_proto::messages::fetch::{FetchRequest, RequestPartition, RequestTopic};
use kafka_proto::{ErrorCode, TopicId};

use super::Outcome;
use super::link::{Link, not_yet};

/// About `max_bytes` from `offset` on, or from the oldest offset if that is later. It fails if the
/// topic no longer has the id that is given.
pub(super) async fn read(
    link: &Link,
    at: &TopicPartition,
    topic_id: Option<TopicId>,
    offset: i64,
    max_bytes: usize,
    isolation: Isolation,
) -> Outcome<Stretch> {
    let max_bytes = i32::try_from(max_bytes).unwrap_or(i32::MAX);
    let read = Read { client: &link.client, at, topic_id, max_bytes, isolation };
    let attempt = || async {
        let outcome = match read.from(offset).await {
            Err(error) if error.code() == Some(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                let start = link.client.start_offset(&at.topic, at.partition).await?;
                if start > offset { read.from(start).await } else { Err(error) }
            }
            outcome => outcome,
        };
        outcome.inspect_err(|_| link.client.forget(&at.topic))
    };
    let replaced = || PartitionError::Unavailable(format!("{at} has been deleted"));
    link.retry(attempt).await?.ok_or_else(replaced)
}

/// The offset of `place` in one partition. It retries.
pub(super) async fn offset_of(
    client: &Client,
    at: &TopicPartition,
    place: Place,
    isolation: Isolation,
) -> kafka_client::Result<i64> {
    Ok(client.offsets(&BTreeSet::from([at.clone()]), place, isolation).await?[at])
}

struct Read<'a> {
    client: &'a Client,
    at: &'a TopicPartition,
    topic_id: Option<TopicId>,
    max_bytes: i32,
    isolation: Isolation,
}

impl Read<'_> {
    /// `None` if the topic has another id.
    async fn from(&self, offset: i64) -> kafka_client::Result<Option<Stretch>> {
        let Self { client, at, max_bytes, isolation, .. } = *self;
        let mut routes = client.routes(std::slice::from_ref(at)).await?;
        let Some((leader, topics)) = routes.leaders.pop_first() else {
            return Err(routes.lost.remove(0).1);
        };
        let topic_id = topics[&at.topic].id;
        if self.topic_id.is_some_and(|wanted| wanted != topic_id) {
            return Ok(None);
        }
        let place = RequestPartition::default()
            .partition(at.partition)
            .fetch_offset(offset)
            .partition_max_bytes(max_bytes);
        let topic = RequestTopic::default().topic(&at.topic).topic_id(topic_id).partitions([place]);
        let request = FetchRequest::default()
            .max_bytes(max_bytes)
            .isolation_level(isolation as i8)
            .topics([topic]);
        let response = client.connection_to(&leader).await?.call(&request).await?;

        let subject = || format!("cannot fetch from {at} at offset {offset}");
        Error::check(response.error_code, None, subject)?;
        // A broker that throttles a client answers with no partitions.
        let answer = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
        let answer =
            answer.ok_or_else(|| not_yet(subject(), ErrorCode::THROTTLING_QUOTA_EXCEEDED))?;
        Error::check(answer.error_code, None, subject)?;
        let Fetched { batches, next_offset, .. } = Fetched::new(offset, answer, isolation)?;
        if next_offset > offset {
            return Ok(Some(Stretch { offsets: offset..next_offset, batches }));
        }
        // Kafka also answers with nothing while it waits for tiered storage, and so does a leader that
        // is new or deposed.
        client.canvass(&at.topic).await?;
        match offset_of(client, at, Place::End, isolation).await? <= offset {
            true => Ok(Some(Stretch { offsets: offset..offset, batches })),
            false => Err(not_yet(subject(), ErrorCode::OFFSET_NOT_AVAILABLE)),
        }
    }
}
