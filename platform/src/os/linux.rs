//! Every Linux-only call. Each returns `None` where the file system lacks it, and the caller then
//! takes the portable way.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, retry_on_intr};

pub(super) fn send(
    file: &File,
    socket: BorrowedFd<'_>,
    mut position: u64,
    len: usize,
) -> Option<io::Result<usize>> {
    match retry_on_intr(|| rustix::fs::sendfile(socket, file, Some(&mut position), len)) {
        Ok(0) if len > 0 => Some(Err(ErrorKind::UnexpectedEof.into())),
        sent => if_supported(sent),
    }
}

pub(super) fn preallocate(file: &File, len: u64) -> Option<io::Result<()>> {
    if_supported(retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), 0, len)))
}

pub(super) fn sync_disk_of(path: &Path) -> Option<io::Result<()>> {
    if_supported(rustix::fs::syncfs(File::open(path).ok()?))
}

/// Linux keeps `flock` apart from the record locks that a JVM takes, so `flock` would not notice
/// a running Kafka. An open file description lock does, and also excludes this process's threads.
pub(super) fn set_lock(file: &File, locked: bool) -> Option<io::Result<()>> {
    // SAFETY: `flock` is plain integers. Zeros say "the whole file", and leave `l_pid` as required.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    request.l_type = if locked { libc::F_WRLCK } else { libc::F_UNLCK } as libc::c_short;
    // SAFETY: the descriptor is open, and the call only reads `request`, which outlives it.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const request) } == 0 {
        return Some(Ok(()));
    }
    match Errno::from_io_error(&io::Error::last_os_error())? {
        Errno::ACCESS => Some(Err(ErrorKind::WouldBlock.into())),
        errno => if_supported(Err(errno)),
    }
}

fn if_supported<T>(result: Result<T, Errno>) -> Option<io::Result<T>> {
    match result {
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => None,
        result => Some(result.map_err(Into::into)),
    }
}
