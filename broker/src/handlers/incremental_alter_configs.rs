//! IncrementalAlterConfigs (key 44). It changes some settings and leaves the rest (KIP-339).

use kafka_proto::messages::incremental_alter_configs::{
    APPEND, DELETE, RequestConfig, SET, SUBTRACT,
};
use kafka_proto::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::alter_configs::{check_once_each, outcome, required};
use super::{Context, once_each};
use crate::dynamic::{Resource, Values};
use crate::error::refuse;
use crate::{Broker, Refusal};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let validate_only = request.validate_only;
    let resources = once_each(request.resources, |r| (r.resource_type, r.resource_name.clone()));
    cx.broker
        .blocking(move |broker| {
            let outcomes = resources.into_iter().map(|(asked, unique)| {
                let altered = unique.and_then(|()| {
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
            for item in given.split(',').map(str::trim) {
                if operation == SUBTRACT {
                    items.retain(|other| other != item);
                } else if !items.iter().any(|other| other == item) {
                    items.push(item.to_owned());
                }
            }
            items.join(",")
        }
        other => refuse!(INVALID_REQUEST, "there is no operation {other} on settings"),
    };
    values.insert(name.to_owned(), value);
    Ok(())
}
