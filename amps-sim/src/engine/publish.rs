//! The commands that change what is stored: publishing, deleting, and acknowledging a queue.

use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Bookmark, Command, Field, Options, Timestamp};

use super::queue::Settlement;
use super::replication::Change;
use super::selector::Selector;
use super::topic::{Opened, Record, Topic, stable_hash};
use super::{Call, Instance, Refusal, later};
use crate::content::Expr;

/// A message as its publisher gave it.
#[derive(Debug, Default)]
pub(super) struct Publication<'a> {
    pub(super) body: &'a [u8],
    pub(super) key: Option<&'a str>,
    pub(super) correlation_id: Option<&'a [u8]>,
    pub(super) expiration: Option<Duration>,
    pub(super) is_delta: bool,
}

impl Instance {
    pub(super) fn publish(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        let Call { command, identity, reply, .. } = call;
        let topic = self
            .topics
            .target(&command.text(Field::Topic).unwrap_or_default(), &identity.message_type)?;
        let bookmark = topic.journaled.then(|| self.identify(call)).transpose()?;
        let (key, correlation_id) =
            (command.text(Field::SowKey), command.bytes(Field::CorrelationId));
        let publication = Publication {
            body: command.body(),
            key: key.as_deref(),
            correlation_id: correlation_id.as_deref(),
            expiration: command.number(Field::Expiration).map(Duration::from_secs),
            is_delta: command.command() == Command::DeltaPublish,
        };
        self.accept(topic, bookmark, &publication, call.now.time)?;
        if let Some(client) = self.clients.get_mut(&call.client) {
            reply.succeed(&mut client.outbox, "processed");
            client.owe_persisted(reply, bookmark.is_some());
        }
        Ok(())
    }

    /// Publishes from inside the process, with the next of `name`'s sequence numbers above `floor`.
    pub(crate) fn publish_as(
        &mut self,
        (name, floor): (&str, u64),
        topic: &str,
        body: &[u8],
        now: Timestamp,
    ) -> Result<Bookmark, Refusal> {
        let topic = self.local_topic(topic)?;
        let bookmark =
            Bookmark::new(stable_hash(name), self.last_sequence(name).max(floor).saturating_add(1));
        let journaled = topic.journaled;
        self.accept(
            topic,
            journaled.then_some(bookmark),
            &Publication { body, ..Publication::default() },
            now,
        )?;
        Ok(bookmark)
    }

    /// Deletes from inside the process, and says how many records the filter matched.
    pub(crate) fn delete_where(
        &mut self,
        topic: &str,
        filter: &str,
        now: Timestamp,
    ) -> Result<usize, Refusal> {
        let topic = self.local_topic(topic)?;
        let filter = Expr::parse_filter(filter).map_err(|_| "bad filter")?;
        let (_, sow) = self.sows.get(&topic.id).ok_or("invalid topic")?;
        let keys = sow
            .iter()
            .filter(|record| filter.accepts(&record.content()))
            .filter_map(|record| record.key.clone());
        Ok(self.delete_keys(topic.id, keys.collect(), now))
    }

    /// In-process callers name no message type: it is the declared topic's, or else the default.
    pub(super) fn local_topic(&mut self, name: &str) -> Result<Arc<Topic>, Refusal> {
        let config = &self.config;
        let is_named = |topic: &&crate::TopicConfig| {
            topic.name == name
                || topic
                    .queue
                    .as_ref()
                    .is_some_and(|queue| queue.underlying.as_deref() == Some(name))
        };
        let declared = config.topics.iter().find(is_named);
        self.topics
            .target(name, declared.map_or(&config.message_type, |topic| config.type_of(topic)))
    }

    pub(crate) fn last_sequence(&self, name: &str) -> u64 {
        self.sequences.get(&stable_hash(name)).copied().unwrap_or(0)
    }

