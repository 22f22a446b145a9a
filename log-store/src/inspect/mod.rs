//! Looking into a store's files without opening it, and mending a log that will not open.
//!
//! ```
//! use log_store::Store;
//! use log_store::inspect::Inspector;
//!
//! # let dir = tempfile::tempdir()?;
//! Store::open(&dir)?.log("orders")?.append(["buy 100 IBM"])?;
//!
//! let summary = Inspector::new(&dir)?.verify(|finding| eprintln!("{finding}"))?;
//! assert_eq!((summary.records, summary.findings), (1, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dump;
mod escape;
mod finding;
mod indexes;
mod layout;
mod repair;
mod survey;
#[cfg(test)]
mod tests;
mod transactions;
mod verify;
mod walk;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use platform::{FileSystem, OsFileSystem};

pub use self::dump::DumpOptions;
pub use self::finding::{Finding, Summary};
use self::layout::Target;
use crate::Result;

/// Dumps, verifies or repairs a data directory, one log's directory, or one file.
pub struct Inspector {
    fs: Arc<dyn FileSystem>,
    target: Target,
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Inspector {
    /// Finds out what is at `path`.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        Self::on(Arc::new(OsFileSystem::new()), path)
    }

    /// Like [`Inspector::new`], on another file system.
    pub fn on(fs: Arc<dyn FileSystem>, path: impl AsRef<Path>) -> Result<Self> {
        let target = Target::find(&*fs, path.as_ref())?;
        Ok(Self { fs, target, progress: Box::new(drop) })
    }

    /// The bytes of the segment files, which is what there is to read.
    pub fn size(&self) -> u64 {
        self.target.size(&*self.fs)
    }

    /// Has `advance` called with the size of each part of a segment file that has been read.
    #[must_use]
    pub fn with_progress(self, advance: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(advance), ..self }
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").field("target", &self.target).finish_non_exhaustive()
    }
}
