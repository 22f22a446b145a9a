//! Printing files as text: a line for each batch, record or entry, made of `name=value` fields.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use kafka_proto::record::{BatchHeader, Marker, Outcome, Record, TimestampType};

use super::Inspector;
use super::escape::Quoted;
use super::indexes::{IndexFile, Rest};
use super::layout::{Kind, LogFiles, Target, named_offset, refuse};
use super::survey::MALFORMED;
use super::walk::{Bounds, Piece, SegmentFile, Walk};
use crate::checkpoint::{self, Mark};
use crate::error::Doing;
use crate::log_dir::{
    EPOCHS_FILE, LOG, METADATA_FILE, OFFSET_INDEX, SNAPSHOT, TIME_INDEX, TXN_INDEX,
};
use crate::producers::snapshot;
use crate::segment::Located;
use crate::segment::entries::{Entry, OffsetEntry, TimeEntry};
use crate::store::holds_secrets;
use crate::{AbortedTransaction, Error, Offset, Position, metadata};

/// What [`Inspector::dump`] prints.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DumpOptions {
    /// Whether to print each batch's records under it. The default is to.
    pub records: bool,
    /// Only batches and records with these offsets are printed.
    pub offsets: Range<Offset>,
    /// Whether to print a directory's indexes, snapshots and checkpoints besides its segments.
    pub all_files: bool,
}

impl Default for DumpOptions {
    fn default() -> Self {
        Self { records: true, offsets: 0..Offset::MAX, all_files: false }
    }
}

