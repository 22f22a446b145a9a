//! IncrementalAlterConfigs (key 44). It changes some settings and leaves the rest (KIP-339).

use std::collections::HashSet;

use kafka_proto::messages::incremental_alter_configs::{
    APPEND, DELETE, RequestConfig, SET, SUBTRACT,
};
use kafka_proto::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::Context;
use super::alter_configs::{alterable, check_once_each, outcome, required};
use crate::dynamic::{Resource, Values};
use crate::error::refuse;
use crate::{Broker, Refusal};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let validate_only = request.validate_only;
    let resources = alterable(cx, request.resources, |r| (r.resource_type, &r.resource_name));
    cx.broker
        .changing(move |broker| {
            let outcomes = resources.into_iter().map(|(asked, admitted)| {
                let altered = admitted.and_then(|()| {
                    check_once_each(asked.configs.iter().map(|setting| &setting.name))?;
                    let resource =
                        Resource::named(broker, asked.resource_type, &asked.resource_name)?;
                    broker.alter_settings(&resource, validate_only, |values| {
                        asked
                            .configs
                            .iter()
                            .try_for_each(|edit| apply(broker, &resource, edit, values))
                    })
                });
                outcome(asked.resource_type, asked.resource_name, altered)
            });
            IncrementalAlterConfigsResponse::default().responses(outcomes)
        })
        .await
}

fn apply(
    broker: &Broker,
    resource: &Resource,
    edit: &RequestConfig,
    values: &mut Values,
) -> Result<(), Refusal> {
    let name = edit.name.as_str();
    let value = match edit.config_operation {
        DELETE => {
            values.remove(name);
            return Ok(());
        }
        SET => required(name, &edit.value)?,
        operation @ (APPEND | SUBTRACT) => {
            let given = required(name, &edit.value)?;
            let mut items = broker.list_setting(resource, values, name)?;
            let given = given.split(',').map(str::trim);
            if operation == SUBTRACT {
                let unwanted: HashSet<_> = given.collect();
                items.retain(|item| !unwanted.contains(item.as_str()));
            } else {
                let mut seen: HashSet<_> = items.iter().cloned().collect();
                items.extend(given.map(str::to_owned).filter(|item| seen.insert(item.clone())));
            }
            items.join(",")
        }
        other => refuse!(INVALID_REQUEST, "there is no operation {other} on settings"),
    };
    values.insert(name.to_owned(), value);
    Ok(())
}
