//! The latest requests, for a test to assert on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use kafka_proto::frame::RequestHeader;
use kafka_proto::outline::Outline;
use kafka_proto::{ApiKey, Str};

use super::Action;
use super::apis::Decoded;

const MAX_REQUESTS: usize = 10_000;
/// Counted as on the wire, without record batches, which are not kept.
const MAX_BYTES: usize = 16 << 20;

/// A request that a client sent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LoggedRequest {
    /// Its API.
    pub api: ApiKey,
    /// The version of the API.
    pub version: i16,
    /// Its sender's `client.id`.
    pub client_id: Str,
    /// The topics that it names, each with the partitions that it names.
    pub topics: BTreeMap<Str, Vec<i32>>,
    /// What a fault did to it.
    pub fault: Option<Action>,
    request: Arc<dyn Decoded>,
    bytes: usize,
}

impl LoggedRequest {
    /// All of its fields.
    pub fn body(&self) -> Outline {
        self.request.outline(self.version)
    }
}

#[derive(Debug, Default)]
pub(super) struct RequestLog {
    entries: VecDeque<LoggedRequest>,
    bytes: usize,
}

impl RequestLog {
    pub(super) fn push(
        &mut self,
        header: &RequestHeader,
        topics: BTreeMap<Str, Vec<i32>>,
        fault: Option<Action>,
        request: Arc<dyn Decoded>,
        body_bytes: usize,
    ) {
        let (api, version) = (header.api_key, header.api_version);
        let client_id = header.client_id.clone().unwrap_or_default();
        let bytes = body_bytes + client_id.len();
        self.bytes += bytes;
        while (self.entries.len() >= MAX_REQUESTS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
        let entry = LoggedRequest { api, version, client_id, topics, fault, request, bytes };
        self.entries.push_back(entry);
    }

    pub(super) fn entries(&self) -> Vec<LoggedRequest> {
        self.entries.iter().cloned().collect()
    }
}
