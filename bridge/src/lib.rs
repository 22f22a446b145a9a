//! AMPS connectors that write straight into partitions.

pub mod config;
