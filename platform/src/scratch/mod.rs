//! Real files that can lose their power.

mod unsynced;

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::unsynced::Unsynced;
use crate::{
    DirEntry, File, FileLock, FileSystem, Mapping, Metadata, OpenMode, OsFileSystem, Space,
};

/// The operating system's files, for data that need not outlive the process.
///
/// A sync is only noted, so it costs nothing, and [`power_cut`](Self::power_cut) takes back every
/// write that none has covered. Names and truncations count as durable at once, which is one of
/// the things that a real disk may do. Unlike a [`SimFileSystem`](crate::SimFileSystem), it holds
/// as much as the disk does. Clones are the same process.
#[derive(Debug, Clone)]
pub struct ScratchFileSystem {
    files: Arc<Mutex<BTreeMap<PathBuf, Arc<Mutex<Unsynced>>>>>,
    power: Power,
    really_syncs: bool,
}

/// Each operation holds it for reading, so a cut waits for those that have begun.
#[derive(Debug, Clone)]
struct Power(Arc<RwLock<bool>>);

impl Power {
    fn on() -> Self {
        Self(Arc::new(RwLock::new(true)))
    }

    fn run<T>(&self, operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let is_on = self.0.read();
        if *is_on { operation() } else { Err(io::Error::other("the power has been cut")) }
    }
}

const OS: OsFileSystem = OsFileSystem::new();

impl ScratchFileSystem {
    /// With `really_syncs`, a sync also goes to the disk, and takes as long as it would.
    pub fn new(really_syncs: bool) -> Self {
        Self { files: Arc::default(), power: Power::on(), really_syncs }
    }

    /// Cuts the power, and gives the file system of the next process. This one and its handles
    /// fail from now on.
    pub fn power_cut(&self) -> io::Result<Self> {
        *self.power.0.write() = false;
        for (path, unsynced) in &*self.files.lock() {
            unsynced.lock().take_back(&*OS.open(path, OpenMode::Write)?)?;
        }
        Ok(Self::new(self.really_syncs))
    }

    /// Stops tracking the files at or below `path`, and gives them.
    fn untrack(
        files: &mut BTreeMap<PathBuf, Arc<Mutex<Unsynced>>>,
        path: &Path,
    ) -> Vec<(PathBuf, Arc<Mutex<Unsynced>>)> {
        let from_path = files.range(path.to_owned()..).map(|(file, _)| file);
        let below: Vec<_> = from_path.take_while(|file| file.starts_with(path)).cloned().collect();
        below.iter().filter_map(|file| files.remove_entry(file)).collect()
    }
}

impl FileSystem for ScratchFileSystem {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>> {
        self.power.run(|| {
            let mut files = self.files.lock();
            let file = OS.open(path, mode)?;
            let unsynced = match files.get(path) {
                Some(known) => Arc::clone(known),
                None => Arc::new(Mutex::new(Unsynced::new(file.size()?))),
            };
            if mode == OpenMode::Replace {
                unsynced.lock().truncate(0);
            }
            // What is only read needs no tracking, and may be a directory.
            if mode != OpenMode::Read {
                files.insert(path.into(), Arc::clone(&unsynced));
            }
            let (power, really_syncs) = (self.power.clone(), self.really_syncs);
            Ok(Arc::new(ScratchFile { file, unsynced, power, really_syncs }) as _)
        })
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.power.run(|| OS.metadata(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.power.run(|| OS.list(dir))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.power.run(|| OS.create_dir(dir))
    }

    fn make_private(&self, dir: &Path) -> io::Result<()> {
        self.power.run(|| OS.make_private(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.power.run(|| {
            let mut files = self.files.lock();
            OS.rename(from, to)?;
            let moved = Self::untrack(&mut files, from);
            files.remove(to);
            for (old, unsynced) in moved {
                let below = old.components().skip(from.components().count());
                files.insert(to.components().chain(below).collect(), unsynced);
            }
            Ok(())
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.power.run(|| {
            let mut files = self.files.lock();
            OS.remove_file(path).map(|()| drop(files.remove(path)))
        })
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.power.run(|| {
            Self::untrack(&mut self.files.lock(), dir);
            OS.remove_dir_all(dir)
        })
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // It may have gone: whoever waits for an atomic write can be that quick to clear up.
        self.power.run(|| if self.really_syncs { OS.sync_dir(dir) } else { Ok(()) })
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>> {
        self.power.run(|| OS.lock(path))
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        self.power.run(|| OS.space(path))
    }

    fn descriptor_limit(&self) -> u64 {
        OS.descriptor_limit()
    }
}

#[derive(Debug)]
struct ScratchFile {
    file: Arc<dyn File>,
    unsynced: Arc<Mutex<Unsynced>>,
    power: Power,
    really_syncs: bool,
}

impl File for ScratchFile {
    fn size(&self) -> io::Result<u64> {
        self.power.run(|| self.file.size())
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.power.run(|| self.file.read_exact_at(buffer, position))
    }

    fn write_all_vectored_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        self.power.run(|| {
            let mut unsynced = self.unsynced.lock();
            let len = parts.iter().map(|part| part.len() as u64).sum();
            unsynced.before_write(&*self.file, position, len)?;
            self.file.write_all_vectored_at(parts, position)
        })
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.power.run(|| {
            let mut unsynced = self.unsynced.lock();
            self.file.set_len(len).map(|()| unsynced.truncate(len))
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.power.run(|| {
            let mut unsynced = self.unsynced.lock();
            *unsynced = Unsynced::new(self.file.size()?);
            drop(unsynced);
            if self.really_syncs { self.file.sync() } else { Ok(()) }
        })
    }

    fn set_modified_ms(&self, wall_ms: i64) -> io::Result<()> {
        self.power.run(|| self.file.set_modified_ms(wall_ms))
    }

    unsafe fn map(&self) -> io::Result<Arc<dyn Mapping>> {
        // SAFETY: the caller's promise holds for the file below. The one change that it cannot
        // foresee is a power cut, after which the mapping is never read.
        let mapping = self.power.run(|| unsafe { self.file.map() })?;
        Ok(Arc::new(ScratchMapping { mapping, power: self.power.clone() }))
    }

    fn preallocate(&self, len: u64) -> io::Result<()> {
        self.power.run(|| self.file.preallocate(len))
    }

    fn send_to(&self, socket: BorrowedFd<'_>, position: u64, len: usize) -> io::Result<usize> {
        self.power.run(|| self.file.send_to(socket, position, len))
    }
}

#[derive(Debug)]
struct ScratchMapping {
    mapping: Arc<dyn Mapping>,
    power: Power,
}

impl Mapping for ScratchMapping {
    fn size(&self) -> u64 {
        self.mapping.size()
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.power.run(|| self.mapping.read_exact_at(buffer, position))
    }
}
