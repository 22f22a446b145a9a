//! What stands in for each Linux-only call on other systems.

use std::fs::TryLockError;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use crate::{File, FileSystem, OpenMode};

/// What the socket does not take is read again by the next call, so more would be wasted.
const COPY_BYTES: usize = 64 * 1024;

pub(crate) fn copy_to_socket(
    file: &(impl File + ?Sized),
    socket: BorrowedFd<'_>,
    position: u64,
    len: usize,
) -> io::Result<usize> {
    let mut buffer = vec![0; len.min(COPY_BYTES)];
    file.read_exact_at(&mut buffer, position)?;
    send(socket, &buffer)
}

pub(crate) fn send(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::write(socket, bytes))?)
}

pub(crate) fn extend(file: &(impl File + ?Sized), len: u64) -> io::Result<()> {
    if file.size()? < len { file.set_len(len) } else { Ok(()) }
}

pub(crate) fn sync_each(fs: &(impl FileSystem + ?Sized), paths: &[PathBuf]) -> io::Result<()> {
    paths.iter().try_for_each(|path| {
        if fs.metadata(path)?.is_dir {
            fs.sync_dir(path)
        } else {
            fs.open(path, OpenMode::Write)?.sync()
        }
    })
}

pub(crate) fn lock(file: &std::fs::File) -> io::Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => ErrorKind::WouldBlock.into(),
        TryLockError::Error(error) => error,
    })
}
