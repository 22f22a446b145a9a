//! What the browser is told of whatever has an offset: a record, a marker, or damage.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kafka_proto::record::{BatchError, BatchHeader, Outcome, Record, TimestampType};
use serde::{Serialize, Serializer};

/// How much of a record is copied, in bytes but for the number of `headers`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Detail {
    key: usize,
    value: usize,
    headers: usize,
}

impl Detail {
    pub(super) const ROW: Self = Self { key: 96, value: 320, headers: 0 };
    pub(super) const PANEL: Self = Self { key: 4 << 10, value: 64 << 10, headers: 100 };
    pub(super) const WHOLE: Self = Self { key: usize::MAX, value: usize::MAX, headers: 0 };
    const HEADER_BYTES: usize = 1 << 10;
}

#[derive(Debug, Serialize)]
pub(super) struct Entry {
    pub(super) offset: i64,
    pub(super) next_offset: i64,
    pub(super) kind: Kind,
    /// As text, since a producer may set a number that JavaScript would round.
    timestamp: String,
    pub(super) key: Option<Excerpt>,
    pub(super) value: Option<Excerpt>,
    header_count: usize,
    headers: Vec<(Excerpt, Option<Excerpt>)>,
    pub(super) transaction: Option<Transaction>,
    error: Option<String>,
    #[serde(serialize_with = "batch_facts")]
    pub(super) batch: BatchHeader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Record,
    Commit,
    Abort,
    /// A control record that is no transaction marker.
    Control,
    Unreadable,
}

impl From<Outcome> for Kind {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Commit => Self::Commit,
            Outcome::Abort => Self::Abort,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Transaction {
    Committed,
    Aborted,
    Open,
}

/// The first bytes of something, and the size of the whole.
#[derive(Debug, Serialize)]
pub(super) struct Excerpt {
    size: usize,
    #[serde(rename = "base64", serialize_with = "base64")]
    pub(super) bytes: Vec<u8>,
}

impl Excerpt {
    fn of(whole: &[u8], limit: usize) -> Self {
        Self { size: whole.len(), bytes: whole[..whole.len().min(limit)].to_vec() }
    }
}

impl Entry {
    pub(super) fn new(kind: Kind, batch: &BatchHeader, record: &Record, detail: Detail) -> Self {
        let short = |bytes| Excerpt::of(bytes, Detail::HEADER_BYTES);
        let headers = record.headers.iter().take(detail.headers);
        Self {
            offset: record.offset,
            next_offset: record.offset + 1,
            kind,
            timestamp: record.timestamp.to_string(),
            key: record.key.map(|key| Excerpt::of(key, detail.key)),
            value: record.value.map(|value| Excerpt::of(value, detail.value)),
            header_count: record.headers.len(),
            headers: headers.map(|header| (short(header.key), header.value.map(short))).collect(),
            transaction: None,
            error: None,
            batch: *batch,
        }
    }

    /// Stands for `offsets` of a batch whose records cannot be read.
    pub(super) fn unreadable(batch: &BatchHeader, offsets: Range<i64>, why: &BatchError) -> Self {
        Self {
            offset: offsets.start,
            next_offset: offsets.end,
            kind: Kind::Unreadable,
            timestamp: batch.max_timestamp.to_string(),
            key: None,
            value: None,
            header_count: 0,
            headers: Vec::new(),
            transaction: None,
            error: Some(why.to_string()),
            batch: *batch,
        }
    }
}

pub(super) fn base64<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&STANDARD.encode(bytes))
}

fn batch_facts<S: Serializer>(batch: &BatchHeader, out: S) -> Result<S::Ok, S::Error> {
    let BatchHeader { attributes, producer, .. } = batch;
    let facts = serde_json::json!({
        "base_offset": batch.base_offset,
        "records": batch.record_count,
        "bytes": batch.size,
        "compression": attributes.compression().map_or("unknown codec", |codec| codec.name()),
        "log_append_time": attributes.timestamp_type() == TimestampType::LogAppendTime,
        "producer": producer.is_some().then(|| format!("{}, epoch {}", producer.id, producer.epoch)),
    });
    facts.serialize(out)
}
