//! AMPS connectors that write straight into partitions, and publish straight from them.

mod amps;
pub mod config;
mod crew;
pub mod partitions;
mod positions;
pub mod probe;
mod scan;
pub mod sink;
pub mod source;
pub mod worker;
