//! The table of APIs.

use std::fmt;
use std::ops::RangeInclusive;

use crate::{Message, Request, Response, messages};

/// Work that is generic over an API's messages, for [`ApiKey::visit`].
pub trait Visitor {
    /// Does the work for the API of `R`.
    fn visit<R: Request>(self);
}

macro_rules! apis {
    ($(
        $api:ident = $code:literal,
        versions $oldest:literal..=$newest:literal $(, flexible from $flexible:literal)?:
        $request:ident -> $response:ident;
    )*) => {
        /// An API that has codecs in this crate.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(i16)]
        pub enum ApiKey {$(
            #[doc = concat!("See [`messages::", stringify!($request), "`].")]
            $api = $code,
        )*}

        impl ApiKey {
            /// Every API, in the order of their codes.
            pub const ALL: &'static [Self] = &[$(Self::$api),*];

            /// The API with this number on the wire.
            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$api),)*
                    _ => None,
                }
            }

            /// The versions that have codecs. They start at the oldest that Kafka 4 accepts.
            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$api => $oldest..=$newest,)*
                }
            }

            /// Calls `visitor` with the type of this API's request.
            #[doc(hidden)]
            pub fn visit(self, visitor: impl Visitor) {
                match self {
                    $(Self::$api => visitor.visit::<messages::$request>(),)*
                }
            }

            const fn flexible_from(self) -> Option<i16> {
                match self {
                    $(Self::$api => optional!($($flexible)?),)*
                }
            }
        }

        $(
            impl Message for messages::$request {
                const IS_REQUEST: bool = true;
                const VERSIONS: RangeInclusive<i16> = ApiKey::$api.versions();
                const FLEXIBLE_FROM: Option<i16> = ApiKey::$api.flexible_from();
            }

            impl Message for messages::$response {
                const VERSIONS: RangeInclusive<i16> = ApiKey::$api.versions();
                const FLEXIBLE_FROM: Option<i16> = ApiKey::$api.flexible_from();
            }

            impl Request for messages::$request {
                const KEY: ApiKey = ApiKey::$api;
                type Response = messages::$response;
            }

            impl Response for messages::$response {
                const KEY: ApiKey = ApiKey::$api;
            }
        )*

        #[cfg(test)]
        crate::tests::test_apis! { $($api: $request -> $response;)* }
    };
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

