//! Changing settings.

use kafka_proto::ErrorCode;
use log_store::{LogConfig, Setting, SettingKind};

use super::{GROUP_SETTINGS, Resource, Values};
use crate::error::refuse;
use crate::metadata::Update;
use crate::topics::{self, Definition};
use crate::{Broker, ListenerSecurity, Refusal, Settings};

/// Brokers keep settings that they do not know, so something else must bound them.
const MAX_BYTES: usize = 64 << 10;

/// What `kafka-reassign-partitions.sh` sets to slow its moves down.
const THROTTLES: [&str; 5] = [
    "leader.replication.throttled.rate",
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.rate",
    "follower.replication.throttled.replicas",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];

impl Broker {
    /// Passes the resource's own settings through `edit`, checks the result, and unless
    /// `validate_only` stores it and puts it into effect. It waits for the disk.
    pub(crate) fn alter_settings(
        &self,
        resource: &Resource,
        validate_only: bool,
        edit: impl Fn(&mut Values) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.metadata.update(|update| self.alter(update, resource, validate_only, &edit))
    }

    fn alter(
        &self,
        update: &Update<'_>,
        resource: &Resource,
        validate_only: bool,
        edit: impl Fn(&mut Values) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut values = self.own_settings(resource)?;
        let before = values.clone();
        edit(&mut values)?;
        let is_set_now =
            |name: &&str| values.get(*name).is_some_and(|v| before.get(*name) != Some(v));
        if let Some(name) = THROTTLES.into_iter().find(is_set_now) {
            refuse!(
                INVALID_CONFIG,
                "{name} cannot be set, because replication has no throttle; leave out --throttle, \
                 and move fewer partitions at a time"
            );
        }
        if values.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_BYTES {
            refuse!(INVALID_CONFIG, "the settings take more than {MAX_BYTES} bytes");
        }

        let mut changes = Vec::from_iter(resource.change(&values));
        let mut overrides = self.overrides()?;
        let mut affected = Vec::new();
        match resource {
            // Kafka's tool clears the throttles of every topic that it has moved.
            Resource::Topic(name) if topics::is_own(name) && values == before => return Ok(()),
            Resource::Topic(name) if topics::is_own(name) => {
                refuse!(INVALID_REQUEST, "topic {name} is internal, and keeps its settings");
            }
            Resource::Topic(name) => {
                let topic = self.existing_topic(name)?;
                let definition =
                    Definition { settings: values.clone(), ..topic.definition.clone() };
                changes.push(Definition::change(name, Some(&definition)));
                affected.push((topic, definition));
            }
            Resource::Node(_) | Resource::Cluster => {
                check_can_change(&before, &values)?;
                let is_node = matches!(resource, Resource::Node(_));
                *(if is_node { &mut overrides.node } else { &mut overrides.cluster }) =
                    values.clone();
                affected.extend(self.topics().into_iter().map(|topic| {
                    let definition = topic.definition.clone();
                    (topic, definition)
                }));
            }
            Resource::Group(_) => self.check_group_settings(&values)?,
        }
        let defaults = overrides.topic_defaults(&self.config.settings);
        let defaults = defaults.map_err(|error| Refusal::new(ErrorCode::INVALID_REQUEST, error))?;
        let configs = affected.iter().map(|(_, definition)| definition.config(&defaults));
        let configs = configs.collect::<Result<Vec<_>, _>>()?;
        if validate_only {
            return Ok(());
        }

        self.with_room(|| update.write(&changes))?;
        warn_of_no_effect(resource, &values);
        if self.cluster.is_some() {
            return Ok(());
        }
        affected.into_iter().zip(configs).try_for_each(|((topic, definition), config)| {
            self.topics.reconfigure(&topic, definition, config)
        })
    }

    /// The items of a list setting as they stand, for adding to and taking from.
    pub(crate) fn list_setting(
        &self,
        resource: &Resource,
        own: &Values,
        name: &str,
    ) -> Result<Vec<String>, Refusal> {
        let setting = match resource {
            Resource::Topic(_) => Setting::named(name),
            Resource::Node(_) | Resource::Cluster => default_of(name),
            Resource::Group(_) => None,
        };
        let Some(setting) = setting.filter(|setting| setting.kind == SettingKind::List) else {
            refuse!(INVALID_CONFIG, "{name} is not a list, so it can only be set or deleted");
        };
        let default = setting.value_in(&*self.topic_defaults()?);
        let items = own.get(name).unwrap_or(&default).split(',').map(str::trim);
        Ok(items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    fn check_group_settings(&self, values: &Values) -> Result<(), Refusal> {
        if let Some(unknown) = values.keys().find(|name| !GROUP_SETTINGS.contains(&name.as_str())) {
            refuse!(
                INVALID_CONFIG,
                "a group has no setting {unknown}, only {}",
                GROUP_SETTINGS.join(" and ")
            );
        }
        let number = |name: String| self.config.settings.value(&name)?.parse::<i32>().ok();
        let in_force = |name: &str| {
            let Some(text) = values.get(name) else { return Ok(number(format!("group.{name}"))) };
            let [least, most] = ["min", "max"]
                .map(|end| number(name.replace("consumer.", &format!("group.consumer.{end}."))));
            let (least, most) = (least.unwrap_or(1), most.unwrap_or(i32::MAX));
            match text.trim().parse() {
                Ok(value) if (least..=most).contains(&value) => Ok(Some(value)),
                _ => {
                    refuse!(INVALID_CONFIG, "{name} cannot be {text:?}: expected {least} to {most}")
                }
            }
        };
        let [heartbeat, session] = GROUP_SETTINGS;
        if in_force(heartbeat)? >= in_force(session)? {
            refuse!(INVALID_CONFIG, "{session} must be longer than {heartbeat}");
        }
        Ok(())
    }
}

/// The topic setting that this broker setting is the default of. Only such settings can change.
pub(super) fn default_of(broker_name: &str) -> Option<&'static Setting> {
    LogConfig::settings().iter().find(|setting| setting.broker_name == broker_name)
}

/// A listener's setting is not kept like other unknown ones: whoever sent it would believe that a
/// key or a password had been replaced.
fn check_can_change(before: &Values, values: &Values) -> Result<(), Refusal> {
    let is_fixed = |name: &&String| {
        let is_ours = default_of(name).is_none() && Settings::names().any(|n| n == *name);
        is_ours || ListenerSecurity::is_setting(name)
    };
    let mut changed = values.keys().filter(|&name| before.get(name) != values.get(name));
    match changed.find(is_fixed) {
        Some(name) => refuse!(INVALID_REQUEST, "{name} can only be given when the broker starts"),
        None => Ok(()),
    }
}

/// Kafka keeps broker settings that it does not know, for its plugins, and tools count on that.
fn warn_of_no_effect(resource: &Resource, values: &Values) {
    match resource {
        Resource::Topic(name) => topics::warn_of_old_settings(name, values),
        Resource::Node(_) | Resource::Cluster => {
            for name in values.keys().filter(|name| default_of(name).is_none()) {
                tracing::warn!("the broker setting {name:?} is kept, but has no effect here");
            }
        }
        Resource::Group(_) => {}
    }
}
