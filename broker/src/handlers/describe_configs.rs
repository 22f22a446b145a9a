//! DescribeConfigs (key 32), for topics, the broker, the cluster's defaults and groups.

use kafka_proto::messages::common::resource_type;
use kafka_proto::messages::describe_configs::{RequestResource, ResponseConfig, ResponseResource};
use kafka_proto::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::alter_configs::check_access;
use super::{Context, once_each};
use crate::Refusal;
use crate::access::Operation;
use crate::dynamic::Resource;
use crate::error::refuse;

/// A group has settings whether or not it exists, so nothing else bounds the answer.
const MAX_GROUPS: usize = 10_000;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    // A resource's settings are far longer than its name, so a repeat must not get them again.
    let resources = once_each(request.resources, |r| (r.resource_type, r.resource_name.clone()));
    let mut groups = 0;
    let results = resources.into_iter().map(|(asked, _)| {
        let mut entry = match count(&mut groups, &asked).and_then(|()| describe(cx, &asked)) {
            Ok(settings) => ResponseResource::default().configs(settings),
            Err(refusal) => ResponseResource::default()
                .error_code(refusal.code())
                .error_message(refusal.message()),
        };
        for setting in &mut entry.configs {
            if !request.include_synonyms {
                setting.synonyms = Vec::new();
            }
            setting.documentation.take_if(|_| !request.include_documentation);
        }
        entry.resource_type(asked.resource_type).resource_name(asked.resource_name)
    });
    DescribeConfigsResponse::default().results(results)
}

fn count(groups: &mut usize, asked: &RequestResource) -> Result<(), Refusal> {
    if asked.resource_type == resource_type::GROUP {
        *groups += 1;
        if *groups > MAX_GROUPS {
            refuse!(POLICY_VIOLATION, "at most {MAX_GROUPS} groups can be described at once");
        }
    }
    Ok(())
}

fn describe(cx: &Context<'_>, asked: &RequestResource) -> Result<Vec<ResponseConfig>, Refusal> {
    check_access(cx, Operation::DescribeConfigs, asked.resource_type, &asked.resource_name)?;
    let resource = Resource::named(cx.broker, asked.resource_type, &asked.resource_name)?;
    let mut settings = cx.broker.describe_settings(&resource)?;
    if let Some(keys) = asked.configuration_keys.as_ref().filter(|keys| !keys.is_empty()) {
        settings.retain(|setting| keys.contains(&setting.name));
    }
    Ok(settings)
}
