//! What a node tells the others of itself.

use cluster::{Member, Presence};
use serde::{Deserialize, Serialize};

use crate::Address;

/// A node that holds a lease.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// Its `node.id`.
    pub id: i32,
    /// Rises with each of its starts.
    pub incarnation: i64,
    /// Its listeners.
    pub endpoints: Vec<Endpoint>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// Its HTTP port, with the scheme.
    pub http_url: Option<String>,
    /// It is shutting down.
    pub is_leaving: bool,
    /// The `directory.id` of its data.
    pub(super) directory: Option<String>,
}

/// Where one listener is reached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The listener's [name](crate::Listener::named).
    pub listener: String,
    /// What to connect to.
    #[serde(with = "crate::metadata::as_text")]
    pub address: Address,
}

impl Node {
    /// This run of it.
    pub fn member(&self) -> Member {
        Member { node: self.id, incarnation: self.incarnation }
    }

    /// The address of its listener of this name.
    pub fn address(&self, listener: &str) -> Option<&Address> {
        let named = |endpoint: &&Endpoint| endpoint.listener.eq_ignore_ascii_case(listener);
        self.endpoints.iter().find(named).map(|endpoint| &endpoint.address)
    }

    pub(super) fn presence(&self) -> Presence {
        Presence { incarnation: self.incarnation, is_leaving: self.is_leaving }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata;

    #[test]
    fn format_1_is_read_and_written() {
        let stored = r#"{"version":1,"id":2,"incarnation":57,"endpoints":[{"listener":"PLAINTEXT","address":"[::1]:9092"}],"rack":"a","http_url":null,"is_leaving":false,"directory":"d"}"#;
        let node: Node = metadata::decode("key", stored.as_bytes()).unwrap();
        assert_eq!(node.address("plaintext"), Some(&Address { host: "::1".into(), port: 9092 }));
        assert_eq!(metadata::encode(&node), stored);
    }
}
