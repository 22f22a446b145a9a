//! Checking a batch before it is appended. It takes no lock and does no I/O.

use bytes::Bytes;
use kafka_proto::record::{
    Batch, BatchBuilder, BatchError, BatchHeader, Marker, NO_TIMESTAMP, Producer, Records, Survey,
    TimestampType,
};

use crate::LogConfig;

/// A batch may unpack to this much, or to [`UNPACKED_PER_BYTE`] times `max.message.bytes` if that
/// is more. Whatever reads its records later needs as much memory.
const USUAL_UNPACKED_LIMIT: usize = 64 << 20;
const UNPACKED_PER_BYTE: usize = 16;

/// Why a log refused a batch. Each variant names the Kafka error that stands for it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// `CORRUPT_MESSAGE`: the bytes were damaged on their way.
    #[error("{0}")]
    Corrupt(BatchError),
    /// `INVALID_RECORD`: the bytes are as they were sent, and break a rule.
    #[error("{reason}")]
    Invalid {
        /// The record at fault, counted from 0, unless it is the batch as a whole.
        record: Option<i32>,
        /// The rule.
        reason: String,
    },
    /// `UNSUPPORTED_COMPRESSION_TYPE`: the codec is unknown, or not in this build.
    #[error("{0}")]
    UnsupportedCompression(BatchError),
    /// `MESSAGE_TOO_LARGE`.
    #[error("the batch takes {size} bytes, more than max.message.bytes ({limit})")]
    TooLarge {
        /// The batch's size.
        size: usize,
        /// The setting.
        limit: i32,
    },
    /// `MESSAGE_TOO_LARGE`, on which a Java producer splits the batch.
    #[error(
        "the batch's records unpack to more than the limit of {limit} bytes; use smaller batches"
    )]
    UnpacksTooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// `RECORD_LIST_TOO_LARGE`.
    #[error("the batch takes {size} bytes, more than segment.bytes ({limit})")]
    LargerThanSegment {
        /// The batch's size.
        size: usize,
        /// The setting.
        limit: i32,
    },
    /// `INVALID_TIMESTAMP`.
    #[error(
        "record {record} has time {timestamp}, but message.timestamp.before.max.ms and \
         message.timestamp.after.max.ms allow only {earliest} to {latest}"
    )]
    Timestamp {
        /// The record at fault, counted from 0.
        record: i32,
        /// Its time.
        timestamp: i64,
        /// The earliest that would do.
        earliest: i64,
        /// The latest that would do.
        latest: i64,
    },
    /// More than one record is at fault: `INVALID_TIMESTAMP` if that stands for any of them, and
    /// `INVALID_RECORD` otherwise.
    #[error("several records are at fault{}", for_instance(.0))]
    Several(Vec<Rejection>),
    /// `OUT_OF_ORDER_SEQUENCE_NUMBER`.
    #[error("producer {producer_id} sent sequence number {given} where {expected} comes next")]
    OutOfOrderSequence {
        /// The producer.
        producer_id: i64,
        /// The batch's first sequence number.
        given: i32,
        /// The one that comes next.
        expected: i32,
    },
    /// `INVALID_PRODUCER_EPOCH`.
    #[error("epoch {given} of producer {producer_id} has been replaced by epoch {current}")]
    StaleProducerEpoch {
        /// The producer.
        producer_id: i64,
        /// The batch's epoch.
        given: i16,
        /// The latest that the log has seen.
        current: i16,
    },
    /// `TRANSACTION_COORDINATOR_FENCED`.
    #[error("coordinator epoch {given} has been replaced by epoch {current}")]
    StaleCoordinatorEpoch {
        /// The marker's epoch.
        given: i32,
        /// The latest that the log has seen.
        current: i32,
    },
    /// `INVALID_TXN_STATE`.
    #[error("producer {producer_id} wrote outside the transaction that it has open")]
    TransactionOpen {
        /// The producer.
        producer_id: i64,
    },
}

impl Rejection {
    /// The most that [`Several`](Self::Several) holds: a full batch of librdkafka's, by default.
    pub const MAX_RECORDS: usize = 10_000;
}

fn for_instance(faults: &[Rejection]) -> String {
    faults.first().map(|first| format!("; the first: {first}")).unwrap_or_default()
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        use BatchError::*;
        match error {
            BadLength(_) | BadChecksum { .. } => Self::Corrupt(error),
            UnknownCompression(_) | CompressionDisabled(_) => Self::UnsupportedCompression(error),
            TooLarge { limit } => Self::UnpacksTooLarge { limit },
            BadRecord { index } => Self::Invalid { record: Some(index), reason: error.to_string() },
            _ => invalid(error.to_string()),
        }
    }
}