    /// The bookmark that a journaled command gets, unless its sequence number has been used.
    fn identify(&mut self, call: &Call<'_>) -> Result<Bookmark, Refusal> {
        let name = &call.identity.name;
        let Some(sequence) = call.reply.sequence else {
            let derived = format!("{name}\0{}", self.name);
            return Ok(Bookmark::new(stable_hash(&derived), self.last_sequence(&derived) + 1));
        };
        if sequence <= self.last_sequence(name) {
            self.stats.duplicates += 1;
            return Err("duplicate");
        }
        Ok(Bookmark::new(stable_hash(name), sequence))
    }

    fn accept(
        &mut self,
        topic: Arc<Topic>,
        bookmark: Option<Bookmark>,
        publication: &Publication<'_>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let key = sow_key(&topic, publication)?;
        let sow = self.sows.get(&topic.id).map(|(_, sow)| sow);
        let previous = sow.zip(key.as_ref()).and_then(|(sow, key)| sow.get(key));
        let limit = self.config.store_limit_bytes;
        if sow.is_some_and(|sow| previous.is_none() && sow.bytes() >= limit)
            || self.queues.iter().any(|queue| queue.is_fed_by(&topic) && queue.bytes() >= limit)
        {
            return Err("store is full");
        }
        let body = match previous.filter(|_| publication.is_delta) {
            Some(previous) => {
                let mut content = previous.content();
                content.merge(topic.format.read(publication.body));
                if content.is_null() {
                    publication.body.into()
                } else {
                    topic.format.write(&content).into()
                }
            }
            None => publication.body.into(),
        };
        let lifetime =
            publication.expiration.or(topic.expiration).filter(|lifetime| !lifetime.is_zero());
        let record = Arc::new(Record {
            topic,
            bookmark,
            time: now,
            key,
            correlation_id: publication.correlation_id.map(Arc::from),
            expires: lifetime.map(|lifetime| later(now, lifetime)),
            body,
        });
        if bookmark.is_some() {
            self.replicate(|| Change::Publish(record.clone()));
        }
        self.store(&record);
        Ok(())
    }

    /// Puts a record in every store that takes it, and tells the subscribers.
    pub(super) fn store(&mut self, record: &Arc<Record>) {
        self.stats.published += 1;
        if let Some(bookmark) = record.bookmark {
            self.sequences.insert(bookmark.publisher, bookmark.sequence);
            self.journal.append(bookmark, record.clone(), self.config.store_limit_bytes);
            for queue in self.queues.iter_mut().filter(|queue| queue.is_fed_by(&record.topic)) {
                queue.push(bookmark, record.clone());
            }
        }
        if let (Some((_, sow)), Some(key)) = (self.sows.get_mut(&record.topic.id), &record.key) {
            sow.put(key, record.clone());
        }
        let message = Opened::new(record);
        self.tell_subscribers(&record.topic, |subscription, out| {
            subscription.view.publish(
                &message,
                subscription.selector.passes(&message),
                record.time,
                out,
            );
        });
    }

    pub(super) fn sow_delete(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        let Call { command, identity, reply, now, .. } = call;
        let name = command.text(Field::Topic).unwrap_or_default();
        let topic = self.topics.find(&name, &identity.message_type).ok_or("invalid topic")?.clone();
        let bookmark = (topic.journaled && reply.sequence.is_some())
            .then(|| self.identify(call))
            .transpose()?;
        let deleted = match self.queues.iter().position(|queue| queue.topic.id == topic.id) {
            Some(queue) => self.settle(queue, call)?,
            None => {
                let keys = self.keys_to_delete(&topic, call)?;
                self.delete_keys(topic.id, keys, now.time)
            }
        };
        if let Some(bookmark) = bookmark {
            self.sequences.insert(bookmark.publisher, bookmark.sequence);
            self.replicate(|| Change::Sequence(bookmark));
        }
        if let Some(client) = self.clients.get_mut(&call.client) {
            reply.succeed(&mut client.outbox, "processed");
            reply.count(
                &mut client.outbox,
                &[(Field::Matches, deleted), (Field::RecordsDeleted, deleted)],
            );
            client.owe_persisted(reply, topic.journaled);
        }
        Ok(())
    }

