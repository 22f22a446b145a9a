//! DescribeLogDirs: where a broker keeps its partitions, and how large they are.

use super::common::TopicPartitions;
use crate::{ErrorCode, Str};

messages! {
    /// The partitions to describe.
    pub struct DescribeLogDirsRequest {
        /// `None` asks for all.
        topics: Option<Vec<TopicPartitions>>,
    }

    /// An entry for each of the broker's data directories.
    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<ResponseLogDir>,
    }

    /// One data directory.
    pub struct ResponseLogDir {
        error_code: ErrorCode,
        /// Its absolute path.
        log_dir: Str,
        topics: Vec<ResponseTopic>,
        /// The size of the volume that it is on.
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    /// The partitions of one topic in the directory.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// One log.
    pub struct ResponsePartition {
        partition_index: i32,
        /// The bytes in its segments.
        partition_size: i64,
        /// How far its end is behind the high watermark.
        offset_lag: i64,
        /// Whether it is the copy being made by a move between directories.
        is_future_key: bool,
    }
}
