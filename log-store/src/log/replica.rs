//! Keeping a copy of another log.

use bytes::Bytes;
use kafka_proto::record::Batches;

use super::Log;
use super::append::Pending;
use super::checkpoint::{Active, checkpoint};
use crate::log_dir::MAX_BASE;
use crate::{Error, Offset, Rejection, Result};

impl Log {
    /// Appends batches that were [fetched](Log::fetch) from a leader, byte for byte, and returns
    /// the new end.
    ///
    /// Their framing and checksums are checked, and that their offsets rise from the log's end,
    /// with or without gaps. If that fails nothing is written. The leader has checked the rest. A
    /// part of a batch at the end is ignored.
    ///
    /// A leader's log may start inside a batch. An empty log that is given a batch which spans its
    /// end therefore [restarts](Log::restart_at) where that batch begins.
    ///
    /// Like [`Log::append_batches`], it takes one system call unless a segment fills up.
    pub fn append_replicated(&self, batches: Bytes) -> Result<Offset> {
        let whole = whole_batches(&batches)?;
        let offsets = self.core.usable()?.offsets();
        let Some(first) = whole.first().map(|first| first.header) else { return Ok(offsets.end) };
        if offsets.start == offsets.end
            && (first.base_offset + 1..first.next_offset()).contains(&offsets.end)
        {
            self.restart_at(first.base_offset)?;
        }
        let copied = self.core.append_verbatim(&batches, whole)?;
        if copied.parted_segments {
            // Above the recovery point, a gap between two segments is taken for a crash's doing.
            checkpoint(&self.core.dir.data, std::slice::from_ref(&self.core), Active::StayOpen)?;
        }
        self.core.sync_if_due(&self.config())?;
        Ok(copied.end)
    }
}

fn whole_batches(bytes: &Bytes) -> Result<Vec<Pending<'_>>> {
    let (mut whole, mut end, mut position) = (Vec::new(), 0, 0);
    for batch in Batches::new(bytes.clone()) {
        let batch = batch.map_err(Rejection::from)?;
        let header = *batch.header();
        if !(end..=MAX_BASE - Offset::from(i32::MAX)).contains(&header.base_offset)
            || header.last_offset_delta < 0
        {
            return Err(Error::OutOfOrder { offset: header.base_offset, end });
        }
        let marker = batch.marker().map_err(Rejection::from)?;
        (position, end) = (position + header.size, header.next_offset());
        let body = &bytes[position - batch.body().len()..position];
        whole.push(Pending { header, body, marker });
    }
    Ok(whole)
}
