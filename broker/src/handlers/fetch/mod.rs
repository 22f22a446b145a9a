//! Fetch (key 1). From v13 topics go by id (KIP-516).
//!
//! A fetch that finds too little waits, and the commit that brings more wakes it. Records are
//! answered as ranges of segment files, which go to the socket without passing through us.

mod session;

use std::sync::Arc;
use std::time::Duration;

use kafka_proto::messages::common::READ_COMMITTED;
use kafka_proto::messages::fetch::{
    AbortedTransaction, DivergingEpoch, RequestPartition, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{FetchRequest, FetchResponse};
use kafka_proto::record::Compression;
use kafka_proto::{ErrorCode, Records};
use log_store::{FileRange, Offsets, Upto};
use tokio::time::Instant;

pub(crate) use self::session::FetchSessions;
use super::Context;
use crate::partition::Watch;
use crate::{Partition, Topic, blocking};

/// Below this a copy is cheaper than another system call and another packet.
const MIN_SENDFILE_BYTES: usize = 16 << 10;

pub(super) async fn handle(
    cx: &Context<'_>,
    mut request: FetchRequest,
) -> (FetchResponse, Vec<FileRange>) {
    let sessions = &cx.session.fetches;
    match sessions.expand(&mut request, cx.version()) {
        Ok(turn) => {
            let (mut response, ranges) = fetch(cx, request).await;
            sessions.trim(turn, &mut response);
            (response, ranges)
        }
        Err(code) => (FetchResponse::default().error_code(code), Vec::new()),
    }
}

async fn fetch(cx: &Context<'_>, request: FetchRequest) -> (FetchResponse, Vec<FileRange>) {
    let plan = Arc::new(Plan::new(cx, &request));
    let deadline =
        Instant::now() + Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0));
    let mut min_bytes = usize::try_from(request.min_bytes).unwrap_or(0);
    if request.max_wait_ms <= 0 || plan.wanted.is_empty() {
        min_bytes = 0;
    }

    let mut watch = None;
    let (entries, ranges) = loop {
        // Learning that there is nothing to read takes no I/O, and so no trip to another thread.
        let answer = match plan.has_records() {
            false => plan.read(min_bytes, false),
            true => {
                let plan = Arc::clone(&plan);
                blocking(move || plan.read(min_bytes, true)).await
            }
        };
        match (answer, &watch) {
            (Some(answer), _) => break answer,
            // Look once more, in case of a commit just before the watch began.
            (None, None) => watch = Some(Watch::new(plan.partitions())),
            (None, Some(watch)) => tokio::select! {
                () = watch.changed() => {}
                () = tokio::time::sleep_until(deadline) => min_bytes = 0,
                () = cx.session.closing.cancelled() => min_bytes = 0,
            },
        }
    };

    let mut entries = entries.into_iter();
    let topics = request.topics.into_iter().map(|asked| {
        let partitions = entries.by_ref().take(asked.partitions.len());
        ResponseTopic::default().topic(asked.topic).topic_id(asked.topic_id).partitions(partitions)
    });
    (FetchResponse::default().responses(topics), ranges)
}

/// What one partition has to give.
struct Located {
    entry: ResponsePartition,
    range: Option<FileRange>,
    /// Waiting would add nothing: there is more than this reply can hold, or the reader must go back.
    is_full: bool,
}

/// A request with its partitions looked up, in its order.
struct Plan {
    wanted: Vec<(RequestPartition, Result<Partition, ErrorCode>)>,
    read_committed: bool,
    max_bytes: usize,
    version: i16,
}

