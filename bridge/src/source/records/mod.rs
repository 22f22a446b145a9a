//! From AMPS messages to record batches, with no I/O.

mod batcher;
mod headers;
mod intake;
mod key;
mod routes;
mod routing;

pub(super) use batcher::Closed;
pub(super) use intake::{Halt, Intake};
#[cfg(feature = "fuzzing")]
pub(super) use key::KeyRule;
pub(super) use routes::{Layout, Routes};
pub(super) use routing::Shape;
