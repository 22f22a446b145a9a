//! Source tasks against the AMPS simulator or a scripted peer, over a model of a broker whose
//! every fault can be placed exactly.

mod back_pressure;
mod bookmark_log;
mod crashes;
mod formats;
mod frames;
mod model;
mod offsets;
mod parallel;
mod peer;
mod queues;
mod records;
mod recovery;
mod refusals;
mod resuming;
mod rig;
mod scripted;
mod snapshots;
