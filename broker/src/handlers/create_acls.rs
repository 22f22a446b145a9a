//! CreateAcls (key 30). The ACLs that are valid are stored together, and count once that is done.

use kafka_proto::messages::create_acls::{RequestAcl, ResponseResult};
use kafka_proto::messages::{CreateAclsRequest, CreateAclsResponse};

use super::Context;
use super::acl_requests::{admit, term};
use crate::access::{Acl, Operation, PatternType, Permission, ResourceType};
use crate::{Broker, Refusal};

pub(super) async fn handle(cx: &Context<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    let (admitted, mut valid) = (admit(cx, Operation::Alter), Vec::new());
    let checked: Vec<_> = (request.creations.into_iter())
        .map(|asked| admitted.clone().and_then(|()| translate(asked)).map(|acl| valid.push(acl)))
        .collect();
    let principal = cx.session.principal.clone();
    let add = move |broker: &Broker| {
        broker.add_acls(&valid)?;
        valid.iter().for_each(|acl| tracing::info!("{principal} added the ACL {acl}"));
        Ok(())
    };
    let stored =
        if checked.iter().any(Result::is_ok) { cx.broker.changing(add).await } else { Ok(()) };
    CreateAclsResponse::default().results(checked.iter().map(|checked| {
        let entry = ResponseResult::default();
        match checked.as_ref().and(stored.as_ref()) {
            Ok(()) => entry,
            Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
        }
    }))
}

fn translate(asked: RequestAcl) -> Result<Acl, Refusal> {
    let acl = Acl {
        resource_type: term("a resource type", asked.resource_type, ResourceType::from_code)?,
        name: asked.resource_name.into(),
        pattern_type: term("a pattern type", asked.resource_pattern_type, PatternType::from_code)?,
        principal: asked.principal.into(),
        host: asked.host.into(),
        operation: term("an operation", asked.operation, Operation::from_code)?,
        permission: term("a permission", asked.permission_type, Permission::from_code)?,
    };
    acl.check().map(|()| acl)
}