fn invalid(reason: impl Into<String>) -> Rejection {
    Rejection::Invalid { record: None, reason: reason.into() }
}

/// A batch that a log's settings allow, in the form in which it will be stored.
///
/// Cloning it shares the payload.
#[derive(Debug, Clone)]
pub struct ValidBatch {
    /// Takes the place of the batch's own header, so that the payload is never copied.
    header: BatchHeader,
    batch: Batch,
    author: Author,
}

/// Who made a batch, which decides what it is checked for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Author {
    Producer,
    /// On a producer's behalf, with no sequence numbers.
    Coordinator,
    Marker(Marker),
}

impl Author {
    pub(crate) fn marker(self) -> Option<Marker> {
        match self {
            Self::Marker(marker) => Some(marker),
            Self::Producer | Self::Coordinator => None,
        }
    }
}

impl ValidBatch {
    /// Checks what a producer sent for one partition, which must be exactly one batch.
    pub fn parse(bytes: Bytes, config: &LogConfig, now_ms: i64) -> Result<Self, Rejection> {
        Self::parse_within(bytes, config, now_ms, &mut Vec::new(), usize::MAX)
    }

    /// Like [`parse`](Self::parse), for a caller that rations memory. A compressed batch is
    /// unpacked into `scratch`, and refused if it takes more than `limit` bytes there.
    pub fn parse_within(
        bytes: Bytes,
        config: &LogConfig,
        now_ms: i64,
        scratch: &mut Vec<u8>,
        limit: usize,
    ) -> Result<Self, Rejection> {
        if bytes.is_empty() {
            return Err(invalid("there is no record batch"));
        }
        Self::check(Batch::parse(bytes)?, config, now_ms, scratch, limit)
    }

    /// Checks a batch and each of its records, and gives it the log's codec and kind of time.
    pub fn new(batch: Batch, config: &LogConfig, now_ms: i64) -> Result<Self, Rejection> {
        Self::check(batch, config, now_ms, &mut Vec::new(), usize::MAX)
    }

    fn check(
        batch: Batch,
        config: &LogConfig,
        now_ms: i64,
        scratch: &mut Vec<u8>,
        limit: usize,
    ) -> Result<Self, Rejection> {
        let sent = *batch.header();
        check_size(sent.size, config)?;
        check_header(&sent)?;
        let codec = sent.attributes.compression()?;
        let check = RecordCheck::new(config, now_ms);
        let records = batch.records_within(scratch, limit.min(unpacked_limit(config)))?;
        let newest = match records.survey().filter(|survey| check.allows(survey)) {
            Some(survey) => *survey.created.end(),
            None => check.each(records.clone())?,
        };
        let batch = match config.compression_type.filter(|&wanted| wanted != codec) {
            Some(wanted) => {
                let mut builder = BatchBuilder::replacing(&sent, None);
                records.flatten().for_each(|record| builder.keep(&record));
                builder.set_compression(wanted);
                builder.finish()?
            }
            None => batch,
        };
        Self::stamp(batch, newest, config, now_ms)
    }

    /// Completes a batch whose records have been checked. `newest` is the latest of their times.
    pub(crate) fn stamp(
        batch: Batch,
        newest: i64,
        config: &LogConfig,
        now_ms: i64,
    ) -> Result<Self, Rejection> {
        check_size(batch.header().size, config)?;

        let mut header = *batch.header();
        header.attributes = header.attributes.with_timestamp_type(config.message_timestamp_type);
        // The time index trusts this field, and some clients leave it unset.
        header.max_timestamp = match config.message_timestamp_type {
            TimestampType::CreateTime => newest,
            TimestampType::LogAppendTime => now_ms,
        };
        if header != *batch.header() {
            header.seal(batch.body());
        }
        Ok(Self { header, batch, author: Author::Producer })
    }

    /// The control batch that ends `producer`'s transaction.
    pub fn marker(marker: Marker, producer: Producer, now_ms: i64) -> Self {
        let batch = marker.to_batch(producer, now_ms);
        Self { header: *batch.header(), batch, author: Author::Marker(marker) }
    }

    /// Has the log ignore the batch's sequence numbers, so that it is never a duplicate or out of
    /// order. Its producer's epoch is still checked. It is for a coordinator that writes within a
    /// producer's transaction.
    #[must_use]
    pub fn unsequenced(self) -> Self {
        match self.author {
            Author::Producer => Self { author: Author::Coordinator, ..self },
            Author::Coordinator | Author::Marker(_) => self,
        }
    }

    /// The header that will be stored, but for its base offset and leader epoch.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    pub(crate) fn body(&self) -> &[u8] {
        self.batch.body()
    }

    pub(crate) fn author(&self) -> Author {
        self.author
    }
}

