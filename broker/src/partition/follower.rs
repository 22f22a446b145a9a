//! Making a replica's log the same as its leader's.

use bytes::Bytes;
use cluster::Position;
use log_store::{EpochEnd, Log};

use super::writer::Work;
use super::{Partition, Pending, Reply, Stored};
use crate::{Durability, threads};

/// What a leader's answer asks of a follower.
#[derive(Debug)]
pub(crate) enum Copy {
    /// Batches that follow its log's end, if any, and where the leader's log starts.
    Append { batches: Bytes, leader_start: i64 },
    /// Its log has records that the leader lacks.
    Truncate(EpochEnd),
    /// The leader no longer has what follows its log's end, but starts here.
    Restart(i64),
}

impl Partition {
    /// Queues work that came from the leaders of these epochs. Each answer comes when the log's new
    /// end may be reported.
    pub(crate) fn copy_all(work: Vec<(Self, i32, Copy)>) -> Vec<Pending> {
        let (mut answers, mut quick) = (Vec::with_capacity(work.len()), Vec::new());
        for (partition, epoch, copy) in work {
            // Writes to the page cache share one thread, since each costs less than a wakeup.
            let is_quick = matches!(copy, Copy::Append { .. })
                && partition.0.durability == Durability::Os
                && !partition.log().config().syncs_as_it_writes();
            let (work, (reply, answer)) = (Work::Copy(epoch, copy), Reply::local());
            match partition.0.writer.push(work, reply) {
                true if is_quick => quick.push(partition),
                true => partition.start_writing(),
                false => {}
            }
            answers.push(answer);
        }
        if !quick.is_empty() {
            threads::start_blocking(move || quick.iter().for_each(Self::write_loop));
        }
        answers
    }

    /// Waits until all that was queued has reached the log and counts there.
    pub(crate) fn drained(&self) -> Pending {
        self.enqueue(Work::Drain, Reply::local())
    }

    /// Where the log ends. An epoch that has no records does not count.
    pub(crate) fn position(&self) -> Position {
        let end = self.log().offsets().end;
        Position { epoch: self.log().epoch_at(end - 1).unwrap_or(-1), end }
    }

    /// The same, for an election. A log that retention has emptied is no less complete for that,
    /// and still knows the epoch that it had reached.
    pub(crate) fn claimed_position(&self) -> Position {
        match self.position() {
            Position { epoch: -1, end: end @ 1.. } => {
                Position { epoch: self.log().epoch_at(end).unwrap_or(-1), end }
            }
            position => position,
        }
    }

    /// Adopts the high watermark of a leader whose log ours has been found to be a prefix of.
    pub(crate) fn note_committed(&self, epoch: i32, high_watermark: i64) {
        let Some(standing) = self.replica().map(|replica| replica.standing.lock()) else { return };
        let offsets = self.log().offsets();
        if standing.known.state.epoch == epoch && high_watermark > offsets.high_watermark {
            self.log().advance_high_watermark(high_watermark.min(self.own_end(&offsets)));
            drop(standing);
            self.0.watchers.wake();
        }
    }

    /// For the write loop. It gives `None` if that leader's time is over.
    pub(super) fn copy(&self, epoch: i32, copy: Copy) -> Option<log_store::Result<Stored>> {
        let standing = self.replica()?.standing.lock();
        (standing.known.state.epoch == epoch && !standing.is_closed).then_some(())?;
        drop(standing);
        let log = self.log();
        let before = log.offsets().end;
        if matches!(copy, Copy::Append { .. }) {
            self.0.freshness.note_write(before, std::time::Instant::now());
        }
        Some(apply(log, copy, before).map(|()| Stored::nothing_at(log.offsets().end)))
    }
}

fn apply(log: &Log, copy: Copy, before: i64) -> log_store::Result<()> {
    let name = log.name();
    match copy {
        Copy::Append { batches, leader_start } => {
            if !batches.is_empty() {
                log.append_replicated(batches)?;
            }
            if leader_start > log.offsets().start {
                // What the leader has deleted was committed.
                log.delete_before(log.advance_high_watermark(leader_start).min(leader_start))?;
            }
        }
        Copy::Truncate(leader) => {
            let committed = log.offsets().high_watermark;
            match log.truncate_to_epoch(leader)? {
                end if end < committed => tracing::warn!(
                    "{name} is cut from offset {before} to {end}, and loses committed records: its \
                     leader was chosen by an unclean election, or has lost its own"
                ),
                end => tracing::info!(
                    "{name} is cut from offset {before} to {end}, to match its leader"
                ),
            }
        }
        Copy::Restart(start) => {
            log.restart_at(start)?;
            tracing::info!(
                "{name} ended at offset {before}, and starts again with its leader at {start}"
            );
        }
    }
    Ok(())
}
