//! The broker as a client sees it: real sockets, over a simulated disk and clock.

mod access;
mod admin;
mod cluster;
mod connections;
mod durability;
mod fetch;
mod fetch_sessions;
mod groups;
mod limits;
mod logins;
mod produce;
mod settings;
mod stalls;
mod startup;
mod support;
mod topics;
mod transactions;
mod unpacking;
mod watching;
