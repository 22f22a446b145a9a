//! TxnOffsetCommit (key 28). From v3 the group can refuse a member that has lost its partitions
//! (KIP-447). From v5 the request itself adds the group to the transaction (KIP-890).

use kafka_proto::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use kafka_proto::record::Producer;
use kafka_proto::{ErrorCode, Str};

use super::Context;
use super::group_requests::Outcomes;
use crate::access::Operation;
use crate::groups::{Commit, Committer, Groups, NewOffset};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let permitted = (cx.access().transaction(Operation::Write, &request.transactional_id))
        .and_then(|()| cx.access().group(Operation::Read, &request.group_id));
    let (mut outcomes, mut offsets) = (Outcomes::new(permitted), Vec::new());
    for topic in request.topics {
        let known = outcomes.add(cx, &topic.name, topic.partitions, |p| p.partition_index);
        offsets.extend(known.into_iter().map(|(topic_id, given)| NewOffset {
            topic: topic.name.clone(),
            topic_id,
            partition: given.partition_index,
            offset: given.committed_offset,
            leader_epoch: given.committed_leader_epoch,
            metadata: given.committed_metadata.unwrap_or_default(),
        }));
    }
    let by = Committer {
        member_id: request.member_id,
        instance_id: request.group_instance_id,
        epoch: request.generation_id,
        knows_epochs: true,
    };
    let commit = Commit { group_id: request.group_id, by, retention_ms: -1, offsets };
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let committed = commit_in(cx, &request.transactional_id, producer, commit).await;
    TxnOffsetCommitResponse::default().topics(outcomes.finish(committed))
}

async fn commit_in(
    cx: &Context<'_>,
    transactional_id: &Str,
    producer: Producer,
    commit: Commit,
) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
    if commit.offsets.is_empty() {
        return Ok(Vec::new());
    }
    if commit.group_id.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    let broker = cx.broker;
    let shard = broker.groups.shard_for(broker, &commit.group_id).await?;
    let store = |groups: &mut Groups, step: &mut _| groups.commit(step, commit);
    broker.admit_offsets((transactional_id, producer), &shard, cx.version(), store).await?
}