    fn settle(&mut self, queue: usize, Call { command, .. }: &Call<'_>) -> Result<usize, Refusal> {
        let options = Options::parse(&command.text(Field::Options).unwrap_or_default())
            .map_err(|_| "invalid options")?;
        let settlement = match (options.has("cancel"), options.has("expire")) {
            (true, _) => Settlement::Cancel,
            (_, true) => Settlement::Expire,
            _ => Settlement::Acknowledge,
        };
        let list = command.text(Field::Bookmark).ok_or("invalid bookmark")?;
        let bookmarks = list.split(',').filter(|entry| !entry.is_empty()).map(str::parse);
        let bookmarks: Vec<Bookmark> =
            bookmarks.collect::<Result<_, _>>().map_err(|_| "invalid bookmark")?;
        let settled = bookmarks
            .iter()
            .filter(|&&bookmark| self.queues[queue].settle(bookmark, settlement))
            .count();
        if settlement != Settlement::Cancel {
            self.replicate(|| Change::Settle { queue, bookmarks, settlement });
        }
        self.wake_all();
        Ok(settled)
    }

    /// A delete names its records by key, by a filter, or by a message with the same key fields.
    fn keys_to_delete(
        &self,
        topic: &Topic,
        Call { command, .. }: &Call<'_>,
    ) -> Result<Vec<Arc<str>>, Refusal> {
        let (_, sow) = self.sows.get(&topic.id).ok_or("invalid topic")?;
        if let Some(keys) = command.text(Field::SowKeys) {
            return Ok(keys.split(',').map(Arc::from).collect());
        }
        let selector = Selector::new(command, &topic.message_type, true)?;
        if selector.has_filter() {
            let matching = sow.iter().filter(|record| selector.passes(&Opened::new(record)));
            return Ok(matching.filter_map(|record| record.key.clone()).collect());
        }
        Ok(sow_key(topic, &Publication { body: command.body(), ..Publication::default() })?
            .into_iter()
            .collect())
    }

    fn delete_keys(&mut self, topic: usize, keys: Vec<Arc<str>>, now: Timestamp) -> usize {
        let deleted = self.remove_records(topic, &keys, now);
        if self.sows.get(&topic).is_some_and(|(topic, _)| topic.journaled) {
            self.replicate(|| Change::Delete { topic, keys });
        }
        deleted
    }

    pub(super) fn remove_records(
        &mut self,
        topic: usize,
        keys: &[Arc<str>],
        now: Timestamp,
    ) -> usize {
        let Some((_, sow)) = self.sows.get_mut(&topic) else { return 0 };
        let removed: Vec<_> = keys.iter().filter_map(|key| sow.remove(key)).collect();
        removed.iter().for_each(|record| self.tell_removed(record, "deleted", now));
        removed.len()
    }

    pub(super) fn tell_removed(
        &mut self,
        record: &Arc<Record>,
        reason: &'static str,
        now: Timestamp,
    ) {
        self.tell_subscribers(&record.topic, |subscription, out| {
            subscription.view.remove(record, reason, now, out)
        });
    }
}

/// The record's key, if the topic has a SOW.
fn sow_key(topic: &Topic, publication: &Publication<'_>) -> Result<Option<Arc<str>>, Refusal> {
    let Some(fields) = &topic.key else { return Ok(None) };
    if fields.is_empty() {
        return publication.key.map(|key| Some(key.into())).ok_or("the message has no SOW key");
    }
    let content = topic.format.read(publication.body);
    if fields.iter().all(|field| content.at(field).is_null()) {
        return Err("the message has none of the topic's key fields");
    }
    Ok(Some(stable_hash(&content.key(fields)).to_string().into()))
}
