//! Where a test's broker keeps its data.

use std::io;
use std::path::Path;
use std::sync::Arc;

use platform::{FileSystem, ScratchFileSystem, SimFileSystem};

#[derive(Clone)]
pub(super) enum Disk {
    /// It takes no descriptor, and leaves nothing behind a test that is killed.
    Memory(SimFileSystem),
    Directory(ScratchFileSystem),
}

impl Disk {
    pub(super) fn files(&self) -> Arc<dyn FileSystem> {
        match self {
            Self::Memory(fs) => Arc::new(fs.clone()),
            Self::Directory(fs) => Arc::new(fs.clone()),
        }
    }

    /// Gives the disk as the next process finds it. Nothing unsynced survives, so that a test has
    /// the same outcome each time.
    pub(super) fn power_cut(&self) -> io::Result<Self> {
        Ok(match self {
            Self::Memory(fs) => Self::Memory(fs.power_cut_losing_all()),
            Self::Directory(fs) => Self::Directory(fs.power_cut()?),
        })
    }

    /// Empties a data directory. The cluster keeps its id, since clients distrust one that changes.
    pub(super) fn wipe(&self, dir: &Path) -> io::Result<()> {
        let fs = self.files();
        for entry in fs.list(dir)?.into_iter().filter(|entry| entry.name != "meta.properties") {
            let path = dir.join(entry.name);
            if entry.is_dir { fs.remove_dir_all(&path) } else { fs.remove_file(&path) }?;
        }
        fs.sync_dir(dir)
    }
}
