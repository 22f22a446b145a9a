//! The file named by `bookmarkLog`: a copy of a connector's checkpoints, for when the topic that
//! holds them is gone.
//!
//! After its first line, each line is a CRC-32C in hex, a space, and a JSON array with the
//! checkpoint of every task. The last sound line is the one that counts.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memchr::memmem;
use platform::{File, FileSystem, OpenMode};

use super::{Checkpoint, Checkpoints};
use crate::source::SourceError;

const FIRST_LINE: &[u8] = b"amphour bookmark log 1\n";
const START_OF_A_COPY: &[u8] = br#"[{"version":1,"incarnation":"#;
/// How much is read to tell whose a file is.
const HEAD_BYTES: u64 = 16 << 10;
/// A log that is never pruned has no bound, but only its end matters.
const MAX_TAIL_BYTES: u64 = 32 << 20;

/// What lies at a path.
#[derive(Debug)]
pub(super) enum Found {
    Nothing,
    /// Something that this version of amphour did not write.
    Foreign,
    /// Ours by its contents, though its first line is not.
    Damaged(Arc<dyn File>),
    Ours(Arc<dyn File>),
}

pub(super) fn examine(files: &dyn FileSystem, path: &Path, mode: OpenMode) -> io::Result<Found> {
    let size = match files.metadata(path) {
        Ok(metadata) if metadata.is_dir => return Ok(Found::Foreign),
        Ok(metadata) => metadata.size,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
        Err(error) => return Err(error),
    };
    let mut start = vec![0; size.min(HEAD_BYTES) as usize];
    files.open(path, OpenMode::Read)?.read_exact_at(&mut start, 0)?;
    Ok(if start.starts_with(FIRST_LINE) {
        Found::Ours(files.open(path, mode)?)
    } else if FIRST_LINE.starts_with(&start) {
        Found::Nothing
    } else if memmem::find(&start, START_OF_A_COPY).is_some() {
        Found::Damaged(files.open(path, mode)?)
    } else {
        Found::Foreign
    })
}

/// The last sound copy at `path`, which is empty if there is none.
pub(super) fn read(files: &dyn FileSystem, path: &Path) -> Result<Checkpoints, SourceError> {
    let failed = |cause| SourceError::BookmarkLog { path: path.to_owned(), cause };
    let (Found::Ours(file) | Found::Damaged(file)) =
        examine(files, path, OpenMode::Read).map_err(failed)?
    else {
        return Ok(Checkpoints::new());
    };
    let tail = file.size().and_then(|size| tail(&*file, size)).map_err(failed)?;
    let last = tail.rsplit(|&byte| byte == b'\n').find_map(sound_copy).unwrap_or_default();
    let decode = |json: serde_json::Value| {
        Checkpoint::from_json(json.to_string().as_bytes())
            .map(|checkpoint| (checkpoint.task, checkpoint))
    };
    last.into_iter().map(decode).collect()
}

fn tail(file: &dyn File, size: u64) -> io::Result<Vec<u8>> {
    let mut tail = vec![0; size.min(MAX_TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, size.saturating_sub(MAX_TAIL_BYTES))?;
    Ok(tail)
}

fn sound_copy(line: &[u8]) -> Option<Vec<serde_json::Value>> {
    let (checksum, [b' ', json @ ..]) = line.split_at_checked(8)? else { return None };
    let checksum = u32::from_str_radix(str::from_utf8(checksum).ok()?, 16).ok()?;
    (checksum == crc32c::crc32c(json)).then(|| serde_json::from_slice(json).ok())?
}

fn line(checkpoints: &Checkpoints) -> Vec<u8> {
    let json: Vec<_> = checkpoints.values().map(Checkpoint::to_json).collect();
    let json = format!("[{}]", json.join(","));
    format!("{:08x} {json}\n", crc32c::crc32c(json.as_bytes())).into_bytes()
}

/// Keeps the file up to date.
#[derive(Debug)]
pub(super) struct BookmarkLog {
    path: PathBuf,
    prune_interval: Option<Duration>,
    pruned_at: Instant,
    /// The last line that was written, and the size of the file after it.
    written: Option<(Vec<u8>, u64)>,
}

impl BookmarkLog {
    pub(super) fn new(path: PathBuf, prune_interval: Option<Duration>, now: Instant) -> Self {
        Self { path, prune_interval, pruned_at: now, written: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the file end with `checkpoints`, and prunes it if that is due or it is `closing`.
    ///
    /// The path is looked at every time, since anything may have happened to it.
    pub(super) fn update(
        &mut self,
        files: &dyn FileSystem,
        checkpoints: &Checkpoints,
        now: Instant,
        closing: bool,
    ) -> io::Result<()> {
        let (line, written) = (line(checkpoints), self.written.take());
        let prune = self.prune_interval.is_some_and(|it| closing || now - self.pruned_at >= it);
        let file = match examine(files, &self.path, OpenMode::Write)? {
            Found::Foreign => {
                let why = "it is not amphour's, so it is left alone; give bookmarkLog another path";
                return Err(io::Error::other(why));
            }
            Found::Ours(file) if !prune => Some((file.size()?, file)),
            Found::Ours(_) | Found::Damaged(_) | Found::Nothing => None,
        };
        let size = match file {
            Some((size, _))
                if written.as_ref().is_some_and(|it| (&it.0, it.1) == (&line, size)) =>
            {
                size
            }
            Some((size, file)) if ends_soundly(&*file, size, written.map(|it| it.1))? => {
                file.write_all_at(&line, size)?;
                file.sync()?;
                size + line.len() as u64
            }
            _ => {
                if let Some(directory) = self.path.parent() {
                    files.create_dir_all(directory)?;
                }
                files.write_atomic(&self.path, &[FIRST_LINE, &line].concat())?;
                self.pruned_at = now;
                (FIRST_LINE.len() + line.len()) as u64
            }
        };
        self.written = Some((line, size));
        Ok(())
    }
}

/// Whether the file is as we left it or, failing that, its last line is whole and sound.
fn ends_soundly(file: &dyn File, size: u64, expected_size: Option<u64>) -> io::Result<bool> {
    if expected_size == Some(size) {
        return Ok(true);
    }
    let tail = tail(file, size)?;
    let last_line =
        tail.strip_suffix(b"\n").and_then(|lines| lines.rsplit(|&it| it == b'\n').next());
    Ok(last_line.and_then(sound_copy).is_some())
}
