//! The headers of one record, gathered without allocating.

use std::io::Write;

use amps_proto::{Field, Message};
use kafka_proto::record::Header;

use crate::config::EventHeader;

/// Every event header, and those that explain a dead letter.
const MAX_HEADERS: usize = 16;
/// The two lengths that precede a header's name and value.
const FRAMING_BYTES: usize = 10;

/// Names, and values that lie end to end in one buffer that the next record reuses.
#[derive(Debug, Default)]
pub(super) struct HeaderList {
    values: Vec<u8>,
    /// Each name, and where its value ends unless it is null.
    entries: Vec<(&'static str, Option<usize>)>,
    bytes: usize,
}

impl HeaderList {
    /// Replaces the list with the event headers of `message`. What it lacks is null.
    #[inline]
    pub(super) fn describe(&mut self, message: &Message<'_>, wanted: &[EventHeader], now_ms: i64) {
        self.clear();
        for &header in wanted {
            self.add_event(header, message, now_ms);
        }
    }

    fn add_event(&mut self, header: EventHeader, message: &Message<'_>, now_ms: i64) {
        let name = header.name();
        let value = match header {
            EventHeader::Command => Some(message.command().name().as_bytes().into()),
            EventHeader::Topic => message.bytes(Field::Topic),
            EventHeader::SowKey => message.bytes(Field::SowKey),
            EventHeader::AmpsTimestamp => message.bytes(Field::Timestamp),
            EventHeader::Bookmark => message.bytes(Field::Bookmark),
            EventHeader::CorrelationId => message.bytes(Field::CorrelationId),
            EventHeader::SubscriptionId => message.route(),
            EventHeader::Length => return self.add_number(name, message.body().len() as i64),
            EventHeader::Timestamp => return self.add_number(name, now_ms),
        };
        self.add(name, value.as_deref());
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.values.clear();
        self.entries.clear();
        self.bytes = 0;
    }

    pub(super) fn add(&mut self, name: &'static str, value: Option<&[u8]>) {
        self.values.extend_from_slice(value.unwrap_or_default());
        self.entries.push((name, value.map(|_| self.values.len())));
        self.bytes += FRAMING_BYTES + name.len() + value.map_or(0, <[u8]>::len);
    }

    pub(super) fn add_number(&mut self, name: &'static str, number: i64) {
        let mut digits = [0; 20];
        let mut unused = &mut digits[..];
        write!(unused, "{number}").expect("twenty bytes hold any i64");
        let length = 20 - unused.len();
        self.add(name, Some(&digits[..length]));
    }

    /// The most that the headers take in a record.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Lends the headers in the form that a batch takes.
    #[inline]
    pub(super) fn lend(&self, borrower: impl FnOnce(&[Header<'_>])) {
        if self.entries.is_empty() {
            return borrower(&[]);
        }
        let mut headers = [Header { key: &[], value: None }; MAX_HEADERS];
        let mut start = 0;
        for (header, &(name, end)) in headers.iter_mut().zip(&self.entries) {
            let value = end.map(|end| &self.values[std::mem::replace(&mut start, end)..end]);
            *header = Header { key: name.as_bytes(), value };
        }
        borrower(&headers[..self.entries.len()]);
    }
}
