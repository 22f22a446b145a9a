//! The file layer, through its public interface.

mod contract;
mod simulation;
