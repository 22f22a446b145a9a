//! Checking one log, and noting what a repair would have to do. It changes no file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kafka_proto::record::{Batch, BatchHeader};

use super::Inspector;
use super::finding::{Report, name_offsets};
use super::indexes::{Expected, Indexes};
use super::layout::{LogFiles, Standing, read_if_found};
use super::transactions::Transactions;
use super::walk::{Bounds, Hole, Piece, SegmentFile, Walk};
use crate::checkpoint::Mark;
use crate::epochs::Epochs;
use crate::log_dir::{EPOCHS_FILE, LOG, METADATA_FILE, SNAPSHOT};
use crate::producers::snapshot;
use crate::recovery::{History, Point};
use crate::{Offset, Position, Result, metadata};

pub(super) const REBUILD: &str = "make it again from the log";
pub(super) const MALFORMED: &str = "the file is malformed";
const TORN: &str = "this is above the recovery point, where a crash can tear the log";

/// What a repair has to do to one log.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) rewrites: Vec<Rewrite>,
    /// Where a crash tore the log. Recovery alone would keep a batch whose checksum is right.
    pub(super) cut: Option<Point>,
    /// Transaction markers that go into the holes.
    pub(super) markers: BTreeMap<Offset, Batch>,
    /// Segments whose batches are sound and whose indexes are not.
    pub(super) reindex: Vec<Offset>,
    /// Files that the log does without, or makes again.
    pub(super) set_aside: Vec<PathBuf>,
    /// Where to start again if no segment is left.
    pub(super) restart_at: Option<Offset>,
}

/// A segment file that has holes.
#[derive(Debug)]
pub(super) struct Rewrite {
    pub(super) path: PathBuf,
    pub(super) holes: Vec<Hole>,
    /// Where its unused space starts.
    pub(super) length: Position,
}

pub(super) struct Survey<'a, 'r> {
    inspector: &'a Inspector,
    report: &'a mut Report<'r>,
    dir: &'a Path,
    plan: Plan,
    /// A fault below this offset is damage. Above it, it is where a crash tore the log.
    synced: Offset,
    /// Below this offset compaction may have removed a segment's last batches.
    compacted: Offset,
    /// The offset that the survey has reached.
    end: Offset,
    is_torn: bool,
    transactions: Transactions,
    /// Good snapshots that have not been reached, the next one last.
    snapshots: Vec<(Offset, PathBuf)>,
    /// The epoch file, and the one that would be made from the batches so far.
    epochs: Option<Epochs>,
    rebuilt_epochs: Epochs,
    /// Where the epoch file starts to differ from the batches: its epoch, and theirs.
    epoch_clashes: Vec<(Offset, (i32, i32))>,
}

impl<'a, 'r> Survey<'a, 'r> {
    pub(super) fn new(inspector: &'a Inspector, report: &'a mut Report<'r>, dir: &'a Path) -> Self {
        Self {
            inspector,
            report,
            dir,
            plan: Plan::default(),
            synced: Offset::MAX,
            compacted: Offset::MAX,
            end: 0,
            is_torn: false,
            transactions: Transactions::default(),
            snapshots: Vec::new(),
            epochs: None,
            rebuilt_epochs: Epochs::default(),
            epoch_clashes: Vec::new(),
        }
    }

    /// Checks everything in the log's directory.
    pub(super) fn log(mut self, standing: &Standing) -> Result<Plan> {
        let files = LogFiles::list(&*self.inspector.fs, self.dir)?;
        let mark = |mark| standing.mark(mark, self.dir);
        let has_checkpoints = standing.checkpoints.is_saved(Mark::RecoveryPoint);
        // The high watermark is the next best witness to how far the log once reached.
        let reached = if has_checkpoints { Mark::RecoveryPoint } else { Mark::HighWatermark };
        let (recovery_point, start) = (mark(reached), mark(Mark::LogStart));
        if standing.history() == History::Crash {
            self.synced = recovery_point;
        }
        if has_checkpoints && !files.is_mid_swap() {
            self.compacted = mark(Mark::Cleaned).max(start);
        }
        self.report.summary.logs += 1;
        self.small_files(&files)?;

        for (base, ceiling) in files.segments() {
            let expected = match ceiling {
                Some(ceiling) if ceiling < self.synced => Expected::Closed,
                None if self.synced == Offset::MAX => Expected::Active,
                _ => Expected::Below(self.synced),
            };
            let goal = ceiling.unwrap_or(if files.is_mid_swap() { 0 } else { recovery_point });
            let bounds = Bounds { ceiling, goal, ..Bounds::default() };
            self.segment(&files.file(base, LOG), bounds, Some(expected))?;
            if self.is_torn {
                break;
            }
        }
        if files.segments().next().is_none() && !files.is_mid_swap() && recovery_point > start {
            let lost = name_offsets(&(start..recovery_point));
            let remedy = format!("give up {lost}, and go on at offset {recovery_point}");
            self.report.add(&files.file(start, LOG), 0, "every segment is gone", remedy);
            (self.plan.restart_at, self.end) = (Some(recovery_point), recovery_point);
        }
        self.reach(self.end)?;
        self.epoch_file();
        if has_checkpoints && standing.stopped_cleanly {
            self.marks(standing);
        }
        Ok(self.finish())
    }

