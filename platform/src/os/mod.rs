//! The real file system.

#[cfg(target_os = "linux")]
mod linux;

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, ptr};

use memmap2::{MmapOptions, MmapRaw};
use rustix::process::{Resource, getrlimit};

use crate::clock::unix_ms;
use crate::{DirEntry, File, FileLock, FileSystem, Mapping, Metadata, OpenMode, Space, portable};

/// Syncing a whole disk also waits for other programs' writes, so it pays only for many files.
const WHOLE_DISK_SYNC_PATHS: usize = 256;

/// The permissions of everybody but the owner.
const OTHERS: u32 = 0o077;

/// The result of a Linux-only call, or `None` if it is not to be had.
macro_rules! on_linux {
    ($fs:expr, $function:ident($($argument:expr),*)) => {{
        #[cfg(target_os = "linux")]
        let result = if $fs.portable { None } else { linux::$function($($argument),*) };
        #[cfg(not(target_os = "linux"))]
        let result = {
            let _ = ($fs.portable, $($argument),*);
            None::<io::Result<_>>
        };
        result
    }};
}

/// Asks the allocator to keep a few mebibytes of freed memory for reuse, where it can be asked.
/// That concerns the whole process, so it is for a binary to call, and not for a library.
pub fn keep_freed_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    linux::keep_freed_buffers();
}

/// The lower of `ulimit -d` and `ulimit -v`. Both count memory that is mapped and never used.
#[doc(hidden)]
pub fn mapping_limit() -> Option<u64> {
    [Resource::Data, Resource::As].into_iter().filter_map(|kind| getrlimit(kind).current).min()
}

/// How often the calling thread has had to wait, as for a disk or a lock, where that is counted.
/// Being put aside for another thread is no wait.
#[doc(hidden)]
pub fn thread_waits() -> Option<u64> {
    on_linux!(OsFileSystem::new(), thread_waits()).and_then(Result::ok)
}

/// Writes to a socket, and where it can be said, says that more follows at once. The kernel then
/// sends both together, and the reader wakes once.
#[doc(hidden)]
pub fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    on_linux!(OsFileSystem::new(), send_more(socket, bytes))
        .unwrap_or_else(|| portable::send(socket, bytes))
}

/// Where it can be asked, has the kernel queue no more than `bytes` that the peer has no room for.
#[doc(hidden)]
pub fn limit_unsent(socket: BorrowedFd<'_>, bytes: u32) {
    let _ = on_linux!(OsFileSystem::new(), limit_unsent(socket, bytes));
}

/// The operating system's files.
#[derive(Debug, Clone, Copy, Default)]
pub struct OsFileSystem {
    portable: bool,
}

impl OsFileSystem {
    /// Uses the fastest calls that this system has.
    pub const fn new() -> Self {
        Self { portable: false }
    }

    /// Uses no Linux-only call, so that tests on Linux cover what other systems run.
    pub const fn portable() -> Self {
        Self { portable: true }
    }
}

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OsFile { file: open(path, mode)?, fs: *self }))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let found = fs::metadata(path)?;
        let modified_ms = unix_ms(found.modified()?);
        Ok(Metadata { size: found.len(), modified_ms, is_dir: found.is_dir() })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let describe = |entry: fs::DirEntry| {
            let kind = entry.file_type()?;
            let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            Ok(DirEntry { name: entry.file_name(), is_dir })
        };
        fs::read_dir(dir)?.map(|entry| describe(entry?)).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>> {
        let file = open(path, OpenMode::Create)?;
        on_linux!(self, set_lock(&file, true)).unwrap_or_else(|| portable::lock(&file))?;
        Ok(Box::new(OsLock(OsFile { file, fs: *self })))
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let disk = rustix::fs::statvfs(path)?;
        let [total, free, usable] = [disk.f_blocks, disk.f_bfree, disk.f_bavail]
            .map(|blocks| blocks.saturating_mul(disk.f_frsize));
        Ok(Space { total, free, usable })
    }

    fn descriptor_limit(&self) -> u64 {
        getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
    }

    fn make_private(&self, dir: &Path) -> io::Result<()> {
        shut_others_out(dir)?;
        fs::read_dir(dir)?.try_for_each(|entry| shut_others_out(&entry?.path()))
    }

    fn sync_many(&self, paths: &[PathBuf]) -> io::Result<()> {
        let many = paths.len() >= WHOLE_DISK_SYNC_PATHS;
        let synced = if many { on_linux!(self, sync_disks_of(paths)) } else { None };
        synced.unwrap_or_else(|| portable::sync_each(self, paths))
    }
}

