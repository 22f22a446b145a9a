//! The broker as a client sees it: real sockets, over a simulated disk and clock.

mod connections;
mod durability;
mod fetch;
mod produce;
mod startup;
mod support;
mod topics;
