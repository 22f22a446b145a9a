//! Checking a data directory, a log or a file.

use std::path::{Path, PathBuf};

use super::Inspector;
use super::finding::{Finding, Report, Summary};
use super::layout::{Kind, LogFiles, Standing, Target, named_offset, read_if_found, refuse};
use super::survey::{MALFORMED, REBUILD, Rewrite, Survey};
use crate::checkpoint::{Mark, decode_offsets};
use crate::epochs::Epochs;
use crate::error::Doing;
use crate::log_dir::{LOG, SWAP_LOG, file_name};
use crate::producers::snapshot;
use crate::{Result, metadata};

impl Inspector {
    /// Checks every checksum, record, offset, index entry, snapshot and checkpoint, and shows
    /// `found` what is wrong. It takes no lock and changes nothing.
    ///
    /// It is also the dry run of a [repair](Self::repair), which has the same findings.
    pub fn verify(&self, mut found: impl FnMut(&Finding)) -> Result<Summary> {
        let mut report = Report::new(&mut found);
        match &self.target {
            Target::File { path, kind } => self.verify_file(path, *kind, &mut report)?,
            Target::Store { root, .. } | Target::Log { root, .. } => {
                self.malformed_checkpoints(root, &mut report)?;
                let standing = Standing::read(&*self.fs, root)?;
                for dir in self.target.logs() {
                    self.damaged_swaps(dir, &mut report)?;
                    Survey::new(self, &mut report, dir).log(&standing)?;
                }
            }
        }
        Ok(report.summary)
    }

    pub(super) fn malformed_checkpoints(
        &self,
        root: &Path,
        report: &mut Report<'_>,
    ) -> Result<Vec<PathBuf>> {
        let mut malformed = Vec::new();
        for path in Mark::ALL.map(|mark| root.join(mark.file_name())) {
            let bytes = read_if_found(&*self.fs, &path)?.unwrap_or_default();
            if !is_well_formed(Kind::Offsets, &bytes) {
                report.add(&path, 0, MALFORMED, "set it aside; the next start writes it again");
                malformed.push(path);
            }
        }
        Ok(malformed)
    }

    /// What an interrupted compaction left to take the place of segments must be sound too.
    pub(super) fn damaged_swaps(
        &self,
        dir: &Path,
        report: &mut Report<'_>,
    ) -> Result<Vec<Rewrite>> {
        let (files, mut rewrites) = (LogFiles::list(&*self.fs, dir)?, Vec::new());
        for base in files.offsets(SWAP_LOG) {
            let survey = Survey::new(self, report, dir);
            rewrites.extend(survey.file(&files.file(base, SWAP_LOG), false)?.rewrites);
        }
        Ok(rewrites)
    }

    fn verify_file(&self, path: &Path, kind: Kind, report: &mut Report<'_>) -> Result<()> {
        let dir = path.parent().unwrap_or(path);
        let segment = named_offset(path).map(|base| path.with_file_name(file_name(base, LOG)));
        match kind {
            Kind::Batches => {
                Survey::new(self, report, dir).file(path, segment.as_deref() == Some(path))?;
            }
            Kind::OffsetIndex | Kind::TimeIndex | Kind::TxnIndex => {
                let is_its_own = |segment: &PathBuf| segment.file_stem() == path.file_stem();
                let segment = segment.filter(is_its_own).ok_or_else(|| {
                    refuse("verify", path, "an index must be named for the segment beside it")
                })?;
                Survey::new(self, report, dir).file(&segment, true)?;
            }
            Kind::Snapshot | Kind::Offsets | Kind::Epochs | Kind::Metadata => {
                if !is_well_formed(kind, &self.fs.read(path).doing("read", path)?) {
                    report.add(path, 0, MALFORMED, REBUILD);
                }
            }
        }
        Ok(())
    }
}

fn is_well_formed(kind: Kind, bytes: &[u8]) -> bool {
    match kind {
        Kind::Snapshot => snapshot::decode(bytes).is_some(),
        // Kafka makes these files empty, and fills them when it has something to record.
        _ if bytes.is_empty() => true,
        Kind::Epochs => Epochs::decode(bytes).is_some(),
        Kind::Metadata => metadata::decode(bytes).is_some(),
        _ => decode_offsets(bytes).is_some(),
    }
}
