//! The rules of replication, case by case and under a simulation.

mod elections;
mod format;
mod leading;
mod placement;
mod reassignments;
mod simulation;
mod support;
