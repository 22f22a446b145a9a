//! Where positions are kept, in what form, and how one is completed after a crash.

mod bookmark_log;
mod checkpoint;
mod positions_topic;
mod settle;
mod stamp;
mod store;

pub(super) use checkpoint::{Checkpoint, Checkpoints, Share, Writing};
pub(super) use settle::{read_mirror, settle, settle_all, settle_connector};
pub(super) use stamp::{Owner, Stamp};
pub(super) use store::{Memory, Store};
