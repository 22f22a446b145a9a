//! Settings that are changed while the broker runs, and kept in the metadata.
//!
//! A topic's value for a setting is the first that is given among: the topic's own, this node's,
//! the cluster's default, what the broker was started with, and Kafka's default.

mod alter;
mod describe;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use kafka_proto::messages::common::resource_type;
use log_store::{ConfigError, LogConfig};
use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::metadata::{self, MetadataStore};
use crate::{Broker, Refusal, Settings, topics};

/// Settings by name.
pub(crate) type Values = BTreeMap<String, String>;

/// The settings that a group may have. The broker's default for each is its name after `group.`.
const GROUP_SETTINGS: [&str; 2] = ["consumer.heartbeat.interval.ms", "consumer.session.timeout.ms"];

/// Something that has settings of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Resource {
    Topic(String),
    Node(i32),
    Cluster,
    Group(String),
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    settings: T,
}

impl Resource {
    /// The resource that a request names.
    pub(crate) fn named(broker: &Broker, kind: i8, name: &str) -> Result<Self, Refusal> {
        let own_id = broker.identity.node_id;
        match kind {
            resource_type::TOPIC => topics::check_name(name).map(|()| Self::Topic(name.into())),
            resource_type::BROKER if name.is_empty() => Ok(Self::Cluster),
            resource_type::BROKER if name.parse() == Ok(own_id) => Ok(Self::Node(own_id)),
            resource_type::BROKER => {
                refuse!(INVALID_REQUEST, "this is broker {own_id}, not {name}")
            }
            resource_type::GROUP if name.is_empty() => {
                refuse!(INVALID_REQUEST, "a group needs a name")
            }
            resource_type::GROUP => Ok(Self::Group(name.into())),
            _ => refuse!(INVALID_REQUEST, "only topics, brokers and groups have settings here"),
        }
    }

    /// Whether a change under this key of the metadata can change the settings of topics.
    pub(crate) fn holds_topic_defaults(key: &str) -> bool {
        key.starts_with("broker/settings/node/") || Self::Cluster.key().as_deref() == Some(key)
    }

    /// A topic's settings are part of its definition, and have no key of their own.
    fn key(&self) -> Option<String> {
        match self {
            Self::Topic(_) => None,
            Self::Node(id) => Some(format!("broker/settings/node/{id}")),
            Self::Cluster => Some("broker/settings/cluster".to_owned()),
            Self::Group(name) => Some(format!("broker/settings/group/{name}")),
        }
    }

    fn load(&self, store: &MetadataStore) -> Result<Values, String> {
        let Some((bytes, key)) = self.key().and_then(|key| Some((store.get(&key)?, key))) else {
            return Ok(Values::new());
        };
        metadata::decode::<Stored<Values>>(&key, &bytes).map(|stored| stored.settings)
    }

    fn change(&self, settings: &Values) -> Option<(String, Option<Bytes>)> {
        Some((self.key()?, (!settings.is_empty()).then(|| metadata::encode(&Stored { settings }))))
    }
}

/// The broker settings that were changed after the start.
#[derive(Debug, Clone, Default)]
pub(crate) struct BrokerOverrides {
    pub(crate) node: Values,
    pub(crate) cluster: Values,
}

impl BrokerOverrides {
    pub(crate) fn load(store: &MetadataStore, node_id: i32) -> Result<Self, String> {
        Ok(Self {
            node: Resource::Node(node_id).load(store)?,
            cluster: Resource::Cluster.load(store)?,
        })
    }

    pub(crate) fn changes(&self, node_id: i32) -> impl Iterator<Item = (String, Option<Bytes>)> {
        Resource::Node(node_id)
            .change(&self.node)
            .into_iter()
            .chain(Resource::Cluster.change(&self.cluster))
    }

    /// The value in force, unless that is Kafka's default.
    pub(crate) fn given<'a>(&'a self, started_with: &'a Settings, name: &str) -> Option<&'a str> {
        let changed = self.node.get(name).or_else(|| self.cluster.get(name));
        changed.map(String::as_str).or_else(|| started_with.given(name))
    }

    /// What a topic has where it has no setting of its own.
    pub(crate) fn topic_defaults(
        &self,
        started_with: &Settings,
    ) -> Result<Arc<LogConfig>, ConfigError> {
        let lookup = |name: &str| self.given(started_with, name).map(str::to_owned);
        LogConfig::from_broker_settings(lookup).map(Arc::new)
    }
}

impl Broker {
    pub(crate) fn overrides(&self) -> Result<BrokerOverrides, Refusal> {
        BrokerOverrides::load(&self.metadata, self.identity.node_id).map_err(unreadable)
    }

    pub(crate) fn topic_defaults(&self) -> Result<Arc<LogConfig>, Refusal> {
        Ok(self.overrides()?.topic_defaults(&self.config.settings)?)
    }

    /// A group's own value for one of its settings. It does no I/O.
    pub(crate) fn group_setting(&self, group: &str, name: &str) -> Option<i32> {
        Resource::Group(group.into()).load(&self.metadata).ok()?.get(name)?.trim().parse().ok()
    }

    fn own_settings(&self, resource: &Resource) -> Result<Values, Refusal> {
        match resource {
            Resource::Topic(name) => Ok(self.existing_topic(name)?.definition.settings.clone()),
            other => other.load(&self.metadata).map_err(unreadable),
        }
    }
}

fn unreadable(reason: String) -> Refusal {
    Refusal::new(kafka_proto::ErrorCode::UNKNOWN_SERVER_ERROR, reason)
}
