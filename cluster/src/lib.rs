//! The rules of replication. Nothing here does I/O or reads a clock.
//!
//! Each partition has one [`PartitionState`] in a shared [`store`], and it changes only by
//! compare-and-swap. The controller [reviews](PartitionState::review) it as nodes come and go, and
//! its [`Leader`] proposes who is in sync. Any node may attempt any change, from however old a
//! view: a stale one loses the swap. Leases say only whom to wait for.

mod election;
mod leader;
mod nodes;
mod placement;
mod reassignment;
mod state;
pub mod store;

pub use election::{NoElection, Policy};
pub use leader::{Leader, LogMarks};
pub use nodes::{Member, NodeId, Nodes, Presence};
pub use placement::{Site, place};
pub use reassignment::{Move, NoCancel};
pub use state::{Claim, PartitionState, Position};
