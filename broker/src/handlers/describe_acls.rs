//! DescribeAcls (key 29).

use kafka_proto::messages::delete_acls::RequestFilter;
use kafka_proto::messages::describe_acls::{ResponseAcl, ResponseResource};
use kafka_proto::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::Context;
use super::acl_requests::{admit, filter};
use crate::access::{Acl, Operation};

pub(super) async fn handle(cx: &Context<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let asked = RequestFilter::default()
        .resource_type_filter(request.resource_type_filter)
        .resource_name_filter(request.resource_name_filter)
        .pattern_type_filter(request.pattern_type_filter)
        .principal_filter(request.principal_filter)
        .host_filter(request.host_filter)
        .operation(request.operation)
        .permission_type(request.permission_type);
    let response = DescribeAclsResponse::default();
    match admit(cx, Operation::Describe).and_then(|()| filter(asked)) {
        // It looks at every ACL, which is too long a wait for the lane's other connections.
        Ok(filter) => {
            cx.broker.blocking(move |broker| response.resources(group(&broker.acls(&filter)))).await
        }
        Err(refusal) => response.error_code(refusal.code()).error_message(refusal.message()),
    }
}

fn group(acls: &[Acl]) -> impl Iterator<Item = ResponseResource> {
    let has_same_pattern = |a: &Acl, b: &Acl| {
        (a.resource_type, &a.name, a.pattern_type) == (b.resource_type, &b.name, b.pattern_type)
    };
    acls.chunk_by(has_same_pattern).map(|acls| {
        let entries = acls.iter().map(|acl| {
            let entry = ResponseAcl::default().principal(&acl.principal).host(&acl.host);
            entry.operation(acl.operation.code()).permission_type(acl.permission.code())
        });
        ResponseResource::default()
            .resource_type(acls[0].resource_type.code())
            .resource_name(&acls[0].name)
            .pattern_type(acls[0].pattern_type.code())
            .acls(entries)
    })
}