impl Inspector {
    /// Prints the files, with every control character escaped. It goes on after damage, and
    /// returns how many damaged places it met. It takes no lock and changes nothing.
    ///
    /// An error from `out` is returned as it is. Any other holds an [`Error`].
    pub fn dump(&self, options: &DumpOptions, mut out: impl Write) -> io::Result<u64> {
        let mut dump = Dump { inspector: self, options, out: &mut out, damaged: 0 };
        match dump.target() {
            Ok(()) => Ok(dump.damaged),
            Err(Stop::Output(error)) => Err(error),
            Err(Stop::Input(error)) => Err(io::Error::other(error)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Stop {
    Input(#[from] Error),
    Output(#[from] io::Error),
}

type Printed = Result<(), Stop>;

struct Dump<'a> {
    inspector: &'a Inspector,
    options: &'a DumpOptions,
    out: &'a mut dyn Write,
    damaged: u64,
}

impl Dump<'_> {
    fn target(&mut self) -> Printed {
        let Inspector { fs, target, .. } = self.inspector;
        match target {
            Target::File { path, kind } => return self.file(path, *kind),
            Target::Store { root, .. } => {
                self.other_files(Mark::ALL.map(|mark| root.join(mark.file_name())))?;
            }
            Target::Log { .. } => {}
        }
        for dir in target.logs() {
            let (files, wanted) = (LogFiles::list(&**fs, dir)?, &self.options.offsets);
            self.other_files([METADATA_FILE, EPOCHS_FILE].map(|name| dir.join(name)))?;
            for (base, ceiling) in files.segments() {
                if base < wanted.end && ceiling.is_none_or(|ceiling| ceiling > wanted.start) {
                    self.file(&files.file(base, LOG), Kind::Batches)?;
                    let indexes = [OFFSET_INDEX, TIME_INDEX, TXN_INDEX];
                    self.other_files(indexes.map(|extension| files.file(base, extension)))?;
                }
            }
            self.other_files(files.offsets(SNAPSHOT).map(|at| files.file(at, SNAPSHOT)))?;
        }
        Ok(())
    }

    fn other_files(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Printed {
        for path in paths {
            if self.options.all_files
                && self.inspector.fs.metadata(&path).is_ok()
                && let Some(kind) = Kind::of(&path)
            {
                self.file(&path, kind)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, kind: Kind) -> Printed {
        writeln!(self.out, "file {}", path.display())?;
        let read = || self.inspector.fs.read(path).doing("read", path);
        let lines = match kind {
            Kind::Batches => return self.batches(path),
            Kind::OffsetIndex => {
                return self.index(path, |OffsetEntry { offset, position }| {
                    format!("offset={offset} position={position}")
                });
            }
            Kind::TimeIndex => {
                return self.index(path, |TimeEntry { timestamp, offset }| {
                    format!("time={timestamp} offset={offset}")
                });
            }
            Kind::TxnIndex => return self.index(path, aborted_line),
            Kind::Snapshot => snapshot_lines(&read()?),
            Kind::Offsets | Kind::Epochs | Kind::Metadata => text_lines(kind, &read()?),
        };
        match lines {
            Some(lines) => Ok(lines.iter().try_for_each(|line| writeln!(self.out, "{line}"))?),
            None => self.damage(0, MALFORMED),
        }
    }

    fn batches(&mut self, path: &Path) -> Printed {
        let Inspector { fs, progress, .. } = self.inspector;
        let segment = SegmentFile::open(&**fs, path)?;
        let dir = path.parent().unwrap_or(path);
        let is_private =
            std::path::absolute(path).is_ok_and(|path| path.parent().is_some_and(holds_secrets));
        let index = IndexFile::of_segment(&**fs, dir, segment.base)?;
        let mut walk = Walk::new(&segment, Bounds { indexed: &index.entries, ..Bounds::default() });
        let (wanted, mut scratch) = (&self.options.offsets, Vec::new());
        while walk.end < wanted.end {
            let from = walk.position;
            let Some(piece) = walk.next()? else { break };
            progress(walk.position - from);
            match piece {
                Piece::Hole(hole) if hole.offsets.is_empty() || walk.end > wanted.start => {
                    let size = hole.bytes.end - from;
                    self.damage(from, format_args!("{}; {size} bytes skipped", hole.reason))?;
                }
                Piece::Batch(at, marker)
                    if walk.end > wanted.start && at.header.base_offset < wanted.end =>
                {
                    self.batch(&at, marker)?;
                    if !self.options.records || marker.is_some() {
                        continue;
                    }
                    match walk.batch(&at)?.records(&mut scratch) {
                        Ok(records) => (records.flatten())
                            .filter(|record| wanted.contains(&record.offset))
                            .try_for_each(|record| self.record(&record, is_private))?,
                        Err(error) => self.damage(from, error)?,
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn batch(&mut self, at: &Located, marker: Option<Marker>) -> io::Result<()> {
        let (out, header) = (&mut *self.out, &at.header);
        let BatchHeader { base_offset, record_count, size, leader_epoch, attributes, .. } = header;
        let codec = attributes.compression().map_or("unknown", |codec| codec.name());
        let time_field = match attributes.timestamp_type() {
            TimestampType::CreateTime => "max-time",
            TimestampType::LogAppendTime => "append-time",
        };
        write!(out, "batch offsets={base_offset}-{} records={record_count}", header.last_offset())?;
        write!(out, " position={} size={size} codec={codec}", at.position)?;
        write!(out, " {time_field}={} leader-epoch={leader_epoch}", header.max_timestamp)?;
        if header.producer.is_some() {
            write!(out, " producer={} epoch={}", header.producer.id, header.producer.epoch)?;
        }
        if header.base_sequence >= 0 {
            write!(out, " sequence={}", header.base_sequence)?;
        }
        if let Some(horizon) = header.delete_horizon() {
            write!(out, " delete-horizon={horizon}")?;
        }
        match marker {
            Some(Marker { outcome, coordinator_epoch }) => {
                let outcome = if outcome == Outcome::Commit { "commit" } else { "abort" };
                writeln!(out, " marker={outcome} coordinator-epoch={coordinator_epoch}")
            }
            None if attributes.is_control() => writeln!(out, " control"),
            None if attributes.is_transactional() => writeln!(out, " transactional"),
            None => writeln!(out),
        }
    }

    fn record(&mut self, record: &Record<'_>, is_private: bool) -> io::Result<()> {
        let Record { offset, timestamp, key, value, headers, .. } = *record;
        write!(self.out, "  record offset={offset} time={timestamp} key={}", Quoted(key))?;
        for header in headers.iter() {
            write!(self.out, " header={}:{}", Quoted(Some(header.key)), Quoted(header.value))?;
        }
        let is_topic = key.is_some_and(|key| key.starts_with(b"topics/"));
        match value {
            Some(_) if is_private && !is_topic => writeln!(self.out, " value=hidden"),
            _ => writeln!(self.out, " value={}", Quoted(value)),
        }
    }

    fn index<E: Entry>(&mut self, path: &Path, line: impl Fn(E) -> String) -> Printed {
        let base = named_offset(path).ok_or_else(|| {
            refuse("read", path, "an index counts from the offset in its name, and this has none")
        })?;
        let index = IndexFile::<E>::read(&*self.inspector.fs, path, base)?;
        for &entry in &index.entries {
            writeln!(self.out, "entry {}", line(entry))?;
        }
        match index.rest {
            Rest::Garbage => self.damage(index.end(), "the rest is not entries in order"),
            Rest::Nothing | Rest::Zeros | Rest::Missing => Ok(()),
        }
    }

    fn damage(&mut self, position: Position, reason: impl Display) -> Printed {
        self.damaged += 1;
        Ok(writeln!(self.out, "damage position={position}: {reason}")?)
    }
}

fn aborted_line(abort: AbortedTransaction) -> String {
    let AbortedTransaction { producer_id, first_offset, last_offset, last_stable_offset } = abort;
    format!(
        "producer={producer_id} offsets={first_offset}-{last_offset} \
         last-stable-offset={last_stable_offset}"
    )
}

fn snapshot_lines(bytes: &[u8]) -> Option<Vec<String>> {
    let lines = snapshot::decode(bytes)?.active().into_iter().map(|active| {
        let open = active.open_transaction.map(|first| format!(" open-transaction={first}"));
        format!(
            "entry producer={} epoch={} last-sequence={} time={} coordinator-epoch={}{}",
            active.producer.id,
            active.producer.epoch,
            active.last_sequence,
            active.last_timestamp,
            active.coordinator_epoch,
            open.unwrap_or_default()
        )
    });
    Some(lines.collect())
}

/// Each line is made from parsed fields, so nothing in the file reaches the output unchecked.
fn text_lines(kind: Kind, bytes: &[u8]) -> Option<Vec<String>> {
    match kind {
        _ if bytes.is_empty() => Some(Vec::new()),
        Kind::Metadata => Some(vec![format!("entry topic-id={}", metadata::decode(bytes)?)]),
        Kind::Epochs => checkpoint::decode(bytes, |fields| {
            let [epoch, start] = fields else { return None };
            let (epoch, start) = (epoch.parse::<i32>().ok()?, start.parse::<Offset>().ok()?);
            Some(format!("entry leader-epoch={epoch} offset={start}"))
        }),
        _ => {
            let entries = checkpoint::decode_offsets(bytes)?.into_iter();
            Some(entries.map(|(log, at)| format!("entry partition={log} offset={at}")).collect())
        }
    }
}
