//! Finding the records that answer a fetch.

use std::sync::Arc;

use cluster::Member;
use kafka_proto::messages::fetch::{
    AbortedTransaction, DivergingEpoch, RequestPartition, ResponsePartition,
};
use kafka_proto::{ErrorCode, Records};
use log_store::{FileRange, Offsets, Upto};

use crate::Partition;
use crate::connection::{Lease, Memory};
use crate::partition::Crowded;

/// Below this a copy is cheaper than another system call.
const MIN_SENDFILE_BYTES: usize = 16 << 10;
/// A reply has no more copies than this, since they stay in memory until the client takes them.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// What is asked of one partition, and the partition.
#[derive(Clone)]
pub(super) struct Wanted {
    pub(super) asked: RequestPartition,
    pub(super) partition: Result<Partition, ErrorCode>,
}

/// What a request says of all its partitions.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) upto: Upto,
    pub(super) follower: Option<Member>,
    pub(super) min_bytes: usize,
    pub(super) max_bytes: usize,
    pub(super) version: i16,
}

/// One look at some partitions, in the order in which they are served.
pub(super) struct Plan {
    pub(super) wanted: Vec<Wanted>,
    pub(super) terms: Terms,
    pub(super) memory: Arc<Memory>,
}

/// Where the records that a plan would read are likely to be. The worst counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Nowhere,
    Memory,
    Disk,
}

/// An entry for each partition of a plan, and the ranges that they leave out.
pub(super) struct Answer {
    pub(super) entries: Vec<ResponsePartition>,
    pub(super) ranges: Vec<(Partition, FileRange)>,
    pub(super) copies: Option<Lease>,
}

/// What one partition has to give.
struct Located {
    entry: ResponsePartition,
    range: Option<FileRange>,
    /// Waiting would add nothing: there is more than this reply can hold, or the reader must go back.
    is_full: bool,
}

impl Plan {
    /// It does no I/O.
    pub(super) fn source(&self) -> Source {
        let sources =
            self.wanted.iter().map(|Wanted { asked, partition }| match partition {
                Ok(found) if self.has_records(found, asked) => {
                    if found.is_fresh(asked.fetch_offset) { Source::Memory } else { Source::Disk }
                }
                _ => Source::Nowhere,
            });
        sources.max().unwrap_or(Source::Nowhere)
    }

    fn has_records(&self, partition: &Partition, asked: &RequestPartition) -> bool {
        asked.fetch_offset < self.end(&partition.log().offsets())
    }

    fn end(&self, offsets: &Offsets) -> i64 {
        offsets.limit(self.terms.upto)
    }

    /// It gives `None` if there is less than `min_bytes` and no error to report. Without
    /// `use_disk` it finds no records.
    pub(super) fn read(&self, use_disk: bool) -> Result<Option<Answer>, Crowded> {
        let mut total = 0;
        let mut found = Vec::with_capacity(self.wanted.len());
        for Wanted { asked, partition } in &self.wanted {
            let located = match partition {
                Ok(partition) if use_disk && self.has_records(partition, asked) => {
                    partition.reading(|| self.locate(partition, asked, total, true))?
                }
                Ok(partition) => self.locate(partition, asked, total, false),
                Err(code) => Err(*code),
            };
            if let Ok(Located { range: Some(range), .. }) = &located {
                total += range.len();
            }
            found.push(located);
        }
        if total < self.terms.min_bytes
            && found.iter().all(|f| f.as_ref().is_ok_and(|f| !f.is_full))
        {
            return Ok(None);
        }
        self.answer(found).map(Some)
    }

