//! Fetch: reads record batches, waiting for them if asked. Consumers and followers both use it.

use super::common::{CONSUMER_REPLICA_ID, CurrentLeader, NodeEndpoint};
use crate::{ErrorCode, Records, Str, TopicId, Uuid};

messages! {
    /// Where to read, how much, and how long to wait.
    pub struct FetchRequest {
        /// Lets a controller refuse a fetch that was meant for another cluster.
        cluster_id: Option<Str> [12.., tag 0],
        /// The follower that asks. Later versions have it in `replica_state`.
        replica_id: i32 [0..=14] = CONSUMER_REPLICA_ID,
        replica_state: ReplicaState [15.., tag 1],
        /// How long to wait for `min_bytes` to be there.
        max_wait_ms: i32,
        min_bytes: i32,
        /// A limit for the whole response. The first batch is sent even if it is larger.
        max_bytes: i32 = i32::MAX,
        /// See [`READ_COMMITTED`](super::common::READ_COMMITTED).
        isolation_level: i8,
        /// The incremental fetch session (KIP-227), or 0 for none.
        session_id: i32 [7..],
        /// Counts the session's requests: 0 opens a session, -1 closes it or does without.
        session_epoch: i32 [7..] = -1,
        topics: Vec<RequestTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        /// The consumer's rack, so that it can be sent to a replica nearby (KIP-392).
        rack_id: Str [11..],
    }

    /// The follower that asks (KIP-903).
    pub struct ReplicaState {
        replica_id: i32 = CONSUMER_REPLICA_ID,
        replica_epoch: i64 = -1,
    }

    /// The partitions to read in one topic.
    pub struct RequestTopic {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<RequestPartition>,
    }

    /// Where to read in one partition.
    pub struct RequestPartition {
        partition: i32,
        /// The epoch that the client believes is current, or -1 to skip that check.
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        /// The epoch of the follower's last batch, from which the leader spots a diverged log.
        last_fetched_epoch: i32 [12..] = -1,
        /// The start of the follower's own log.
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [17.., tag 0],
        /// The follower's own high watermark, so that it is answered at once if that is behind.
        high_watermark: i64 [18.., tag 1] = i64::MAX,
    }

    /// Partitions to drop from the session.
    pub struct ForgottenTopic {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<i32>,
    }

    /// Batches and offsets for each partition.
    pub struct FetchResponse {
        throttle_time_ms: i32,
        /// An error of the session; those of partitions are reported below.
        error_code: ErrorCode [7..],
        /// 0 tells the client that there is no session, so it goes on sending full requests.
        session_id: i32 [7..],
        responses: Vec<ResponseTopic>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    /// What was read in one topic.
    pub struct ResponseTopic {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<ResponsePartition>,
    }

    /// What was read in one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64,
        /// Every transaction that began below this offset has ended.
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        diverging_epoch: DivergingEpoch [12.., tag 0],
        current_leader: CurrentLeader [12.., tag 1],
        snapshot_id: SnapshotId [12.., tag 2],
        /// What a `read_committed` consumer must drop from `records`.
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        /// The broker to read from next time, or -1 to stay.
        preferred_read_replica: i32 [11..] = -1,
        /// The first batch may start before the fetch offset, and the last may be cut short.
        records: Records,
    }

    /// The last epoch that the follower shares with the leader, and where it ends on the leader.
    pub struct DivergingEpoch {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    /// The snapshot to load when the fetch offset is no longer in KRaft's metadata log.
    pub struct SnapshotId {
        end_offset: i64 = -1,
        epoch: i32 = -1,
    }

    /// The start of a transaction that was aborted.
    pub struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }
}