fn unpacked_limit(config: &LogConfig) -> usize {
    let packed = config.max_message_bytes.unsigned_abs() as usize;
    packed.saturating_mul(UNPACKED_PER_BYTE).max(USUAL_UNPACKED_LIMIT)
}

fn check_size(size: usize, config: &LogConfig) -> Result<(), Rejection> {
    let exceeds = |limit: i32| size as i64 > i64::from(limit);
    if exceeds(config.max_message_bytes) {
        return Err(Rejection::TooLarge { size, limit: config.max_message_bytes });
    }
    if exceeds(config.segment_bytes) {
        return Err(Rejection::LargerThanSegment { size, limit: config.segment_bytes });
    }
    Ok(())
}

fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    let BatchHeader { attributes, producer, .. } = *header;
    let broken = if header.base_offset != 0 {
        "a new batch must have base offset 0"
    } else if header.record_count < 1 {
        "a batch must hold a record"
    } else if header.last_offset_delta != header.record_count - 1 {
        "the batch's record count disagrees with its last offset delta"
    } else if attributes.is_control() {
        "only a transaction coordinator may write a control batch"
    } else if header.delete_horizon().is_some() {
        "only compaction may set a batch's delete horizon"
    } else if attributes.timestamp_type() != TimestampType::CreateTime {
        "only the log may mark a batch with LogAppendTime"
    } else if producer.is_some() && header.base_sequence < 0 {
        "a batch with a producer id needs a sequence number"
    } else if attributes.is_transactional() && !producer.is_some() {
        "a transactional batch needs a producer id"
    } else {
        return Ok(());
    };
    Err(invalid(broken))
}

/// Is shown the records of a batch in order.
pub(crate) struct RecordCheck {
    needs_key: bool,
    earliest: i64,
    latest: i64,
    index: i32,
    newest: i64,
    /// A producer drops the records that are named and may send the rest again (KIP-467).
    faults: Vec<Rejection>,
}

impl RecordCheck {
    pub(crate) fn new(config: &LogConfig, now_ms: i64) -> Self {
        let (earliest, latest) = match config.message_timestamp_type {
            TimestampType::CreateTime => (
                now_ms.saturating_sub(config.message_timestamp_before_max_ms),
                now_ms.saturating_add(config.message_timestamp_after_max_ms),
            ),
            TimestampType::LogAppendTime => (i64::MIN, i64::MAX),
        };
        let needs_key = config.cleanup_policy.compact;
        Self { needs_key, earliest, latest, index: 0, newest: i64::MIN, faults: Vec::new() }
    }

    fn allows(&self, survey: &Survey) -> bool {
        let is_timely =
            self.earliest <= *survey.created.start() && *survey.created.end() <= self.latest;
        is_timely && (survey.all_keyed || !self.needs_key)
    }

    /// Finds the records that are at fault, or else gives the latest time of any.
    fn each(mut self, records: Records<'_>) -> Result<i64, Rejection> {
        for record in records {
            let record = record?;
            self.record(record.offset, record.timestamp, record.key.is_some());
            if self.has_seen_enough() {
                break;
            }
        }
        self.finish()
    }

    /// It takes fields and not a record, so that the caller's loop can keep them in registers.
    #[inline(always)]
    pub(crate) fn record(&mut self, offset_delta: i64, timestamp: i64, has_key: bool) {
        let is_timely =
            timestamp == NO_TIMESTAMP || (self.earliest <= timestamp && timestamp <= self.latest);
        if offset_delta != i64::from(self.index) || (self.needs_key && !has_key) || !is_timely {
            self.refuse(offset_delta, timestamp, has_key);
        }
        self.newest = self.newest.max(timestamp);
        self.index = self.index.wrapping_add(1);
    }

    #[cold]
    fn refuse(&mut self, offset_delta: i64, timestamp: i64, has_key: bool) {
        let Self { needs_key, earliest, latest, index, .. } = *self;
        let invalid = |reason| Rejection::Invalid { record: Some(index), reason };
        if self.has_seen_enough() {
            return;
        }
        self.faults.push(if offset_delta != i64::from(index) {
            invalid(format!("record {index} has offset delta {offset_delta}"))
        } else if needs_key && !has_key {
            invalid(format!("record {index} has no key, which a compacted log needs"))
        } else {
            Rejection::Timestamp { record: index, timestamp, earliest, latest }
        });
    }

    #[inline]
    fn has_seen_enough(&self) -> bool {
        self.faults.len() == Rejection::MAX_RECORDS
    }

    /// The latest time of any record, if all were good.
    pub(crate) fn finish(mut self) -> Result<i64, Rejection> {
        match self.faults.len() {
            0 => Ok(self.newest),
            1 => Err(self.faults.remove(0)),
            _ => Err(Rejection::Several(self.faults)),
        }
    }
}
