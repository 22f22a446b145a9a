//! Sink connectors in a whole server, on a disk that can lose power, against an AMPS that fails.

mod recovery;
mod refusals;
mod rig;
