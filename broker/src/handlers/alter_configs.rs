//! AlterConfigs (key 33). It replaces all of a resource's own settings.

use std::collections::HashSet;

use kafka_proto::Str;
use kafka_proto::messages::common::{ResourceOutcome, resource_type};
use kafka_proto::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::{Context, once_each};
use crate::Refusal;
use crate::access::Operation;
use crate::dynamic::Resource;
use crate::error::refuse;

pub(super) async fn handle(cx: &Context<'_>, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let validate_only = request.validate_only;
    let resources = alterable(cx, request.resources, |r| (r.resource_type, &r.resource_name));
    cx.broker
        .changing(move |broker| {
            AlterConfigsResponse::default().responses(resources.into_iter().map(
                |(asked, admitted)| {
                    let altered = admitted.and_then(|()| {
                        check_once_each(asked.configs.iter().map(|setting| &setting.name))?;
                        let resource =
                            Resource::named(broker, asked.resource_type, &asked.resource_name)?;
                        broker.alter_settings(&resource, validate_only, |values| {
                            values.clear();
                            for setting in &asked.configs {
                                values.insert(
                                    setting.name.to_string(),
                                    required(&setting.name, &setting.value)?,
                                );
                            }
                            Ok(())
                        })
                    });
                    outcome(asked.resource_type, asked.resource_name, altered)
                },
            ))
        })
        .await
}

/// Each resource once, and whether the client may change its settings.
pub(super) fn alterable<T>(
    cx: &Context<'_>,
    resources: Vec<T>,
    named: impl Fn(&T) -> (i8, &Str),
) -> Vec<(T, Result<(), Refusal>)> {
    let key = |resource: &T| (named(resource).0, named(resource).1.clone());
    let each = once_each(resources, key).into_iter().map(|(resource, unique)| {
        let (kind, name) = named(&resource);
        let admitted = unique.and_then(|()| check_access(cx, Operation::AlterConfigs, kind, name));
        (resource, admitted)
    });
    each.collect()
}

/// The settings of anything but a topic or a group count as the cluster's.
pub(super) fn check_access(
    cx: &Context<'_>,
    operation: Operation,
    kind: i8,
    name: &str,
) -> Result<(), Refusal> {
    Ok(match kind {
        resource_type::TOPIC => cx.access().topic(operation, name),
        resource_type::GROUP => cx.access().group(operation, name),
        _ => cx.access().cluster(operation),
    }?)
}

pub(super) fn check_once_each<'a>(mut names: impl Iterator<Item = &'a Str>) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(name) => refuse!(INVALID_REQUEST, "the setting {name} is named twice"),
        None => Ok(()),
    }
}

pub(super) fn required(name: &str, value: &Option<Str>) -> Result<String, Refusal> {
    match value {
        Some(value) => Ok(value.to_string()),
        None => refuse!(INVALID_REQUEST, "the setting {name} has no value"),
    }
}

pub(super) fn outcome(kind: i8, name: Str, altered: Result<(), Refusal>) -> ResourceOutcome {
    let entry = ResourceOutcome::default().resource_type(kind).resource_name(name);
    match altered {
        Ok(()) => entry,
        Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
    }
}
