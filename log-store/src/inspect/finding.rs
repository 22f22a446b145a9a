//! What an inspection reports.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{Offset, Position};

/// Something that is wrong with a file. It prints as `FILE: byte N: problem`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The file.
    pub file: PathBuf,
    /// Where in it the fault starts.
    pub position: u64,
    /// What is wrong there.
    pub problem: String,
    /// What a repair does about it, and what that loses.
    pub remedy: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: byte {}: {}", self.file.display(), self.position, self.problem)
    }
}

/// How much was checked, and how much of it was wrong.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Log directories.
    pub logs: u64,
    /// Segment files.
    pub segments: u64,
    /// Records in good batches, not counting transaction markers.
    pub records: u64,
    /// [`Finding`]s.
    pub findings: u64,
}

/// Passes findings on as they are made, and keeps count.
pub(super) struct Report<'a> {
    pub(super) summary: Summary,
    listener: &'a mut dyn FnMut(&Finding),
}

impl<'a> Report<'a> {
    pub(super) fn new(listener: &'a mut dyn FnMut(&Finding)) -> Self {
        Self { summary: Summary::default(), listener }
    }

    pub(super) fn add(
        &mut self,
        file: &Path,
        position: Position,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.summary.findings += 1;
        let (problem, remedy) = (problem.into(), remedy.into());
        (self.listener)(&Finding { file: file.into(), position, problem, remedy });
    }
}

/// "offset 7", or "offsets 7 to 9".
pub(super) fn name_offsets(offsets: &Range<Offset>) -> String {
    match offsets.end - 1 {
        last if last == offsets.start => format!("offset {last}"),
        last => format!("offsets {} to {last}", offsets.start),
    }
}