fn open(path: &Path, mode: OpenMode) -> io::Result<fs::File> {
    let creates = matches!(mode, OpenMode::Create | OpenMode::Replace);
    let is_private =
        |dir: &Path| fs::metadata(dir).is_ok_and(|dir| dir.permissions().mode() & OTHERS == 0);
    fs::File::options()
        .read(true)
        .write(mode != OpenMode::Read)
        .create(creates)
        .mode(if creates && path.parent().is_some_and(is_private) { 0o600 } else { 0o666 })
        .truncate(mode == OpenMode::Replace)
        .open(path)
}

fn shut_others_out(path: &Path) -> io::Result<()> {
    match fs::metadata(path)?.permissions().mode() {
        mode if mode & OTHERS == 0 => Ok(()),
        mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & !OTHERS)),
    }
}

#[derive(Debug)]
struct OsFile {
    file: fs::File,
    fs: OsFileSystem,
}

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    fn write_all_vectored_at(
        &self,
        mut parts: &mut [IoSlice<'_>],
        mut position: u64,
    ) -> io::Result<()> {
        // Drops leading empty parts, so that writing nothing is not taken for a failure.
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let write = || rustix::io::pwritev(&self.file, parts, position);
            let written = rustix::io::retry_on_intr(write)?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            position += written as u64;
            IoSlice::advance_slices(&mut parts, written);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn set_modified_ms(&self, wall_ms: i64) -> io::Result<()> {
        let since_epoch = Duration::from_millis(wall_ms.try_into().unwrap_or(0));
        self.file.set_modified(SystemTime::UNIX_EPOCH + since_epoch)
    }

    unsafe fn map(&self) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(OsMapping(MmapOptions::new().map_raw_read_only(&self.file)?)))
    }

    fn preallocate(&self, len: u64) -> io::Result<()> {
        on_linux!(self.fs, preallocate(&self.file, len))
            .unwrap_or_else(|| portable::extend(self, len))
    }

    fn send_to(&self, socket: BorrowedFd<'_>, position: u64, len: usize) -> io::Result<usize> {
        on_linux!(self.fs, send(&self.file, socket, position, len))
            .unwrap_or_else(|| portable::copy_to_socket(self, socket, position, len))
    }
}

/// Raw, because a `&[u8]` over the whole file would promise that no part of it changes.
#[derive(Debug)]
struct OsMapping(MmapRaw);

impl Mapping for OsMapping {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        if position.saturating_add(buffer.len() as u64) > self.size() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range is inside the mapping, which is read-only and so is not `buffer`.
        // Whoever called `File::map` promised that these bytes exist and are not changing.
        unsafe {
            let source = self.0.as_ptr().add(position as usize);
            ptr::copy_nonoverlapping(source, buffer.as_mut_ptr(), buffer.len());
        }
        Ok(())
    }
}

#[derive(Debug)]
struct OsLock(OsFile);

impl FileLock for OsLock {}

impl Drop for OsLock {
    /// Closing is not enough: a child process that is being started shares the descriptor until
    /// it execs, and would keep the lock for that long.
    fn drop(&mut self) {
        let OsFile { file, fs } = &self.0;
        let _ = on_linux!(fs, set_lock(file, false)).unwrap_or_else(|| file.unlock());
    }
}
