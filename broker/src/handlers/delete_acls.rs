//! DeleteAcls (key 31). An ACL that several filters match is listed under each.

use kafka_proto::messages::delete_acls::{ResponseAcl, ResponseFilter};
use kafka_proto::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::Context;
use super::acl_requests::{admit, filter};
use crate::access::{Acl, Operation};

pub(super) async fn handle(cx: &Context<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let (admitted, mut valid) = (admit(cx, Operation::Alter), Vec::new());
    let checked: Vec<_> = (request.filters.into_iter())
        .map(|asked| admitted.clone().and_then(|()| filter(asked)).map(|it| valid.push(it)))
        .collect();
    let removed = match valid.is_empty() {
        true => Ok(Vec::new()),
        false => cx.broker.changing(move |broker| broker.remove_acls(&valid)).await,
    };
    for acl in removed.iter().flatten().flatten() {
        tracing::info!("{} removed the ACL {acl}", cx.session.principal);
    }
    let mut removed = removed.map(Vec::into_iter);
    DeleteAclsResponse::default().filter_results(checked.iter().map(|checked| {
        let entry = ResponseFilter::default();
        match checked.as_ref().and(removed.as_mut().map_err(|refusal| &*refusal)) {
            Ok(each) => entry.matching_acls(each.next().into_iter().flatten().map(describe)),
            Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
        }
    }))
}

fn describe(acl: Acl) -> ResponseAcl {
    ResponseAcl::default()
        .resource_type(acl.resource_type.code())
        .resource_name(acl.name)
        .pattern_type(acl.pattern_type.code())
        .principal(acl.principal)
        .host(acl.host)
        .operation(acl.operation.code())
        .permission_type(acl.permission.code())
}
