//! ConsumerGroupDescribe: the state and members of KIP-848 groups.

use super::common::OPERATIONS_OMITTED;
use crate::{ErrorCode, Str, TopicId};

messages! {
    /// The groups to describe.
    pub struct ConsumerGroupDescribeRequest {
        group_ids: Vec<Str>,
        include_authorized_operations: bool,
    }

    /// An entry for every group of the request.
    pub struct ConsumerGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<ResponseGroup>,
    }

    /// One group.
    pub struct ResponseGroup {
        error_code: ErrorCode,
        error_message: Option<Str>,
        group_id: Str,
        group_state: Str,
        group_epoch: i32,
        /// The group epoch for which the target assignment was computed.
        assignment_epoch: i32,
        assignor_name: Str,
        members: Vec<ResponseMember>,
        authorized_operations: i32 = OPERATIONS_OMITTED,
    }

    /// One member.
    pub struct ResponseMember {
        member_id: Str,
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        member_epoch: i32,
        client_id: Str,
        client_host: Str,
        subscribed_topic_names: Vec<Str>,
        subscribed_topic_regex: Option<Str>,
        /// What it holds now.
        assignment: Assignment,
        /// What it will hold once the group has settled.
        target_assignment: Assignment,
        /// 0 if it speaks the classic protocol, 1 if the new one, -1 if that is not known.
        member_type: i8 [1..] = -1,
    }

    /// The partitions of one member.
    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }

    /// Some partitions of one topic.
    pub struct TopicPartitions {
        topic_id: TopicId,
        topic_name: Str,
        partitions: Vec<i32>,
    }
}
