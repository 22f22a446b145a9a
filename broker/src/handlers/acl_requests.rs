//! What the handlers of the three ACL APIs have in common.

use kafka_proto::messages::delete_acls::RequestFilter;

use super::Context;
use crate::Refusal;
use crate::access::{AclFilter, Operation, PatternFilter, Permission, ResourceType};
use crate::error::refuse;

/// In a filter, the number that matches every resource type, operation or permission.
const ANY: i8 = 1;

/// ACLs are the cluster's, and are not served while they would have no effect.
pub(super) fn admit(cx: &Context<'_>, operation: Operation) -> Result<(), Refusal> {
    if !cx.broker.has_authorizer() {
        refuse!(SECURITY_DISABLED, "the broker runs without authorizer.class.name");
    }
    Ok(cx.access().cluster(operation)?)
}

/// The value that a request gives by its number.
pub(super) fn term<T>(what: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    match from_code(code) {
        Some(term) => Ok(term),
        None => refuse!(INVALID_REQUEST, "{code} is not {what} that an ACL can have"),
    }
}

pub(super) fn filter(asked: RequestFilter) -> Result<AclFilter, Refusal> {
    fn or_any<T>(what: &str, code: i8, of: fn(i8) -> Option<T>) -> Result<Option<T>, Refusal> {
        (code != ANY).then(|| term(what, code, of)).transpose()
    }
    let kind = asked.resource_type_filter;
    Ok(AclFilter {
        resource_type: or_any("a resource type", kind, ResourceType::from_code)?,
        name: asked.resource_name_filter.map(Into::into),
        pattern: term("a pattern type", asked.pattern_type_filter, PatternFilter::from_code)?,
        principal: asked.principal_filter.map(Into::into),
        host: asked.host_filter.map(Into::into),
        operation: or_any("an operation", asked.operation, Operation::from_code)?,
        permission: or_any("a permission", asked.permission_type, Permission::from_code)?,
    })
}