    /// Copies the small ranges in, and leaves holes for the others.
    fn answer(&self, found: Vec<Result<Located, ErrorCode>>) -> Result<Answer, Crowded> {
        let (mut entries, mut ranges) = (Vec::with_capacity(found.len()), Vec::new());
        let sizes = found.iter().flatten().filter_map(|found| Some(found.range.as_ref()?.len()));
        let small =
            sizes.filter(|&size| size < MIN_SENDFILE_BYTES).sum::<usize>().min(MAX_COPIED_BYTES);
        let (mut may_copy, copies) =
            self.memory.lease_to_spare(small).map_or((0, None), |lease| (small, lease));
        for (located, Wanted { asked, partition }) in found.into_iter().zip(&self.wanted) {
            let entry = match (located, partition) {
                (Ok(Located { entry, range: Some(range), .. }), Ok(partition)) => {
                    if range.len() < MIN_SENDFILE_BYTES && range.len() <= may_copy {
                        may_copy -= range.len();
                        match partition.reading(|| range.read())? {
                            Ok(bytes) => entry.records(Records::Bytes(bytes)),
                            Err(error) => self.failure(partition.refusal(error).code()),
                        }
                    } else {
                        let hole = Records::External(range.len());
                        ranges.push((partition.clone(), range));
                        entry.records(hole)
                    }
                }
                (Ok(Located { entry, .. }), _) => entry,
                (Err(code), _) => self.failure(code),
            };
            entries.push(entry.partition_index(asked.partition));
        }
        for (entry, Wanted { partition, .. }) in entries.iter().zip(&self.wanted) {
            if let (false, None, Ok(partition)) =
                (entry.records.is_empty(), self.terms.follower, partition)
            {
                partition.meter().fetched(entry.records.len());
            }
        }
        Ok(Answer { entries, ranges, copies })
    }

    /// Finds one partition's records, when the partitions before it have `total` bytes.
    fn locate(
        &self,
        partition: &Partition,
        asked: &RequestPartition,
        total: usize,
        use_disk: bool,
    ) -> Result<Located, ErrorCode> {
        let epoch = asked.current_leader_epoch;
        partition.check_leader_epoch(epoch)?;
        let log = partition.online().map_err(|refusal| refusal.code())?;
        let (mut offsets, mut range, mut aborted) = (log.offsets(), None, Vec::new());
        let go_back = match divergence(partition, asked, &offsets) {
            Ok(None) => None,
            Ok(Some(diverging)) => Some(describe(&offsets).diverging_epoch(diverging)),
            // A follower needs to know where to start again.
            Err(code) if self.terms.follower.is_some() => Some(describe(&offsets).error_code(code)),
            Err(code) => return Err(code),
        };
        if let Some(entry) = go_back {
            partition.check_leader_epoch(epoch)?;
            return Ok(Located { entry, range: None, is_full: true });
        }
        if let Some(follower) = self.terms.follower {
            partition.note_fetch(follower, epoch, (asked.log_start_offset, asked.fetch_offset))?;
            offsets = log.offsets();
        }
        let room = usize::try_from(asked.partition_max_bytes).unwrap_or(0);
        let room = room.min(self.terms.max_bytes.saturating_sub(total));
        // The first batch goes out whatever its size, or a consumer could never get past it.
        let is_first = total == 0;
        let mut is_full = false;
        if use_disk && asked.fetch_offset < self.end(&offsets) && (room > 0 || is_first) {
            let fetched = log.fetch(asked.fetch_offset, self.terms.upto, room, is_first);
            // Had the epoch ended meanwhile, these could be a later leader's records.
            partition.check_leader_epoch(epoch)?;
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
        entry.aborted_transactions =
            (self.terms.upto == Upto::LastStable).then(|| aborted.collect());
        Ok(Located { entry, range, is_full })
    }

    fn failure(&self, code: ErrorCode) -> ResponsePartition {
        let mut entry = ResponsePartition::default().high_watermark(-1);
        let unread = [
            ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ErrorCode::UNKNOWN_TOPIC_ID,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ];
        entry.aborted_transactions = unread.contains(&code).then(Vec::new);
        entry.error_code(match code {
            // Clients of that age do not know the code, and would not retry.
            ErrorCode::KAFKA_STORAGE_ERROR if self.terms.version < 6 => {
                ErrorCode::NOT_LEADER_OR_FOLLOWER
            }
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
/// Otherwise its offset must be one of the log's.
fn divergence(
    partition: &Partition,
    asked: &RequestPartition,
    offsets: &Offsets,
) -> Result<Option<DivergingEpoch>, ErrorCode> {
    let out_of_range = ErrorCode::OFFSET_OUT_OF_RANGE;
    if asked.last_fetched_epoch >= 0 && asked.fetch_offset >= offsets.start {
        let ours = partition.end_of_epoch(asked.last_fetched_epoch).ok_or(out_of_range)?;
        if ours.epoch < asked.last_fetched_epoch || ours.end < asked.fetch_offset {
            return Ok(Some(DivergingEpoch::default().epoch(ours.epoch).end_offset(ours.end)));
        }
    }
    if (offsets.start..=offsets.end).contains(&asked.fetch_offset) {
        Ok(None)
    } else {
        Err(out_of_range)
    }
}
