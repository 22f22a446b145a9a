//! Every Linux-only call. Each returns `None` where the file system lacks it, and the caller then
//! takes the portable way.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::SendFlags;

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

pub(super) fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> Option<io::Result<usize>> {
    let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
    if_supported(retry_on_intr(|| rustix::net::send(socket, bytes, flags)))
}

pub(super) fn preallocate(file: &File, len: u64) -> Option<io::Result<()>> {
    if_supported(retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), 0, len)))
}

/// One `syncfs` for each disk. On some file systems, FUSE among them, that call succeeds without
/// reaching the disk, so it is used only on those where it is known to.
pub(super) fn sync_disks_of(paths: &[PathBuf]) -> Option<io::Result<()>> {
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const OVERLAY: u32 = 0x794c_7630;
    const TMPFS: u32 = 0x0102_1994;

    let mut disks = BTreeMap::new();
    for path in paths {
        disks.insert(path.metadata().ok()?.dev(), path);
    }
    for path in disks.into_values() {
        let file = File::open(path).ok()?;
        let kind = rustix::fs::fstatfs(&file).ok()?.f_type as u32;
        if ![EXT4, XFS, BTRFS, OVERLAY, TMPFS].contains(&kind) {
            return None;
        }
        if let failed @ Err(_) = if_supported(rustix::fs::syncfs(file))? {
            return Some(failed);
        }
    }
    Some(Ok(()))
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

pub(super) fn limit_unsent(socket: BorrowedFd<'_>, bytes: u32) -> Option<io::Result<()>> {
    let (value, size) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the descriptor is open, and the call only reads `bytes`, whose size it is told.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_NOTSENT_LOWAT,
            value,
            size,
        )
    };
    (status == 0).then_some(Ok(()))
}

fn if_supported<T>(result: Result<T, Errno>) -> Option<io::Result<T>> {
    match result {
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => None,
        result => Some(result.map_err(Into::into)),
    }
}

pub(super) fn thread_waits() -> Option<io::Result<u64>> {
    // SAFETY: the struct is plain integers, and the call only writes to it.
    let (status, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_THREAD, &mut usage), usage)
    };
    (status == 0).then_some(Ok(usage.ru_nvcsw as u64))
}

/// Left alone, glibc gives a freed batch buffer back to the kernel, and faults the next one in
/// page by page. It also reserves 64 MiB of addresses for each thread, which a limit would count.
#[cfg(target_env = "gnu")]
pub(super) fn keep_freed_buffers() {
    let thresholds = [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)];
    let one_arena = super::mapping_limit().map(|_| (libc::M_ARENA_MAX, 1));
    for (setting, value) in thresholds.into_iter().chain(one_arena) {
        // SAFETY: the call takes two integers and the allocator's own lock. It refuses a value
        // that it cannot use, and then changes nothing.
        unsafe { libc::mallopt(setting, value) };
    }
}