    /// Checks a file of batches apart from any log, and if asked the indexes beside it.
    pub(super) fn file(mut self, path: &Path, with_indexes: bool) -> Result<Plan> {
        let is_trimmed = path.extension().is_some_and(|extension| extension == "swap");
        let bounds = Bounds { is_trimmed, ..Bounds::default() };
        self.segment(path, bounds, with_indexes.then_some(Expected::Detached))?;
        Ok(self.finish())
    }

    fn finish(self) -> Plan {
        Plan { markers: self.transactions.restored, ..self.plan }
    }

    fn small_files(&mut self, files: &LogFiles) -> Result<()> {
        let fs = &*self.inspector.fs;
        // Kafka leaves an empty file if it crashes while it creates the partition.
        let path = self.dir.join(METADATA_FILE);
        if read_if_found(fs, &path)?
            .is_some_and(|b| !b.is_empty() && metadata::decode(&b).is_none())
        {
            self.set_aside(path, MALFORMED, "set it aside; the broker writes it again");
        }
        let path = self.dir.join(EPOCHS_FILE);
        if let Some(bytes) = read_if_found(fs, &path)? {
            self.epochs = Epochs::decode(&bytes);
            if self.epochs.is_none() && !bytes.is_empty() && self.synced > 0 {
                self.set_aside(path, MALFORMED, REBUILD);
            }
        }
        let synced = self.synced;
        for offset in files.offsets(SNAPSHOT).filter(|&offset| offset <= synced) {
            let path = files.file(offset, SNAPSHOT);
            match read_if_found(fs, &path)?.map(|bytes| snapshot::decode(&bytes)) {
                Some(Some(_)) => self.snapshots.push((offset, path)),
                Some(None) => self.set_aside(path, "the snapshot fails its checksum", REBUILD),
                None => {}
            }
        }
        self.snapshots.reverse();
        Ok(())
    }

    fn segment(&mut self, path: &Path, bounds: Bounds, expected: Option<Expected>) -> Result<()> {
        let Inspector { fs, progress, .. } = self.inspector;
        let segment = SegmentFile::open(&**fs, path)?;
        let indexes = Indexes::read(&**fs, self.dir, segment.base)?;
        let aborts = &indexes.aborts.entries;
        let mut check = indexes.check(expected.unwrap_or(Expected::Detached));
        let mut walk = Walk::new(&segment, Bounds { indexed: &indexes.offsets.entries, ..bounds });
        let mut holes = Vec::new();
        self.report.summary.segments += 1;

        while !self.is_torn {
            self.reach(walk.end)?;
            let from = walk.position;
            match walk.next()? {
                Some(Piece::Batch(at, marker)) => {
                    check.batch(&at, self.transactions.batch(&at.header, marker, aborts));
                    self.batch(&at.header);
                }
                Some(Piece::Hole(hole)) => {
                    if let Some(hole) = self.hole(&segment, hole) {
                        self.transactions.hole(&hole.offsets, aborts);
                        holes.push(hole);
                    }
                }
                None => break,
            }
            progress(walk.position - from);
        }
        progress(segment.size - walk.position);

        // Compaction writes new indexes, so an entry for an offset in the gap shows a loss.
        let is_excused = bounds.ceiling.is_some_and(|ceiling| {
            ceiling <= self.compacted && !indexes.name_any_of(&(walk.end..ceiling))
        });
        if !self.is_torn && walk.end < bounds.goal && !is_excused {
            let offsets = walk.end..bounds.goal;
            let reason = format!("the segment ends here, and none has {}", name_offsets(&offsets));
            let gap = Hole { bytes: walk.position..walk.position, offsets, reason };
            if let Some(gap) = self.hole(&segment, gap) {
                // The index of a segment that is gone may have outlived it.
                let orphan = Indexes::read(&**fs, self.dir, gap.offsets.start)?.aborts.entries;
                self.transactions.hole(&gap.offsets, &[&aborts[..], &orphan].concat());
                holes.push(gap);
            }
        }
        self.end = holes.last().map_or(0, |hole| hole.offsets.end).max(walk.end);

        // The indexes of a damaged segment would only repeat that it is damaged.
        if !holes.is_empty() {
            self.plan.rewrites.push(Rewrite { path: path.into(), holes, length: walk.position });
        } else if expected.is_some() && (segment.size > 0 || bounds.ceiling.is_some()) {
            for wrong in check.finish() {
                self.report.add(&wrong.file, wrong.position, wrong.problem, REBUILD);
                self.plan.reindex.push(segment.base);
            }
        }
        Ok(())
    }

