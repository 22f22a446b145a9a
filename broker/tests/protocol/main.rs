//! The broker as a client sees it: real sockets, over a simulated disk and clock.

mod admin;
mod connections;
mod durability;
mod fetch;
mod fetch_sessions;
mod groups;
mod produce;
mod settings;
mod stalls;
mod startup;
mod support;
mod topics;
mod transactions;
mod watching;
