//! TLS, SASL and secrets, under the names of Kafka's settings.
//!
//! The broker, the Kafka client, the bridge and the HTTP port all secure their connections with
//! this. The cryptography is `ring`'s and `rustls`'s. Without the `tls` feature, asking for TLS is
//! an error.

mod principal;
mod protocol;
pub mod sasl;
mod secret;
mod settings;
mod stream;
#[cfg_attr(not(feature = "tls"), path = "tls/absent.rs")]
pub mod tls;

pub use principal::MappingRules;
pub use protocol::Protocol;
pub use secret::{Secret, warn_if_public};
pub use settings::{Lookup, SettingError};
pub use stream::Stream;