    /// Takes in the snapshots up to `offset`.
    fn reach(&mut self, offset: Offset) -> Result<()> {
        while let Some((at, path)) = self.snapshots.pop_if(|(at, _)| *at <= offset) {
            let bytes = read_if_found(&*self.inspector.fs, &path)?;
            if let Some(producers) = bytes.and_then(|bytes| snapshot::decode(&bytes)) {
                self.transactions.snapshot(at, producers);
            }
        }
        Ok(())
    }

    fn batch(&mut self, header: &BatchHeader) {
        if !header.attributes.is_control() {
            self.report.summary.records += u64::from(header.record_count.unsigned_abs());
        }
        let (offset, written) = (header.base_offset, header.leader_epoch);
        self.rebuilt_epochs.begin(written, offset);
        if let Some(listed) = self.epochs.as_ref().and_then(|epochs| epochs.at(offset))
            && listed != written
            && written >= 0
            && offset < self.synced
            && self.epoch_clashes.last().is_none_or(|&(_, last)| last != (listed, written))
        {
            self.epoch_clashes.push((offset, (listed, written)));
        }
    }

    /// No checksum covers a batch's epoch. Where later batches contradict it, a new file would
    /// clash with it just the same, so the file is not at fault.
    fn epoch_file(&mut self) {
        let mut clashes = self.epoch_clashes.iter();
        let mendable =
            clashes.find(|(at, (listed, _))| self.rebuilt_epochs.at(*at) != Some(*listed));
        if let Some((offset, (listed, written))) = mendable {
            let problem = format!("offset {offset} is in leader epoch {written}, not {listed}");
            self.set_aside(self.dir.join(EPOCHS_FILE), problem, REBUILD);
        }
    }

    /// Reports a hole, and returns the part of it that a repair fills.
    ///
    /// Above the recovery point nothing after a hole is kept, however sound. Its writers may be
    /// about to send it all again, and would take a later batch as proof of the earlier ones.
    fn hole(&mut self, segment: &SegmentFile, mut hole: Hole) -> Option<Hole> {
        let (position, synced) = (hole.bytes.start, self.synced);
        self.is_torn = hole.offsets.start >= synced || hole.offsets.end > synced;
        if self.is_torn {
            let (problem, from) = (format!("{}; {TORN}", hole.reason), hole.offsets.start);
            let remedy = format!("give up every offset from {from} on; the bytes go to .cut files");
            self.report.add(&segment.path, position, problem, remedy);
            self.plan.cut =
                (from >= synced).then_some(Point { offset: from, segment: segment.base, position });
            (hole.bytes.end, hole.offsets.end) = (segment.size, synced);
            return (from < synced).then_some(hole);
        }
        let size = hole.bytes.end - position;
        let mut remedy = match hole.offsets.is_empty() {
            true if hole.bytes.end < segment.size => "lose no offset".to_owned(),
            true => format!("give up any offsets from {} in this file", hole.offsets.start),
            false => format!("give up {}", name_offsets(&hole.offsets)),
        };
        if size > 0 {
            remedy += &format!("; {size} bytes go to a .cut file");
        }
        self.report.add(&segment.path, position, &hole.reason, remedy);
        Some(hole)
    }

    /// A recovery point that is too high has been reported as a hole.
    fn marks(&mut self, standing: &Standing) {
        for mark in [Mark::LogStart, Mark::HighWatermark, Mark::Cleaned] {
            let (offset, end) = (standing.mark(mark, self.dir), self.end);
            if offset > end && !self.is_torn {
                let name = self.dir.file_name().unwrap_or_default().display();
                let problem = format!("it has offset {offset} for {name}, which ends at {end}");
                let file = self.dir.with_file_name(mark.file_name());
                self.report.add(&file, 0, problem, format!("lower it to {end}"));
            }
        }
    }

    fn set_aside(&mut self, path: PathBuf, problem: impl Into<String>, remedy: &str) {
        self.report.add(&path, 0, problem, remedy);
        self.plan.set_aside.push(path);
    }
}
