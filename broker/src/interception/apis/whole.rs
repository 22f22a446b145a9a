//! The APIs that fail as a whole.

use std::collections::BTreeSet;

use kafka_proto::ErrorCode;
use kafka_proto::frame::RequestHeader;
use kafka_proto::messages::*;

use super::{Errors, Failing, Reach};
use crate::connection::{Hangup, Outbox};

/// Each entry makes the failed response from the request, the code and an empty response.
macro_rules! whole {
    ($($($request:ty),+ => |$asked:pat_param, $code:ident, $empty:ident| $failed:expr;)*) => {$($(
        impl Failing for $request {
            const REACH: Reach = Reach::Whole;

            fn fail(&self, errors: &Errors<'_>, response: &mut Self::Response) {
                if let Some($code) = errors.whole() {
                    let ($asked, $empty) = (self, std::mem::take(response));
                    *response = $failed;
                }
            }
        }
    )+)*};
}

whole! {
    AddOffsetsToTxnRequest, ConsumerGroupHeartbeatRequest, DescribeClusterRequest, EndTxnRequest,
    HeartbeatRequest, LeaveGroupRequest, ListGroupsRequest, ListPartitionReassignmentsRequest,
    ListTransactionsRequest, SyncGroupRequest, DescribeAclsRequest, SaslAuthenticateRequest,
    DescribeUserScramCredentialsRequest, SaslHandshakeRequest, DescribeClientQuotasRequest
        => |_, code, response| response.error_code(code);

    InitProducerIdRequest => |_, code, response| response.error_code(code).producer_epoch(-1_i16);
    JoinGroupRequest => |asked, code, response| response.error_code(code).member_id(&asked.member_id);
    ConsumerGroupDescribeRequest => |asked, code, response| {
        let group = consumer_group_describe::ResponseGroup::default().error_code(code);
        response.groups(asked.group_ids.iter().map(|id| group.clone().group_id(id)))
    };
    CreateAclsRequest => |asked, code, response| {
        let result = create_acls::ResponseResult::default().error_code(code);
        response.results(vec![result; asked.creations.len()])
    };
    DeleteAclsRequest => |asked, code, response| {
        let result = delete_acls::ResponseFilter::default().error_code(code);
        response.filter_results(vec![result; asked.filters.len()])
    };
    AlterUserScramCredentialsRequest => |asked, code, response| {
        let result = alter_user_scram_credentials::ResponseUser::default().error_code(code);
        let deleted = asked.deletions.iter().map(|deletion| &deletion.name);
        let users: BTreeSet<_> = deleted.chain(asked.upsertions.iter().map(|set| &set.name)).collect();
        response.results(users.into_iter().map(|user| result.clone().user(user)))
    };
    DeleteGroupsRequest => |asked, code, response| {
        let group = delete_groups::ResponseGroup::default().error_code(code);
        response.results(asked.groups_names.iter().map(|id| group.clone().group_id(id)))
    };
    DescribeGroupsRequest => |asked, code, response| {
        let group = describe_groups::ResponseGroup::default().error_code(code);
        response.groups(asked.groups.iter().map(|id| group.clone().group_id(id)))
    };
    DescribeTransactionsRequest => |asked, code, response| {
        let state = describe_transactions::ResponseTransaction::default().error_code(code);
        let ids = asked.transactional_ids.iter();
        response.transaction_states(ids.map(|id| state.clone().transactional_id(id)))
    };
    // Each version encodes one of the two places.
    FindCoordinatorRequest => |asked, code, response| {
        let none = find_coordinator::Coordinator::default().node_id(-1).port(-1).error_code(code);
        let each = asked.coordinator_keys.iter().map(|key| none.clone().key(key));
        response.node_id(-1).port(-1).error_code(code).coordinators(each)
    };
}

impl Failing for DescribeLogDirsRequest {
    const REACH: Reach = Reach::Whole;

    /// Before version 3 only a directory can have an error.
    fn fail(&self, errors: &Errors<'_>, response: &mut DescribeLogDirsResponse) {
        response.error_code = errors.whole().unwrap_or_default();
        if errors.version < 3 {
            let path = errors.broker.config.data_dir.display().to_string();
            let dir = describe_log_dirs::ResponseLogDir::default().log_dir(path);
            response.results.push(dir.error_code(response.error_code));
        }
    }
}

impl Failing for ApiVersionsRequest {
    const REACH: Reach = Reach::Whole;

    fn fail(&self, errors: &Errors<'_>, response: &mut ApiVersionsResponse) {
        response.error_code = errors.whole().unwrap_or_default();
    }

    /// A refusal of the version is always in version 0, and says which ones to try.
    fn send(
        &self,
        response: &ApiVersionsResponse,
        to: &RequestHeader,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup> {
        if response.error_code != ErrorCode::UNSUPPORTED_VERSION {
            return Ok(outbox.put(to, response)?);
        }
        Ok(outbox.put_unsupported_version(to)?)
    }
}
