//! DescribeCluster: the cluster's id and nodes, without its topics.

use super::common::OPERATIONS_OMITTED;
use crate::{ErrorCode, Str};

/// The `endpoint_type` that asks for the brokers.
pub const BROKERS: i8 = 1;
/// The `endpoint_type` that asks for the controllers (KIP-919).
pub const CONTROLLERS: i8 = 2;

messages! {
    /// What to include.
    pub struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool,
        endpoint_type: i8 [1..] = BROKERS,
        include_fenced_brokers: bool [2..],
    }

    /// The cluster as this broker sees it.
    pub struct DescribeClusterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        endpoint_type: i8 [1..] = BROKERS,
        cluster_id: Str,
        controller_id: i32 = -1,
        brokers: Vec<ResponseBroker>,
        cluster_authorized_operations: i32 = OPERATIONS_OMITTED,
    }

    /// One node.
    pub struct ResponseBroker {
        broker_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str>,
        is_fenced: bool [2..],
    }
}