impl Plan {
    fn new(cx: &Context<'_>, request: &FetchRequest) -> Self {
        let version = cx.version();
        let find = |topic: &Topic, asked: &RequestPartition| {
            let partition = topic.partition(asked.partition)?;
            partition.check_leader_epoch(asked.current_leader_epoch)?;
            if version < 10 && topic.config().compression_type == Some(Compression::Zstd) {
                return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
            }
            Ok(partition.clone())
        };
        let mut wanted = Vec::new();
        for asked in &request.topics {
            let topic = match version {
                ..13 => cx.broker.topics.by_name(&asked.topic),
                13.. => cx.broker.topics.by_id(asked.topic_id),
            };
            wanted.extend(asked.partitions.iter().map(|asked| {
                (asked.clone(), topic.as_deref().map_err(|&code| code).and_then(|t| find(t, asked)))
            }));
        }
        let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0);
        Self {
            wanted,
            read_committed: request.isolation_level == READ_COMMITTED,
            max_bytes: max_bytes.min(cx.broker.config.settings.fetch_max_bytes),
            version,
        }
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.wanted.iter().flat_map(|(_, found)| found)
    }

    fn has_records(&self) -> bool {
        self.wanted.iter().any(|(asked, found)| {
            found.as_ref().is_ok_and(|found| asked.fetch_offset < self.end(&found.log().offsets()))
        })
    }

    fn end(&self, offsets: &Offsets) -> i64 {
        if self.read_committed { offsets.last_stable } else { offsets.high_watermark }
    }

    /// An entry for each partition and the ranges that they leave out. It gives `None` if there
    /// is less than `min_bytes` and no error to report.
    fn read(
        &self,
        min_bytes: usize,
        use_disk: bool,
    ) -> Option<(Vec<ResponsePartition>, Vec<FileRange>)> {
        let mut total = 0;
        let mut found = Vec::with_capacity(self.wanted.len());
        for (asked, partition) in &self.wanted {
            let located = partition
                .as_ref()
                .map_err(|&code| code)
                .and_then(|partition| self.locate(partition, asked, total, use_disk));
            total += located
                .iter()
                .flat_map(|located| &located.range)
                .map(FileRange::len)
                .sum::<usize>();
            found.push(located);
        }
        if total < min_bytes && found.iter().all(|f| f.as_ref().is_ok_and(|f| !f.is_full)) {
            return None;
        }

        let mut ranges = Vec::new();
        let entries = found.into_iter().zip(&self.wanted).map(|(located, (asked, partition))| {
            let entry = located.and_then(|Located { entry, range, .. }| match (range, partition) {
                (Some(range), Ok(partition)) if range.len() < MIN_SENDFILE_BYTES => {
                    let bytes = range.read().map_err(|error| partition.refusal(error).code())?;
                    Ok(entry.records(Records::Bytes(bytes)))
                }
                (Some(range), _) => {
                    let entry = entry.records(Records::External(range.len()));
                    ranges.push(range);
                    Ok(entry)
                }
                (None, _) => Ok(entry),
            });
            if let (Ok(entry), Ok(partition)) = (&entry, partition)
                && !entry.records.is_empty()
            {
                partition.meter().fetched(entry.records.len());
            }
            entry.unwrap_or_else(|code| self.failure(code)).partition_index(asked.partition)
        });
        Some((entries.collect(), ranges))
    }

    /// Finds one partition's records, when the partitions before it have `total` bytes.
    fn locate(
        &self,
        partition: &Partition,
        asked: &RequestPartition,
        total: usize,
        use_disk: bool,
    ) -> Result<Located, ErrorCode> {
        let log = partition.online().map_err(|refusal| refusal.code())?;
        let (mut offsets, mut range, mut aborted) = (log.offsets(), None, Vec::new());
        if let Some(diverging) = divergence(partition, asked, &offsets)? {
            let entry = describe(&offsets).diverging_epoch(diverging);
            return Ok(Located { entry, range: None, is_full: true });
        }
        if !(offsets.start..=offsets.end).contains(&asked.fetch_offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let room = usize::try_from(asked.partition_max_bytes).unwrap_or(0);
        let room = room.min(self.max_bytes.saturating_sub(total));
        // The first batch goes out whatever its size, or a consumer could never get past it.
        let is_first = total == 0;
        let mut is_full = false;
        if use_disk && asked.fetch_offset < self.end(&offsets) && (room > 0 || is_first) {
            let upto = if self.read_committed { Upto::LastStable } else { Upto::HighWatermark };
            let fetched = log.fetch(asked.fetch_offset, upto, room, is_first);
            let fetched = fetched.map_err(|error| partition.refusal(error).code())?;
            (offsets, range, aborted) = (fetched.offsets, fetched.range, fetched.aborted);
            is_full = fetched.next_offset < self.end(&offsets);
        }
        let aborted = aborted.iter().map(|txn| {
            AbortedTransaction::default()
                .producer_id(txn.producer_id)
                .first_offset(txn.first_offset)
        });
        let mut entry = describe(&offsets);
        entry.aborted_transactions = self.read_committed.then(|| aborted.collect());
        Ok(Located { entry, range, is_full })
    }

    fn failure(&self, code: ErrorCode) -> ResponsePartition {
        let mut entry = ResponsePartition::default().high_watermark(-1);
        let unknown = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID];
        entry.aborted_transactions = unknown.contains(&code).then(Vec::new);
        entry.error_code(match code {
            // Clients of that age do not know the code, and would not retry.
            ErrorCode::KAFKA_STORAGE_ERROR if self.version < 6 => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            code => code,
        })
    }
}

fn describe(offsets: &Offsets) -> ResponsePartition {
    ResponsePartition::default()
        .high_watermark(offsets.high_watermark)
        .last_stable_offset(offsets.last_stable)
        .log_start_offset(offsets.start)
}

/// Where the reader's records and ours part, if it says what it read last and they do (KIP-595).
fn divergence(
    partition: &Partition,
    asked: &RequestPartition,
    offsets: &Offsets,
) -> Result<Option<DivergingEpoch>, ErrorCode> {
    if asked.last_fetched_epoch < 0 || asked.fetch_offset < offsets.start {
        return Ok(None);
    }
    let ours =
        partition.end_of_epoch(asked.last_fetched_epoch).ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
    let diverges = ours.epoch < asked.last_fetched_epoch || ours.end < asked.fetch_offset;
    Ok(diverges.then(|| DivergingEpoch::default().epoch(ours.epoch).end_offset(ours.end)))
}
