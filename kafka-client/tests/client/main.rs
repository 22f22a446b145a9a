//! The client against scripted brokers. The broker's own tests run it against the real one.

mod connection;
mod login;
mod peer;
mod retries;
mod routing;
