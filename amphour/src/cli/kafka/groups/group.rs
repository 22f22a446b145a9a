//! One view of a group, whichever protocol it speaks.

use std::collections::BTreeSet;

use kafka_client::{Client, Error, Target, TopicPartition};
use kafka_proto::messages::consumer_protocol::{self, PROTOCOL_TYPE};
use kafka_proto::messages::{consumer_group_describe, describe_groups};
use kafka_proto::{ErrorCode, Message, Str};

pub(super) struct Group {
    pub(super) state: Str,
    pub(super) assignor: Str,
    pub(super) epoch: Option<i32>,
    pub(super) target_epoch: Option<i32>,
    pub(super) members: Vec<Member>,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) id: Str,
    pub(super) instance_id: Option<Str>,
    pub(super) host: Str,
    pub(super) client_id: Str,
    pub(super) assignment: BTreeSet<TopicPartition>,
    pub(super) epoch: Option<i32>,
    pub(super) target: BTreeSet<TopicPartition>,
    /// In a KIP-848 group, whether it speaks that protocol itself.
    pub(super) is_upgraded: Option<bool>,
}

impl Group {
    pub(super) async fn find(client: &Client, id: &str) -> kafka_client::Result<Option<Self>> {
        let mut group = match consumer(client, id).await {
            Ok(None) | Err(Error::Unsupported(_)) => classic(client, id).await?,
            found => found?,
        };
        group.iter_mut().for_each(|group| group.members.sort_by(|a, b| a.id.cmp(&b.id)));
        Ok(group)
    }
}

pub(super) fn no_such_group(id: &str) -> String {
    format!("group {id:?} does not exist; `amphour groups --list` shows those that do")
}

fn exists(id: &str, code: ErrorCode, message: Option<Str>) -> kafka_client::Result<bool> {
    match code {
        // The second comes from a broker that knows KIP-848 and has it switched off.
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION => Ok(false),
        _ => Error::check(code, message, || format!("cannot describe group {id}")).map(|()| true),
    }
}

fn named(topic: Str, partitions: Vec<i32>) -> impl Iterator<Item = TopicPartition> {
    partitions.into_iter().map(move |index| TopicPartition::new(topic.clone(), index))
}

async fn consumer(client: &Client, id: &str) -> kafka_client::Result<Option<Group>> {
    use consumer_group_describe::{Assignment, ConsumerGroupDescribeRequest};

    let partitions = |assignment: Assignment| {
        let topics = assignment.topic_partitions.into_iter();
        topics.flat_map(|topic| named(topic.topic_name, topic.partitions)).collect()
    };
    let request = ConsumerGroupDescribeRequest::default().group_ids([id]);
    let described = client.ask(Target::Coordinator(id), &request, |mut answer| {
        let Some(group) = answer.groups.pop() else { return Ok(None) };
        let members = group.members.into_iter().map(|member| Member {
            id: member.member_id,
            instance_id: member.instance_id,
            host: member.client_host,
            client_id: member.client_id,
            assignment: partitions(member.assignment),
            epoch: Some(member.member_epoch),
            target: partitions(member.target_assignment),
            is_upgraded: (member.member_type >= 0).then_some(member.member_type == 1),
        });
        Ok(exists(id, group.error_code, group.error_message)?.then_some(Group {
            state: group.group_state,
            assignor: group.assignor_name,
            epoch: Some(group.group_epoch),
            target_epoch: Some(group.assignment_epoch),
            members: members.collect(),
        }))
    });
    described.await
}

async fn classic(client: &Client, id: &str) -> kafka_client::Result<Option<Group>> {
    let request = describe_groups::DescribeGroupsRequest::default().groups([id]);
    let described = client.ask(Target::Coordinator(id), &request, |mut answer| {
        let Some(group) = answer.groups.pop() else { return Ok(None) };
        if !exists(id, group.error_code, group.error_message)? || group.group_state == "Dead" {
            return Ok(None);
        }
        let members = group.members.into_iter().map(|member| {
            // The bytes are empty during a rebalance, and are whatever some client put there.
            let decoded =
                consumer_protocol::Assignment::decode_versioned(&member.member_assignment);
            let decoded = decoded.ok().filter(|_| group.protocol_type == PROTOCOL_TYPE);
            let topics = decoded.into_iter().flat_map(|(_, share)| share.assigned_partitions);
            Member {
                id: member.member_id,
                instance_id: member.group_instance_id,
                host: member.client_host,
                client_id: member.client_id,
                assignment: topics.flat_map(|topic| named(topic.topic, topic.partitions)).collect(),
                ..Member::default()
            }
        });
        Ok(Some(Group {
            members: members.collect(),
            state: group.group_state,
            assignor: group.protocol_data,
            epoch: None,
            target_epoch: None,
        }))
    });
    described.await
}