apis! {
    Produce = 0, versions 3..=13, flexible from 9:
        ProduceRequest -> ProduceResponse;
    Fetch = 1, versions 4..=18, flexible from 12:
        FetchRequest -> FetchResponse;
    ListOffsets = 2, versions 1..=10, flexible from 6:
        ListOffsetsRequest -> ListOffsetsResponse;
    Metadata = 3, versions 0..=13, flexible from 9:
        MetadataRequest -> MetadataResponse;
    OffsetCommit = 8, versions 2..=9, flexible from 8:
        OffsetCommitRequest -> OffsetCommitResponse;
    OffsetFetch = 9, versions 1..=9, flexible from 6:
        OffsetFetchRequest -> OffsetFetchResponse;
    FindCoordinator = 10, versions 0..=6, flexible from 3:
        FindCoordinatorRequest -> FindCoordinatorResponse;
    JoinGroup = 11, versions 0..=9, flexible from 6:
        JoinGroupRequest -> JoinGroupResponse;
    Heartbeat = 12, versions 0..=4, flexible from 4:
        HeartbeatRequest -> HeartbeatResponse;
    LeaveGroup = 13, versions 0..=5, flexible from 4:
        LeaveGroupRequest -> LeaveGroupResponse;
    SyncGroup = 14, versions 0..=5, flexible from 4:
        SyncGroupRequest -> SyncGroupResponse;
    DescribeGroups = 15, versions 0..=6, flexible from 5:
        DescribeGroupsRequest -> DescribeGroupsResponse;
    ListGroups = 16, versions 0..=5, flexible from 3:
        ListGroupsRequest -> ListGroupsResponse;
    SaslHandshake = 17, versions 0..=1:
        SaslHandshakeRequest -> SaslHandshakeResponse;
    ApiVersions = 18, versions 0..=4, flexible from 3:
        ApiVersionsRequest -> ApiVersionsResponse;
    CreateTopics = 19, versions 2..=7, flexible from 5:
        CreateTopicsRequest -> CreateTopicsResponse;
    DeleteTopics = 20, versions 1..=6, flexible from 4:
        DeleteTopicsRequest -> DeleteTopicsResponse;
    DeleteRecords = 21, versions 0..=2, flexible from 2:
        DeleteRecordsRequest -> DeleteRecordsResponse;
    InitProducerId = 22, versions 0..=5, flexible from 2:
        InitProducerIdRequest -> InitProducerIdResponse;
    OffsetForLeaderEpoch = 23, versions 2..=4, flexible from 4:
        OffsetForLeaderEpochRequest -> OffsetForLeaderEpochResponse;
    AddPartitionsToTxn = 24, versions 0..=5, flexible from 3:
        AddPartitionsToTxnRequest -> AddPartitionsToTxnResponse;
    AddOffsetsToTxn = 25, versions 0..=4, flexible from 3:
        AddOffsetsToTxnRequest -> AddOffsetsToTxnResponse;
    EndTxn = 26, versions 0..=5, flexible from 3:
        EndTxnRequest -> EndTxnResponse;
    WriteTxnMarkers = 27, versions 1..=1, flexible from 1:
        WriteTxnMarkersRequest -> WriteTxnMarkersResponse;
    TxnOffsetCommit = 28, versions 0..=5, flexible from 3:
        TxnOffsetCommitRequest -> TxnOffsetCommitResponse;
    DescribeAcls = 29, versions 1..=3, flexible from 2:
        DescribeAclsRequest -> DescribeAclsResponse;
    CreateAcls = 30, versions 1..=3, flexible from 2:
        CreateAclsRequest -> CreateAclsResponse;
    DeleteAcls = 31, versions 1..=3, flexible from 2:
        DeleteAclsRequest -> DeleteAclsResponse;
    DescribeConfigs = 32, versions 1..=4, flexible from 4:
        DescribeConfigsRequest -> DescribeConfigsResponse;
    AlterConfigs = 33, versions 0..=2, flexible from 2:
        AlterConfigsRequest -> AlterConfigsResponse;
    DescribeLogDirs = 35, versions 1..=4, flexible from 2:
        DescribeLogDirsRequest -> DescribeLogDirsResponse;
    SaslAuthenticate = 36, versions 0..=2, flexible from 2:
        SaslAuthenticateRequest -> SaslAuthenticateResponse;
    CreatePartitions = 37, versions 0..=3, flexible from 2:
        CreatePartitionsRequest -> CreatePartitionsResponse;
    DeleteGroups = 42, versions 0..=2, flexible from 2:
        DeleteGroupsRequest -> DeleteGroupsResponse;
    ElectLeaders = 43, versions 0..=2, flexible from 2:
        ElectLeadersRequest -> ElectLeadersResponse;
    IncrementalAlterConfigs = 44, versions 0..=1, flexible from 1:
        IncrementalAlterConfigsRequest -> IncrementalAlterConfigsResponse;
    AlterPartitionReassignments = 45, versions 0..=1, flexible from 0:
        AlterPartitionReassignmentsRequest -> AlterPartitionReassignmentsResponse;
    ListPartitionReassignments = 46, versions 0..=0, flexible from 0:
        ListPartitionReassignmentsRequest -> ListPartitionReassignmentsResponse;
    OffsetDelete = 47, versions 0..=0:
        OffsetDeleteRequest -> OffsetDeleteResponse;
    DescribeClientQuotas = 48, versions 0..=1, flexible from 1:
        DescribeClientQuotasRequest -> DescribeClientQuotasResponse;
    DescribeUserScramCredentials = 50, versions 0..=0, flexible from 0:
        DescribeUserScramCredentialsRequest -> DescribeUserScramCredentialsResponse;
    AlterUserScramCredentials = 51, versions 0..=0, flexible from 0:
        AlterUserScramCredentialsRequest -> AlterUserScramCredentialsResponse;
    DescribeCluster = 60, versions 0..=2, flexible from 0:
        DescribeClusterRequest -> DescribeClusterResponse;
    DescribeProducers = 61, versions 0..=0, flexible from 0:
        DescribeProducersRequest -> DescribeProducersResponse;
    DescribeTransactions = 65, versions 0..=0, flexible from 0:
        DescribeTransactionsRequest -> DescribeTransactionsResponse;
    ListTransactions = 66, versions 0..=2, flexible from 0:
        ListTransactionsRequest -> ListTransactionsResponse;
    ConsumerGroupHeartbeat = 68, versions 0..=1, flexible from 0:
        ConsumerGroupHeartbeatRequest -> ConsumerGroupHeartbeatResponse;
    ConsumerGroupDescribe = 69, versions 0..=1, flexible from 0:
        ConsumerGroupDescribeRequest -> ConsumerGroupDescribeResponse;
    DescribeTopicPartitions = 75, versions 0..=0, flexible from 0:
        DescribeTopicPartitionsRequest -> DescribeTopicPartitionsResponse;
}

impl ApiKey {
    /// The number on the wire.
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// Whether this version has compact lengths and tagged fields.
    pub const fn is_flexible(self, version: i16) -> bool {
        matches!(self.flexible_from(), Some(first) if version >= first)
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
