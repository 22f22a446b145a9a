//! OffsetCommit (key 8). Up to v4 the client may choose the retention. Members of consumer groups
//! need v9, in which the generation may be a member epoch.

use kafka_proto::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::Context;
use super::group_requests::Outcomes;
use crate::access::Operation;
use crate::groups::{Commit, Committer, NewOffset};

pub(super) async fn handle(cx: &Context<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let permitted = cx.access().group(Operation::Read, &request.group_id);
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
    if offsets.is_empty() {
        return OffsetCommitResponse::default().topics(outcomes.finish(Ok(Vec::new())));
    }
    let by = Committer {
        member_id: request.member_id,
        instance_id: request.group_instance_id,
        epoch: request.generation_id_or_member_epoch,
        knows_epochs: cx.version() >= 9,
    };
    let (id, retention_ms) = (request.group_id, request.retention_time_ms);
    let commit = Commit { group_id: id.clone(), by, retention_ms, offsets };
    let committed =
        cx.broker.surely_in_group(&id, |groups, step| groups.commit(step, commit)).await;
    OffsetCommitResponse::default().topics(outcomes.finish(committed.flatten()))
}
