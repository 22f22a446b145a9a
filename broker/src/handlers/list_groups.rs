//! ListGroups (key 16). From v4 it filters by state (KIP-518), and from v5 by type (KIP-848).

use std::collections::HashSet;

use kafka_proto::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let (has_state, has_type) = (filter(&request.states_filter), filter(&request.types_filter));
    let listed = async {
        let mut all = Vec::new();
        for shard in cx.broker.groups.shards(cx.broker).await {
            all.extend(shard?.run(|groups, _| groups.list()).await?);
        }
        all.retain(|group| has_state(&group.group_state) && has_type(&group.group_type));
        let access = cx.access().quietly();
        if access.cluster(Operation::Describe).is_err() {
            all.retain(|group| access.group(Operation::Describe, &group.group_id).is_ok());
        }
        all.sort_by(|a, b| a.group_id.cmp(&b.group_id));
        Ok(ListGroupsResponse::default().groups(all))
    };
    // The request is not for a coordinator, so clients would not retry NOT_COORDINATOR.
    listed.await.unwrap_or_else(|_: ErrorCode| {
        ListGroupsResponse::default().error_code(ErrorCode::COORDINATOR_NOT_AVAILABLE)
    })
}

fn filter(wanted: &[Str]) -> impl Fn(&str) -> bool + use<> {
    let wanted: HashSet<_> = wanted.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
    move |name| wanted.is_empty() || wanted.contains(&name.to_ascii_lowercase())
}
