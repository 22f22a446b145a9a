//! OffsetDelete (key 47, KIP-496).

use kafka_proto::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Context;
use super::group_requests::Outcomes;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let (mut outcomes, mut places) = (Outcomes::default(), Vec::new());
    for topic in request.topics {
        let known = outcomes.add(cx, &topic.name, topic.partitions, |p| p.partition_index);
        places.extend(known.iter().map(|(_, given)| (topic.name.clone(), given.partition_index)));
    }
    let id = &request.group_id;
    let deleted = cx.in_named_group(Operation::Delete, id, |groups, step| {
        groups.delete_offsets(step, id, places)
    });
    match deleted.await.flatten() {
        Ok(each) => OffsetDeleteResponse::default().topics(outcomes.finish(Ok(each))),
        Err(code) => OffsetDeleteResponse::default().error_code(code),
    }
}
