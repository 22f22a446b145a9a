//! The file layer: what durable storage needs from an operating system, and no more.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::portable;

/// Files and directories.
///
/// Nothing survives a power cut unless it was synced: a file's bytes and length by
/// [`File::sync`], and its name, or the loss of its name, by [`FileSystem::sync_dir`].
pub trait FileSystem: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>>;

    /// Describes a file or a directory.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;

    /// What a directory holds, in no particular order.
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;

    /// Makes a directory in one that exists.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;

    /// Atomically gives a file or directory another name in the same directory, replacing any
    /// file of that name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file's name. Open handles go on working.
    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Removes a directory and all that it holds.
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()>;

    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// Locks a file, creating it if need be, until the result is dropped or the process ends.
    ///
    /// Fails with [`ErrorKind::WouldBlock`] if this process or another holds the lock.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>>;

    /// The size of the disk that holds `path`.
    fn space(&self, path: &Path) -> io::Result<Space>;

    /// How many files and sockets the process may have open.
    fn descriptor_limit(&self) -> u64;

    /// Lets only their owner use a directory and its files, and the files that are made in it from
    /// now on. A file system that has no other users does nothing.
    fn make_private(&self, _dir: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Syncs files and directories, faster than one by one if they are many.
    fn sync_many(&self, paths: &[PathBuf]) -> io::Result<()> {
        portable::sync_each(self, paths)
    }

    /// Reads a whole file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path, OpenMode::Read)?;
        let size = usize::try_from(file.size()?).map_err(|_| ErrorKind::FileTooLarge)?;
        let mut contents = Vec::new();
        contents.try_reserve_exact(size)?;
        contents.resize(size, 0);
        file.read_exact_at(&mut contents, 0)?;
        Ok(contents)
    }

    /// Creates or overwrites a file, and does not sync it.
    fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        self.open(path, OpenMode::Replace)?.write_all_at(contents, 0)
    }

    /// Durably replaces a file by way of `PATH.tmp`. A crash leaves the old contents or the new.
    fn write_atomic(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let temporary = path.with_added_extension("tmp");
        let written = self.open(&temporary, OpenMode::Replace).and_then(|file| {
            file.write_all_at(contents, 0)?;
            file.sync()?;
            self.rename(&temporary, path)
        });
        if written.is_err() {
            // The disk may be full, and the first error is the one worth reporting.
            let _ = self.remove_file(&temporary);
        }
        written?;
        self.sync_dir(parent(path))
    }

    /// Durably makes a directory and those above it, where they are missing.
    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        match self.metadata(dir) {
            // Whoever made it may have failed or died before syncing.
            Ok(found) if found.is_dir => return self.sync_dir(parent(dir)).or_else(unless_foreign),
            Ok(_) => return Err(ErrorKind::NotADirectory.into()),
            Err(error) if error.kind() == ErrorKind::NotFound && parent(dir) != dir => {}
            Err(error) => return Err(error),
        }
        self.create_dir_all(parent(dir))?;
        match self.create_dir(dir) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => self.sync_dir(parent(dir)),
        }
    }
}

/// An open file. It has no cursor, so threads can share it.
pub trait File: Debug + Send + Sync {
    /// The file's length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer` from `position`, or fails with [`ErrorKind::UnexpectedEof`].
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;

    /// Writes `parts` end to end at `position`. A failure may leave any prefix of them written.
    fn write_all_vectored_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;

    /// Cuts the file, or extends it with a hole that reads as zeros.
    fn set_len(&self, len: u64) -> io::Result<()>;

    /// Makes the file's bytes and length durable.
    ///
    /// After a failure the unsynced bytes may never reach the disk, though they can still be read
    /// and a second sync succeeds. Only writing them again makes them count.
    fn sync(&self) -> io::Result<()>;

    /// Sets the time of last change, in milliseconds since the Unix epoch.
    fn set_modified_ms(&self, wall_ms: i64) -> io::Result<()>;

    /// Maps the file, at its present length, for reading. The mapping shows later writes, and
    /// holds no descriptor.
    ///
    /// # Safety
    ///
    /// The caller must read through the mapping only bytes that have been written, and that
    /// nothing cuts off or overwrites during the read. Touching a page that is gone, or a hole on
    /// a full disk, ends the process with SIGBUS.
    unsafe fn map(&self) -> io::Result<Arc<dyn Mapping>>;

    /// Writes `bytes` at `position`. A failure may leave any prefix of them written.
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_all_vectored_at(&mut [IoSlice::new(bytes)], position)
    }

    /// Extends the file with zeros to at least `len`, reserving the space where that is possible.
    fn preallocate(&self, len: u64) -> io::Result<()> {
        portable::extend(self, len)
    }

    /// Sends up to `len` bytes from `position` to a socket and returns how many it took.
    ///
    /// Fails with [`ErrorKind::WouldBlock`] if a non-blocking socket has no room, and with
    /// [`ErrorKind::UnexpectedEof`] rather than return 0 if the file is too short.
    fn send_to(&self, socket: BorrowedFd<'_>, position: u64, len: usize) -> io::Result<usize> {
        portable::copy_to_socket(self, socket, position, len)
    }
}

/// A file mapped into memory, read-only.
pub trait Mapping: Debug + Send + Sync {
    /// The file's length when it was mapped.
    fn size(&self) -> u64;

    /// Fills `buffer` from `position`, or fails with [`ErrorKind::UnexpectedEof`].
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
}

/// A held lock. Dropping it lets go.
pub trait FileLock: Debug + Send + Sync {}

/// How to open a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenMode {
    /// For reading. The file must exist.
    Read,
    /// For reading and writing. The file must exist.
    Write,
    /// For reading and writing. A missing file is created.
    Create,
    /// For reading and writing. A missing file is created, and one that exists is emptied.
    Replace,
}

/// What is known of a file or directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// A file's length in bytes.
    pub size: u64,
    /// When a file last changed, in milliseconds since the Unix epoch.
    pub modified_ms: i64,
    /// Whether it is a directory.
    pub is_dir: bool,
}

/// One name in a directory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirEntry {
    /// The name, without the directory.
    pub name: OsString,
    /// Whether it is a directory, or a link to one.
    pub is_dir: bool,
}

/// The size of a disk, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Space {
    /// Used and unused together.
    pub total: u64,
    /// Unused.
    pub free: u64,
    /// Unused and not reserved for the superuser.
    pub usable: u64,
}

/// A directory that we may not open or sync is not one in which we have made anything.
fn unless_foreign(error: io::Error) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    match error.kind() {
        InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported => Ok(()),
        _ => Err(error),
    }
}

/// The directory that holds `path`. `Path::parent` gives a bare name the parent "", which no
/// system call accepts.
fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        Some(parent) => parent,
        None => path,
    }
}
