//! The file layer, through its public interface.

mod contract;
mod scratch;
mod simulation;
