//! What makes a ConsumerGroupHeartbeat wrong, whatever the state of its group.

use kafka_proto::messages::ConsumerGroupHeartbeatRequest;
use kafka_proto::messages::consumer_group_heartbeat::{JOIN_EPOCH, STATIC_LEAVE_EPOCH};

use super::assignors::Assignor;
use crate::Refusal;
use crate::error::refuse;
use crate::pattern;

pub(crate) fn check_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<(), Refusal> {
    let is_joining = request.member_epoch == JOIN_EPOCH;
    // Only in version 0 does the broker make up the member id.
    let needs_id = version > 0 || ![JOIN_EPOCH, STATIC_LEAVE_EPOCH].contains(&request.member_epoch);
    let names = [
        ("member id", Some(&request.member_id).filter(|_| needs_id)),
        ("group id", Some(&request.group_id)),
        ("instance id", request.instance_id.as_ref()),
        ("rack id", request.rack_id.as_ref()),
    ];
    if let Some((what, _)) =
        names.iter().find(|(_, name)| name.is_some_and(|n| n.trim().is_empty()))
    {
        refuse!(INVALID_REQUEST, "the {what} cannot be empty");
    }
    if is_joining && request.rebalance_timeout_ms == -1 {
        refuse!(INVALID_REQUEST, "a member that joins must give its rebalance timeout");
    }
    if is_joining && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()) {
        refuse!(INVALID_REQUEST, "a member that joins must give an empty list of partitions");
    }
    let pattern = request.subscribed_topic_regex.as_ref();
    if is_joining && request.subscribed_topic_names.is_none() && pattern.is_none() {
        refuse!(INVALID_REQUEST, "a member that joins must give topics or a regular expression");
    }
    if request.member_epoch == STATIC_LEAVE_EPOCH && request.instance_id.is_none() {
        refuse!(INVALID_REQUEST, "only a member with an instance id can leave for a while");
    }
    if request.member_epoch < STATIC_LEAVE_EPOCH {
        refuse!(INVALID_REQUEST, "{} is not a member epoch", request.member_epoch);
    }
    if let Some(name) = &request.server_assignor
        && Assignor::ALL.iter().all(|assignor| *name != assignor.name())
    {
        let known = Assignor::ALL.map(Assignor::name).join(" and ");
        refuse!(UNSUPPORTED_ASSIGNOR, "there is no assignor {name}: there are {known}");
    }
    if let Some(text) = pattern.filter(|text| request.member_epoch >= 0 && !text.is_empty())
        && let Err(error) = pattern::compile(text)
    {
        refuse!(INVALID_REGULAR_EXPRESSION, "the subscription is not valid RE2 syntax: {error}");
    }
    Ok(())
}
