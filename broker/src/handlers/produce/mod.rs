//! Produce (key 0). From v13 topics go by id (KIP-516). From v12 a transactional batch adds its
//! partition to the transaction (KIP-890).
//!
//! `acks=1` waits until the leader's own log counts the batch, and `acks=all` until every replica in
//! sync does. On a lone node that is the same.

mod transactional;
mod unpack;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::ErrorCode;
use kafka_proto::frame::RequestHeader;
use kafka_proto::messages::produce::{
    ACKS_ALL, ACKS_LEADER, ACKS_NONE, RecordError, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{ProduceRequest, ProduceResponse};
use kafka_proto::record::{BatchHeader, Compression};
use log_store::{Rejection, ValidBatch};

use self::transactional::Unadmitted;
use self::unpack::Unpacker;
use super::Context;
use crate::access::Operation;
use crate::connection::{Hangup, Lease, Outbox};
use crate::error::refuse;
use crate::partition::Acks;
use crate::{Partition, Pending, Refusal, Stored, Topic};

const FEW_ENTRIES: usize = 20;
/// About what a partition takes in the request and in the response together.
const BYTES_PER_ENTRY: usize = 400;

/// A request whose batches are queued. Its response fills in as they commit.
pub(crate) struct Producing {
    _workspace: Option<Lease>,
    header: RequestHeader,
    acks: i16,
    awaited: Acks,
    response: ProduceResponse,
    waiting: Vec<Waiting>,
    first_refusal: Option<Refusal>,
    /// How many more records the response may name. A few compressed bytes can hold thousands.
    nameable: usize,
}

struct Waiting {
    /// The topic's place in the response, and the partition's under it.
    slot: (usize, usize),
    partition: Partition,
    commit: Pending,
}

/// It waits only if a batch is compressed, or part of a transaction.
/// A request's own lease stands for its entries, unless they are too short to hold a batch each.
pub(super) fn workspace(
    cx: &Context<'_>,
    request: &ProduceRequest,
    request_bytes: usize,
) -> Result<Option<Lease>, Hangup> {
    let entries: usize =
        request.topic_data.iter().map(|topic| 1 + topic.partition_data.len()).sum();
    if entries <= FEW_ENTRIES + request_bytes / BatchHeader::LEN {
        return Ok(None);
    }
    let bytes = entries * BYTES_PER_ENTRY;
    cx.broker.memory.try_lease(bytes).map(Some).ok_or(Hangup::NoMemory { bytes })
}

pub(super) async fn begin(
    cx: &Context<'_>,
    request: ProduceRequest,
    workspace: Option<Lease>,
) -> Producing {
    let mut producing = Producing {
        _workspace: workspace,
        header: cx.header.clone(),
        acks: request.acks,
        awaited: awaited(cx, &request),
        response: ProduceResponse::default(),
        waiting: Vec::new(),
        first_refusal: None,
        nameable: Rejection::MAX_RECORDS,
    };
    let (mut unadmitted, mut unpacker) = (Vec::new(), Unpacker::default());
    let permitted = transactional::check_access(cx, &request);
    for (row, sent) in request.topic_data.into_iter().enumerate() {
        let topic =
            permitted.and_then(|()| cx.topic_to(Operation::Write, &sent.name, &sent.topic_id));
        let entries =
            sent.partition_data.iter().map(|p| ResponsePartition::default().index(p.index));
        let entries = ResponseTopic::default().topic_id(sent.topic_id).partition_responses(entries);
        producing.response.responses.push(entries.name(sent.name));

        for (column, sent) in sent.partition_data.into_iter().enumerate() {
            let (slot, index) = ((row, column), sent.index);
            let checked = async {
                let topic = topic.as_ref().map_err(|&code| code)?;
                let partition = topic.partition(index)?.clone();
                let records = sent.records.into_bytes();
                let batch = check(cx, request.acks, topic, records, &mut unpacker).await?;
                Ok((topic.name(), partition, batch))
            };
            match checked.await {
                Ok((topic, partition, batch)) if batch.header().attributes.is_transactional() => {
                    unadmitted.push(Unadmitted {
                        slot,
                        topic: topic.into(),
                        index,
                        partition,
                        batch,
                    })
                }
                Ok((_, partition, batch)) => {
                    let commit = partition.produce(batch, producing.awaited);
                    producing.waiting.push(Waiting { slot, partition, commit })
                }
                Err(refusal) => producing.refuse(slot, refusal),
            }
        }
    }
    if !unadmitted.is_empty() {
        // Boxed, so that no connection carries room for it.
        let id = request.transactional_id;
        Box::pin(transactional::queue(cx, id, unadmitted, &mut producing)).await;
    }
    producing
}

fn awaited(cx: &Context<'_>, request: &ProduceRequest) -> Acks {
    let patience = Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
    match request.acks {
        ACKS_ALL => Acks::All(cx.broker.cluster().map(|_| Instant::now() + patience)),
        _ => Acks::Leader,
    }
}

async fn check(
    cx: &Context<'_>,
    acks: i16,
    topic: &Arc<Topic>,
    records: Bytes,
    unpacker: &mut Unpacker,
) -> Result<ValidBatch, Refusal> {
    if ![ACKS_NONE, ACKS_LEADER, ACKS_ALL].contains(&acks) {
        refuse!(INVALID_REQUIRED_ACKS, "acks must be 0, 1 or all");
    }
    if cx.is_shut_out_of(topic.name()) {
        refuse!(
            INVALID_TOPIC_EXCEPTION,
            "topic {} is internal, and only the broker writes to it",
            topic.name()
        );
    }
    let codec =
        BatchHeader::parse(&records).and_then(|header| header.attributes.compression()).ok();
    if cx.version() < 7 && codec == Some(Compression::Zstd) {
        refuse!(UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce v7 or later");
    }
    let now_ms = cx.broker.config.clock.wall_ms();
    let mut codecs = [codec, topic.config().compression_type].into_iter().flatten();
    if codecs.all(|codec| codec == Compression::None) {
        return Ok(ValidBatch::parse(records, topic.config(), now_ms)?);
    }
    // Boxed, so that no connection carries room for it.
    Box::pin(unpacker.check(topic, records, now_ms)).await
}

impl Producing {
    /// Ready once every partition has its answer.
    pub(crate) fn poll_commits(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        while let Some(Waiting { slot, partition, commit }) = self.waiting.last_mut() {
            let (slot, outcome) = (*slot, ready!(Pin::new(commit).poll(cx)));
            let start = partition.log().offsets().start;
            self.entry_mut(slot).log_start_offset = start;
            match outcome {
                Ok(stored) => self.accept(slot, stored),
                Err(refusal) => self.refuse(slot, refusal),
            }
            self.waiting.pop();
        }
        Poll::Ready(())
    }

    /// What went wrong first. With `acks=0` no reply tells of it.
    pub(crate) fn error(&self) -> ErrorCode {
        self.first_refusal.as_ref().map_or(ErrorCode::NONE, Refusal::code)
    }

    pub(crate) fn reply(self, outbox: &mut Outbox) -> Result<(), Hangup> {
        match (self.acks, self.first_refusal) {
            (ACKS_NONE, None) => Ok(()),
            (ACKS_NONE, Some(refusal)) => Err(Hangup::SilentRefusal(refusal)),
            _ => Ok(outbox.put(&self.header, &self.response)?),
        }
    }

    fn accept(&mut self, slot: (usize, usize), stored: Stored) {
        let entry = self.entry_mut(slot);
        entry.base_offset = stored.base_offset;
        entry.log_append_time_ms = stored.log_append_time.unwrap_or(-1);
    }

    fn refuse(&mut self, slot: (usize, usize), refusal: Refusal) {
        let version = self.header.api_version;
        let named = refusal.records.iter().take(self.nameable.max(1));
        self.nameable = self.nameable.saturating_sub(named.len());
        let entry = self.entry_mut(slot);
        entry.base_offset = -1;
        entry.error_code = match refusal.code() {
            // Clients of that age do not know the code, and would not retry.
            ErrorCode::KAFKA_STORAGE_ERROR if version < 4 => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            code => code,
        };
        entry.error_message = refusal.message();
        entry.record_errors.extend(named.cloned().map(|(index, fault)| {
            RecordError::default().batch_index(index).batch_index_error_message(Some(fault))
        }));
        self.first_refusal.get_or_insert(refusal);
    }

    fn entry_mut(&mut self, (row, column): (usize, usize)) -> &mut ResponsePartition {
        &mut self.response.responses[row].partition_responses[column]
    }
}
