//! Reading as a `read_committed` consumer does, for code in this process.

use std::ops::Range;

use kafka_proto::ErrorCode;
use kafka_proto::record::{Batch, Batches};
use log_store::{Offsets, Upto};

use super::{KeySet, Partition, Watch};
use crate::{Refusal, blocking};

impl Partition {
    /// Where the log starts and ends, and how much of it is stable. It does no I/O.
    pub fn log_offsets(&self) -> Result<Offsets, Refusal> {
        Ok(self.online()?.offsets())
    }

    /// Up to `max_bytes` of stable batches from `offset` on, or from the oldest if that is later,
    /// and the offsets that they account for. Markers and aborted transactions are left out.
    pub async fn read_stable(
        &self,
        offset: i64,
        max_bytes: usize,
    ) -> Result<(Range<i64>, Vec<Batch>), Refusal> {
        let partition = self.held().map(|_| self.clone())?;
        blocking(move || {
            let (log, refusal) = (partition.log(), |error| partition.refusal(error));
            let from = offset.max(log.offsets().start);
            let fetched = log.fetch(from, Upto::LastStable, max_bytes, true).map_err(refusal)?;
            let bytes = fetched.range.map(|range| range.read()).transpose().map_err(refusal)?;
            let (mut batches, mut read) = (Vec::new(), Batches::new(bytes.unwrap_or_default()));
            let damaged = |why: &dyn std::fmt::Display| {
                let message = format!("a batch after offset {from} is damaged: {why}");
                Refusal::new(ErrorCode::INVALID_RECORD, message)
            };
            for batch in &mut read {
                let batch = batch.map_err(|why| damaged(&why))?;
                let header = batch.header();
                if !header.attributes.is_control()
                    && !fetched.aborted.iter().any(|aborted| aborted.holds(header))
                {
                    batches.push(batch);
                }
            }
            match read.rest().is_empty() {
                true => Ok((from..fetched.next_offset, batches)),
                false => Err(damaged(&"it is cut short")),
            }
        })
        .await
    }

    /// Waits until one of these partitions has something stable at or after its offset.
    pub async fn any_stable(cursors: &[(Self, i64)]) {
        let has_news = |(partition, offset): &(Self, i64)| {
            partition
                .held()
                .is_ok_and(|log| log.check().is_ok() && log.offsets().last_stable > *offset)
        };
        let (mut watch, mut changed) = (Watch::default(), KeySet::default());
        for (key, cursor) in cursors.iter().enumerate() {
            watch.set(key, Some(&cursor.0));
            if has_news(cursor) {
                return;
            }
        }
        while !changed.drain().any(|key| has_news(&cursors[key])) {
            watch.changed().await;
            watch.take_changed(&mut changed);
        }
    }
}
