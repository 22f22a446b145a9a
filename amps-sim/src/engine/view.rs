//! What one subscriber sees of the messages that it selected: `oof`, deltas, aggregation,
//! conflation and `select`, and the frames that carry the result.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use amps_proto::{Command, Field, FrameWriter, Timestamp};

use super::aggregate::Aggregation;
use super::conflation::{Conflation, Key, Update};
use super::outbox::Outbox;
use super::topic::{Opened, Record};
use crate::content::{Format, Select, Value};

/// Which optional fields and frames a subscriber gets.
#[derive(Debug, Default)]
pub(super) struct Extras {
    pub(super) oof: bool,
    pub(super) timestamp: bool,
    pub(super) bookmark: bool,
    pub(super) sow_key: bool,
    pub(super) deltas: bool,
    pub(super) empty_deltas: bool,
}

#[derive(Debug, Default)]
pub(super) struct View {
    pub(super) id: String,
    pub(super) extras: Extras,
    pub(super) select: Option<Select>,
    pub(super) aggregation: Option<Aggregation>,
    pub(super) conflation: Option<Conflation>,
    /// The record that the subscriber last had for each key; kept only for `oof` and deltas.
    pub(super) focus: HashMap<Key, Arc<Record>>,
}

fn key_of(record: &Record) -> Option<Key> {
    Some((record.topic.id, record.key.clone()?))
}

impl View {
    /// Takes a message of a subscribed topic, which `passes` the filter or does not.
    pub(super) fn publish(
        &mut self,
        message: &Opened<'_>,
        passes: bool,
        now: Timestamp,
        out: &mut Outbox,
    ) {
        let record = message.record;
        if self.aggregation.is_some() {
            self.update_row(record, passes.then(|| message.content().clone()), now, out);
        } else if passes && self.conflation.is_none() {
            self.send_message(record, out);
        } else if passes {
            self.submit(Update::Message(record.clone()), now, out);
        } else {
            self.remove(record, "match", now, out);
        }
    }

    /// Takes the news that a SOW record no longer belongs to the subscription.
    pub(super) fn remove(
        &mut self,
        record: &Arc<Record>,
        reason: &'static str,
        now: Timestamp,
        out: &mut Outbox,
    ) {
        if self.aggregation.is_some() {
            self.update_row(record, None, now, out);
        } else if self.tracks_focus() && record.key.is_some() {
            self.submit(Update::Gone(record.clone(), reason), now, out);
        }
    }

    /// Sends the conflated updates whose interval is over.
    pub(super) fn release(&mut self, now: Timestamp, out: &mut Outbox) {
        while let Some(update) =
            self.conflation.as_mut().and_then(|conflation| conflation.pop_due(now))
        {
            self.send(update, now, out);
        }
    }

    pub(super) fn holds_updates(&self) -> bool {
        self.conflation.as_ref().is_some_and(|conflation| !conflation.is_empty())
    }

    /// Notes that the subscriber has `record`, and returns the one that it had before.
    pub(super) fn bring_into_focus(&mut self, record: &Arc<Record>) -> Option<Arc<Record>> {
        if self.tracks_focus() { self.focus.insert(key_of(record)?, record.clone()) } else { None }
    }

    fn tracks_focus(&self) -> bool {
        self.extras.oof || self.extras.deltas
    }

    fn update_row(
        &mut self,
        record: &Record,
        row: Option<Arc<Value>>,
        now: Timestamp,
        out: &mut Outbox,
    ) {
        let (Some(aggregation), Some(key)) = (&mut self.aggregation, &record.key) else { return };
        for group in aggregation.update(key, row) {
            self.submit(Update::Group(group), now, out);
        }
    }

    fn submit(&mut self, update: Update, now: Timestamp, out: &mut Outbox) {
        let Some(conflation) = &mut self.conflation else { return self.send(update, now, out) };
        let key = match (&update, &conflation.fields) {
            (Update::Group(group), _) => Some((0, group.clone())),
            (Update::Message(record) | Update::Gone(record, _), None) => key_of(record),
            (Update::Message(record) | Update::Gone(record, _), Some(fields)) => {
                Some((record.topic.id, record.content().key(fields).into()))
            }
        };
        match key {
            Some(key) => conflation.hold(key, update, now),
            None => self.send(update, now, out),
        }
    }

