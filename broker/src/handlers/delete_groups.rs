//! DeleteGroups (key 42), for groups of either kind.

use kafka_proto::messages::delete_groups::ResponseGroup;
use kafka_proto::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::Context;
use super::group_requests::{code_of, distinct};
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    // All are begun before any is awaited, so that they share a sync.
    let mut begun = Vec::new();
    for id in distinct(request.groups_names, |id| id) {
        let shard = match cx.access().group(Operation::Delete, &id) {
            Ok(()) => cx.broker.groups.shard_for(cx.broker, &id).await,
            Err(code) => Err(code),
        };
        begun.push((shard.map(|shard| shard.run(|groups, step| groups.delete(step, &id))), id));
    }
    let mut response = DeleteGroupsResponse::default();
    for (deleting, id) in begun {
        let outcome = async { deleting?.await? }.await;
        response.results.push(ResponseGroup::default().group_id(id).error_code(code_of(outcome)));
    }
    response
}
