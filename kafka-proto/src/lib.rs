//! Kafka messages and record batches, with no I/O.
//!
//! - [`messages`] has a request and a response for each [`ApiKey`]. Each is declared once, and
//!   that declaration gives its encoder, its decoder and its defaults in every version.
//! - [`frame`] puts them on a connection, and takes them off it.
//!
//! The decoders are meant for bytes from strangers. They do not panic, they allocate only for
//! bytes that have arrived, and they refuse a message that would grow beyond 16 MiB plus four
//! times its size, or a request that would grow beyond 32 MiB or has over 250,000 list items.

mod api_key;
#[doc(hidden)]
pub mod codec;
mod confidential;
mod error_code;
pub mod frame;
mod message;
pub mod messages;
#[doc(hidden)]
pub mod outline;
mod payload;
pub mod record;
mod string;
#[cfg(test)]
mod tests;
mod uuid;

pub use api_key::ApiKey;
pub use codec::Malformed;
pub use confidential::Confidential;
pub use error_code::ErrorCode;
pub use message::{DecodeError, EncodeError, Message, Request, Response};
pub use payload::{Hole, Records};
pub use string::Str;
pub use uuid::{ParseUuidError, TopicId, Uuid};
