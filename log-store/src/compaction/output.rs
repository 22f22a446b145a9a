//! Writing a compacted segment, and putting it in the place of those that it was made from.

use std::sync::Arc;

use kafka_proto::record::BatchHeader;

use crate::log::core::Core;
use crate::log_dir::CLEANED_LOG;
use crate::segment::{Segment, Stage};
use crate::{AbortedTransaction, LogConfig, Offset, Position, Result};

const WRITE_BYTES: usize = 1 << 20;

/// A `.cleaned` file, which is removed unless it is committed.
pub(super) struct Output<'a> {
    core: &'a Core,
    config: &'a LogConfig,
    segment: Arc<Segment>,
    buffer: Vec<u8>,
    written: Position,
    is_cleaned_file: bool,
}

impl<'a> Output<'a> {
    pub(super) fn create(core: &'a Core, config: &'a LogConfig, base: Offset) -> Result<Self> {
        let segment = Arc::new(Segment::create_cleaned(&core.dir, base)?);
        Ok(Self { core, config, segment, buffer: Vec::new(), written: 0, is_cleaned_file: true })
    }

    /// `abort` is the transaction that the batch ends or is part of, if that was aborted.
    pub(super) fn push(
        &mut self,
        header: &BatchHeader,
        bytes: &[u8],
        abort: Option<AbortedTransaction>,
    ) -> Result<()> {
        let contents = self.segment.loaded();
        contents.note(header, self.config);
        // Told of an abort whose marker never comes, a consumer would skip later commits too.
        if let Some(abort) =
            abort.filter(|_| header.attributes.is_control() && header.record_count > 0)
        {
            contents.note_abort(abort);
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        self.segment.files.io("write", |file| file.write_all_at(&self.buffer, self.written))?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Replaces the segments from this one's base up to `end`, and returns its size. It returns
    /// `None`, and changes nothing, if a hold has been placed on them meanwhile.
    pub(super) fn commit(mut self, end: Offset, modified_ms: i64) -> Result<Option<Position>> {
        self.write()?;
        self.segment.loaded().finish();
        // Retention goes by the file's time if the records have none.
        self.segment.files.io("write", |file| file.set_modified_ms(modified_ms))?;
        self.segment.files.io("sync", |file| file.sync())?;

        let core = self.core;
        let _layout = core.dir.data.layout.lock();
        if core.usable()?.lowest_hold() < end {
            return Ok(None);
        }
        self.is_cleaned_file = false;
        // Recovery finishes or undoes a swap from any point, so it is also the way out of an error.
        self.swap(end).map_err(|error| core.go_offline(error))?;
        Ok(Some(self.written))
    }

    fn swap(&self, end: Offset) -> Result<()> {
        let (core, new) = (self.core, &self.segment);
        // They may show a transaction as open whose marker is about to go.
        core.remove_snapshots(|offset| offset < end)?;
        core.dir.sync()?;
        new.files.rename(Stage::Swap)?;
        core.dir.sync()?;

        // From here on the new segment counts, crash or no crash.
        let old: Vec<_> = {
            let segments = &mut core.view.lock().segments;
            let [first, after] =
                [new.base(), end].map(|at| segments.partition_point(|s| s.base() < at));
            segments.splice(first..after, [Arc::clone(new)]).collect()
        };
        old.iter().try_for_each(|segment| segment.delete())?;
        new.loaded().persist_if_room(&new.files)?;
        // Those deletions must be durable before the `.swap` name goes.
        core.dir.sync()?;
        new.files.rename(Stage::Live)?;
        core.dir.sync()
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        let dir = &self.core.dir;
        // Left there, it would make recovery distrust the `.swap` file of a later pass.
        if self.is_cleaned_file
            && let Err(error) = dir.remove_if_found(&dir.file(self.segment.base(), CLEANED_LOG))
        {
            self.core.go_offline(error);
        }
    }
}
