//! The log, through its public interface.

mod appending;
mod compaction;
mod embedded;
mod failures;
#[cfg(feature = "compression")]
mod fixture;
mod reading;
mod recovery;
mod replication;
mod retention;
mod settings;
mod simulation;
mod store;
mod support;
