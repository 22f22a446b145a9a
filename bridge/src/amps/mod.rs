//! A task's connection to AMPS, whichever way its messages flow.

mod failover;
mod line;
mod socket;
mod wire;

pub(crate) use failover::{Loss, backoff};
pub(crate) use line::{Line, LogonFailure, Servers};
pub(crate) use socket::connect;