    fn send(&mut self, update: Update, now: Timestamp, out: &mut Outbox) {
        match update {
            Update::Message(record) => self.send_message(&record, out),
            Update::Gone(record, reason) => self.send_oof(&record, reason, out),
            Update::Group(group) => {
                let Some(aggregation) = &self.aggregation else { return };
                if let Some(record) = aggregation.record(&group, now) {
                    self.send_message(&record, out);
                } else if let Some(last) = self.focus.get(&(aggregation.topic().id, group)).cloned()
                {
                    self.send_oof(&last, "deleted", out);
                }
            }
        }
    }

    fn send_message(&mut self, record: &Arc<Record>, out: &mut Outbox) {
        let body = match self.bring_into_focus(record) {
            Some(previous) if self.extras.deltas && record.topic.format != Format::Opaque => {
                let Some(delta) = self.delta(record, &previous) else { return };
                Cow::Owned(delta)
            }
            _ => Cow::Borrowed(&*record.body),
        };
        let body = self.selected(record, body);
        self.start(Command::Publish, &record.topic.name, record, out)
            .number(Field::Length, body.len() as u64)
            .finish(&body);
    }

    fn send_oof(&mut self, record: &Record, reason: &str, out: &mut Outbox) {
        if key_of(record).and_then(|key| self.focus.remove(&key)).is_some() && self.extras.oof {
            let body = self.selected(record, Cow::Borrowed(&record.body));
            self.start(Command::Oof, &record.topic.name, record, out)
                .text(Field::Reason, reason)
                .finish(&body);
        }
    }

    /// Sends a queue's message, which goes out whole, under the queue's name and with its bookmark.
    pub(super) fn send_leased(
        &self,
        queue: &str,
        record: &Record,
        lease_end: Option<Timestamp>,
        out: &mut Outbox,
    ) {
        self.start(Command::Publish, queue, record, out)
            .optional(
                Field::Bookmark,
                record.bookmark.filter(|_| !self.extras.bookmark).map(|mark| mark.to_string()),
            )
            .optional(Field::LeaseEnd, lease_end.map(Timestamp::text))
            .finish(&self.selected(record, Cow::Borrowed(&record.body)));
    }

    /// Appends one record of a `sow` frame's body.
    pub(super) fn write_sow_record(&self, record: &Record, batch: &mut Outbox) {
        let body = self.selected(record, Cow::Borrowed(&record.body));
        self.describe(
            FrameWriter::sow_record(&mut batch.bytes, body.len(), batch.spelling),
            record,
        )
        .finish(&body);
    }

    /// The key fields and those that changed, or `None` if the update is to be skipped.
    fn delta(&self, record: &Record, previous: &Record) -> Option<Vec<u8>> {
        let content = record.content();
        let changes = content.changes_since(&previous.content());
        if changes.is_none() && !self.extras.empty_deltas {
            return None;
        }
        let key =
            self.aggregation.as_ref().map(Aggregation::grouping).or(record.topic.key.as_deref());
        let mut delta = Value::Object(Vec::new());
        for path in key.unwrap_or_default().iter().filter(|path| !content.at(path).is_null()) {
            delta.set(path, content.at(path).into_owned());
        }
        changes.into_iter().for_each(|changes| delta.merge(changes));
        Some(record.topic.format.write(&delta))
    }

    fn selected<'a>(&self, record: &Record, body: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        match (&self.select, record.topic.format) {
            (None, _) | (_, Format::Opaque) => body,
            (Some(select), format) => Cow::Owned(format.write(&select.apply(format.read(&body)))),
        }
    }

    fn start<'a>(
        &self,
        command: Command,
        topic: &str,
        record: &Record,
        out: &'a mut Outbox,
    ) -> FrameWriter<'a> {
        out.deliveries += 1;
        self.describe(
            out.frame(command).text(Field::Topic, topic).text(Field::SubscriptionIds, &self.id),
            record,
        )
    }

    fn describe<'a>(&self, mut header: FrameWriter<'a>, record: &Record) -> FrameWriter<'a> {
        if let Some(bookmark) = record.bookmark.filter(|_| self.extras.bookmark) {
            header = header.bookmark(bookmark);
        }
        header
            .optional(Field::SowKey, record.key.as_deref().filter(|_| self.extras.sow_key))
            .optional(Field::CorrelationId, record.correlation_id.as_deref())
            .optional(Field::Timestamp, self.extras.timestamp.then(|| record.time.text()))
    }
}
