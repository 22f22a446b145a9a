//! AMPS connectors that write straight into partitions.

mod amps;
pub mod config;
pub mod partitions;
pub mod probe;
pub mod source;
pub mod worker;
