//! Reading and changing the ACLs of a registry.

use anyhow::{Result, anyhow};
use broker::access::{Acl, AclFilter, Operation, PatternType, Permission, ResourceType};
use kafka_client::{Error, Target};
use kafka_proto::Str;
use kafka_proto::messages::create_acls::{CreateAclsRequest, RequestAcl};
use kafka_proto::messages::delete_acls::{DeleteAclsRequest, RequestFilter};
use kafka_proto::messages::describe_acls::{DescribeAclsRequest, ResponseAcl, ResponseResource};

use crate::cli::kafka::registry::Registry;

/// In a filter, the code that matches every other.
const ANY: i8 = 1;

pub(super) async fn list(registry: &Registry, filter: &AclFilter) -> Result<Vec<Acl>> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => return Ok(broker.acls(filter)),
    };
    let filter = encode(filter);
    let request = DescribeAclsRequest::default()
        .resource_type_filter(filter.resource_type_filter)
        .resource_name_filter(filter.resource_name_filter)
        .pattern_type_filter(filter.pattern_type_filter)
        .principal_filter(filter.principal_filter)
        .host_filter(filter.host_filter)
        .operation(filter.operation)
        .permission_type(filter.permission_type);
    let resources = client.ask(Target::AnyBroker, &request, |answer| {
        Error::check(answer.error_code, answer.error_message, || "cannot list ACLs".into())?;
        Ok(answer.resources)
    });
    let resources = resources.await?;
    let acls = resources.iter().flat_map(|on| on.acls.iter().map(move |acl| (on, acl)));
    acls.map(|(resource, acl)| {
        let name = &resource.resource_name;
        decode(resource, acl).ok_or_else(|| anyhow!("an ACL on {name:?} is of an unknown kind"))
    })
    .collect()
}

pub(super) async fn add(registry: &Registry, acls: &[Acl]) -> Result<()> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => return Ok(broker.add_acls(acls)?),
    };
    let request = CreateAclsRequest::default().creations(acls.iter().map(|acl| {
        RequestAcl::default()
            .resource_type(acl.resource_type.code())
            .resource_name(&acl.name)
            .resource_pattern_type(acl.pattern_type.code())
            .principal(&acl.principal)
            .host(&acl.host)
            .operation(acl.operation.code())
            .permission_type(acl.permission.code())
    }));
    let added = client.ask(Target::AnyBroker, &request, |answer| {
        answer.results.into_iter().try_for_each(|it| {
            Error::check(it.error_code, it.error_message, || "cannot add ACLs".into())
        })
    });
    Ok(added.await?)
}

/// Says how many it removed.
pub(super) async fn remove(registry: &Registry, filters: &[AclFilter]) -> Result<usize> {
    let client = match registry {
        Registry::Cluster(client) => client,
        Registry::Directory(broker) => return Ok(broker.remove_acls(filters)?.concat().len()),
    };
    let request = DeleteAclsRequest::default().filters(filters.iter().map(encode));
    let removed = client.ask(Target::AnyBroker, &request, |answer| {
        let (subject, mut count) = (|| "cannot remove ACLs".to_owned(), 0);
        for filter in answer.filter_results {
            Error::check(filter.error_code, filter.error_message, subject)?;
            for acl in filter.matching_acls {
                Error::check(acl.error_code, acl.error_message, subject)?;
                count += 1;
            }
        }
        Ok(count)
    });
    Ok(removed.await?)
}

fn encode(filter: &AclFilter) -> RequestFilter {
    RequestFilter::default()
        .resource_type_filter(filter.resource_type.map_or(ANY, ResourceType::code))
        .resource_name_filter(filter.name.as_deref().map(Str::from))
        .pattern_type_filter(filter.pattern.code())
        .principal_filter(filter.principal.as_deref().map(Str::from))
        .host_filter(filter.host.as_deref().map(Str::from))
        .operation(filter.operation.map_or(ANY, Operation::code))
        .permission_type(filter.permission.map_or(ANY, Permission::code))
}

fn decode(resource: &ResponseResource, found: &ResponseAcl) -> Option<Acl> {
    let mut acl = Acl::new(
        Permission::from_code(found.permission_type)?,
        found.principal.as_str(),
        Operation::from_code(found.operation)?,
        ResourceType::from_code(resource.resource_type)?,
        resource.resource_name.as_str(),
    );
    acl.pattern_type = PatternType::from_code(resource.pattern_type)?;
    acl.host = found.host.to_string();
    Some(acl)
}
