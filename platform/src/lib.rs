//! The clock and the file layer, real and simulated.
//!
//! Code that keeps time or data takes an `Arc<dyn Clock>` and an `Arc<dyn FileSystem>`. In
//! production they are [`SystemClock`] and [`OsFileSystem`]. Tests pass a [`ManualClock`], and move
//! time instead of sleeping, and a [`SimFileSystem`], which loses what was not synced when its
//! power is cut, and fails, fills up or stalls on request.
//!
//! The crate runs on Unix. Each Linux-only call has a portable fallback, which
//! [`OsFileSystem::portable`] selects on Linux too.

mod clock;
mod fs;
mod os;
mod portable;
mod process;
mod resolver;
mod scratch;
mod sim;
mod small_file;
mod terminal;

pub use clock::{Clock, ManualClock, MovableClock, SystemClock};
pub use fs::{DirEntry, File, FileLock, FileSystem, Mapping, Metadata, OpenMode, Space};
pub use os::{
    OsFileSystem, keep_freed_buffers, limit_unsent, mapping_limit, send_more, thread_waits,
};
pub use process::ProcessUsage;
pub use resolver::use_built_in_resolver;
pub use scratch::ScratchFileSystem;
pub use sim::{Op, SimFileSystem, Stall, Verdict};
pub use small_file::read_small_file;
pub use terminal::{drives_terminal, escaped};
