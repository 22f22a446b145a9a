//! Several brokers that share a store.

mod coordinators;
mod disks;
mod failover;
mod membership;
mod metadata;
mod relay;
mod replication;
pub(crate) mod rig;
pub(crate) mod store;
