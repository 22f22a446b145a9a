//! Broker settings, under Kafka's names.
//!
//! This table has those that the broker reads itself. The log has two more: the `log.*` defaults
//! of topic settings, and the pace of its maintenance.

mod text;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use log_store::{ConfigError, LogConfig, Setting, SettingKind, StoreOptions};

/// A setting is unknown, or cannot have this value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// No broker setting has this name.
    #[error("there is no broker setting called {name}{}", hint(name))]
    Unknown {
        /// The name that was given.
        name: String,
    },
    /// The value is not one that the setting takes.
    #[error(transparent)]
    Invalid(#[from] ConfigError),
}

fn hint(unknown: &str) -> String {
    let as_default = Setting::named(unknown).map(|topic_setting| topic_setting.broker_name);
    let nearest = Settings::names().min_by_key(|name| strsim::levenshtein(name, unknown));
    let nearest = nearest.filter(|name| strsim::levenshtein(name, unknown) <= name.len() / 3);
    as_default.or(nearest).map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

macro_rules! settings {
    ($($name:literal, $field:ident: $type:ty = $default:expr, $range:expr;)*) => {
        /// Kafka's broker settings, checked. Those that are not given have Kafka's defaults.
        #[derive(Debug, Clone)]
        pub struct Settings {
            given: BTreeMap<String, String>,
            pub(crate) store: StoreOptions,
            pub(crate) authorizer: bool,
            pub(crate) super_users: Vec<String>,
            /// Addresses that have a `max.connections.per.ip` of their own.
            pub(crate) connections_by_ip: HashMap<IpAddr, usize>,
            $(pub(crate) $field: $type,)*
        }

        const OWN_NAMES: &[&str] = &[$($name),*];

        impl Settings {
            fn read(given: BTreeMap<String, String>) -> Result<Self, ConfigError> {
                let lookup = |name: &str| given.get(name).cloned();
                LogConfig::from_broker_settings(lookup)?;
                let mut store = StoreOptions::default();
                store.apply_broker_settings(lookup)?;
                Ok(Self {
                    store,
                    authorizer: text::authorizer(&given)?,
                    super_users: text::super_users(&given)?,
                    connections_by_ip: text::connections_by_ip(&given)?,
                    $($field: parse(&given, $name, $range)?.unwrap_or($default),)*
                    given,
                })
            }

            /// The name, type and value of each setting that cannot change after the start.
            pub(crate) fn fixed(&self) -> impl Iterator<Item = (&'static str, SettingKind, String)> {
                let own = [$(($name, kind_of(stringify!($type)), self.$field.to_string())),*];
                let texts = text::NAMES.map(|name| (name, SettingKind::String, self.given(name).unwrap_or_default().into()));
                own.into_iter().chain(texts).chain(self.store.broker_settings().into_iter().map(|(name, value)| {
                    (name, kind_of(if value.parse::<bool>().is_ok() { "bool" } else { "i64" }), value)
                }))
            }
        }
    };
}

settings! {
    "allow.everyone.if.no.acl.found", allow_if_no_acl: bool = false, false..=true;
    "auto.create.topics.enable", auto_create_topics: bool = true, false..=true;
    "auto.leader.rebalance.enable", auto_leader_rebalance: bool = true, false..=true;
    // Kafka waits 9 seconds.
    "broker.session.timeout.ms", session_timeout_ms: u64 = 3000, 1000..=i32::MAX as u64;
    "connection.failed.authentication.delay.ms", failed_login_delay_ms: u64 = 100, 0..=i32::MAX as u64;
    "connections.max.idle.ms", connections_max_idle_ms: i64 = 600_000, -1..=i64::MAX;
    "default.replication.factor", default_replication_factor: i16 = 1, 1..=i16::MAX;
    "delete.topic.enable", delete_topics: bool = true, false..=true;
    "fetch.max.bytes", fetch_max_bytes: usize = 55 << 20, 1024..=i32::MAX as usize;
    "group.consumer.heartbeat.interval.ms", consumer_heartbeat_ms: i32 = 5000, 1..=i32::MAX;
    "group.consumer.max.heartbeat.interval.ms", consumer_max_heartbeat_ms: i32 = 15_000, 1..=i32::MAX;
    "group.consumer.max.session.timeout.ms", consumer_max_session_ms: i32 = 60_000, 1..=i32::MAX;
    "group.consumer.max.size", consumer_group_max_size: usize = i32::MAX as usize, 1..=i32::MAX as usize;
    "group.consumer.min.heartbeat.interval.ms", consumer_min_heartbeat_ms: i32 = 5000, 1..=i32::MAX;
    "group.consumer.min.session.timeout.ms", consumer_min_session_ms: i32 = 45_000, 1..=i32::MAX;
    "group.consumer.session.timeout.ms", consumer_session_ms: i32 = 45_000, 1..=i32::MAX;
    // Kafka waits 3 seconds. A lone first member should not have to.
    "group.initial.rebalance.delay.ms", initial_rebalance_delay_ms: i32 = 0, 0..=i32::MAX;
    "group.max.session.timeout.ms", max_session_timeout_ms: i32 = 1_800_000, 1..=i32::MAX;
    "group.max.size", group_max_size: usize = i32::MAX as usize, 1..=i32::MAX as usize;
    "group.min.session.timeout.ms", min_session_timeout_ms: i32 = 6000, 0..=i32::MAX;
    "leader.imbalance.check.interval.seconds", leader_imbalance_interval_s: u64 = 300, 1..=i32::MAX as u64;
    // Kafka has no limit on these, unless it is given one.
    "max.connections", max_connections: usize = 50_000, 0..=i32::MAX as usize;
    "max.connections.per.ip", max_connections_per_ip: usize = i32::MAX as usize, 0..=i32::MAX as usize;
    "max.partitions", max_partitions: usize = 100_000, 1..=i32::MAX as usize;
    // -1 takes the id that the data directory already has, or 1 in a new one.
    "node.id", node_id: i32 = -1, -1..=i32::MAX;
    "num.partitions", num_partitions: i32 = 1, 1..=crate::topics::MAX_NEW_PARTITIONS;
    "offset.metadata.max.bytes", offset_metadata_max_bytes: usize = 4096, 0..=i32::MAX as usize;
    "offsets.commit.timeout.ms", commit_timeout_ms: u64 = 5000, 1..=i32::MAX as u64;
    "offsets.retention.check.interval.ms", offsets_retention_check_interval_ms: u64 = 600_000, 1..=i64::MAX as u64;
    "offsets.retention.minutes", offsets_retention_minutes: i32 = 10_080, 1..=i32::MAX;
    // Kafka has 50, to spread groups over brokers. One is quick to make, and all share its syncs.
    "offsets.topic.num.partitions", offsets_partitions: i32 = 1, 1..=crate::topics::MAX_NEW_PARTITIONS;
    "offsets.topic.replication.factor", offsets_replication_factor: i16 = 3, 1..=i16::MAX;
    "offsets.topic.segment.bytes", offsets_segment_bytes: i32 = 100 << 20, 1 << 20..=i32::MAX;
    // Kafka's default is -1, which is no limit.
    "queued.max.request.bytes", request_memory_bytes: i64 = 192 << 20, -1..=i64::MAX;
    "replica.fetch.max.bytes", replica_fetch_bytes: i32 = 1 << 20, 1..=i32::MAX;
    "replica.fetch.response.max.bytes", replica_response_bytes: usize = 10 << 20, 1..=i32::MAX as usize;
    "replica.fetch.wait.max.ms", replica_fetch_wait_ms: i32 = 500, 1..=i32::MAX;
    // Kafka waits 30 seconds, which is as long as its producers do.
    "replica.lag.time.max.ms", replica_lag_ms: u64 = 10_000, 1..=i32::MAX as u64;
    "sasl.server.max.receive.size", max_login_bytes: usize = 512 << 10, 1..=i32::MAX as usize;
    // In Kafka it is the time that a broker gives its own connections. Here clients get no more.
    "socket.connection.setup.timeout.ms", setup_timeout_ms: u64 = 10_000, 1..=i32::MAX as u64;
    "socket.request.max.bytes", max_request_bytes: usize = 100 << 20, 1..=i32::MAX as usize;
    "transaction.max.timeout.ms", transaction_max_timeout_ms: i32 = 900_000, 1..=i32::MAX;
    "transaction.state.log.num.partitions", transaction_log_partitions: i32 = 50, 1..=crate::topics::MAX_NEW_PARTITIONS;
    "transaction.state.log.replication.factor", transaction_log_replication_factor: i16 = 3, 1..=i16::MAX;
    "transaction.state.log.segment.bytes", transaction_log_segment_bytes: i32 = 100 << 20, 1 << 20..=i32::MAX;
    "transactional.id.expiration.ms", transactional_id_expiration_ms: i32 = 604_800_000, 1..=i32::MAX;
}

impl Settings {
    /// Checks settings given by name. Of two values for one name, the later counts.
    pub fn new(
        given: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, SettingError> {
        let given: BTreeMap<String, String> =
            given.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        match given.keys().find(|given| !Self::names().any(|name| name == *given)) {
            Some(unknown) => Err(SettingError::Unknown { name: unknown.clone() }),
            None => {
                let settings = Self::read(given)?;
                crate::groups::check_settings(&settings)?;
                Ok(settings)
            }
        }
    }

    /// The name of every setting that has an effect.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let topic_defaults = LogConfig::settings().iter().flat_map(Setting::broker_names);
        let maintenance =
            StoreOptions::default().broker_settings().into_iter().map(|(name, _)| name);
        OWN_NAMES.iter().copied().chain(text::NAMES).chain(topic_defaults).chain(maintenance)
    }

    /// Whether ACLs are enforced.
    pub fn has_authorizer(&self) -> bool {
        self.authorizer
    }

    /// How long the others wait for this node before they take over its partitions.
    pub(crate) fn lease_time(&self) -> Duration {
        Duration::from_millis(self.session_timeout_ms)
    }

    /// How long a coordinator in a cluster waits for the replicas of a record or a marker.
    pub(crate) fn commit_time(&self) -> Duration {
        Duration::from_millis(self.commit_timeout_ms)
    }

    /// Takes the defaults that differ in a cluster.
    pub(crate) fn suit_cluster(&mut self) {
        if self.given("offsets.topic.num.partitions").is_none() {
            // Groups spread evenly over two, three, four or six nodes.
            self.offsets_partitions = 12;
        }
    }

    pub(crate) fn rack(&self) -> Option<&str> {
        self.given(text::RACK).map(str::trim).filter(|rack| !rack.is_empty())
    }

    /// How many replicas a topic is to have once there are enough nodes, if it is an internal one.
    pub(crate) fn internal_replication_factor(&self, topic: &str) -> Option<usize> {
        let factor = match topic {
            "__transaction_state" => self.transaction_log_replication_factor,
            _ => self.offsets_replication_factor,
        };
        crate::topics::is_internal(topic).then_some(factor as usize)
    }

    /// The value of a setting that cannot change after the start.
    pub(crate) fn value(&self, name: &str) -> Option<String> {
        self.fixed().find(|(other, ..)| *other == name).map(|(.., value)| value)
    }

    /// The value that was given for a setting, as opposed to its default.
    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(BTreeMap::new()).expect("the defaults are valid")
    }
}

fn kind_of(rust_type: &str) -> SettingKind {
    match rust_type {
        "bool" => SettingKind::Boolean,
        "i64" | "u64" => SettingKind::Long,
        _ => SettingKind::Int,
    }
}

fn parse<T: FromStr + PartialOrd + Display>(
    given: &BTreeMap<String, String>,
    name: &str,
    range: RangeInclusive<T>,
) -> Result<Option<T>, ConfigError> {
    let Some(text) = given.get(name) else { return Ok(None) };
    match text.trim().to_ascii_lowercase().parse() {
        Ok(value) if range.contains(&value) => Ok(Some(value)),
        _ => {
            let expected = match (range.start().to_string(), range.end()) {
                (least, _) if least == "false" => "true or false".to_owned(),
                (least, most) => format!("a whole number from {least} to {most}"),
            };
            Err(ConfigError::Invalid { name: name.into(), value: text.clone(), expected })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, value: &str) -> String {
        Settings::new([(name, value)]).unwrap_err().to_string()
    }

    #[test]
    fn values_are_read_as_kafka_reads_them() {
        let given = [
            ("num.partitions", " 6 "),
            ("auto.create.topics.enable", "FALSE"),
            ("log.retention.hours", "2"),
        ];
        let settings = Settings::new(given).unwrap();
        assert_eq!((settings.num_partitions, settings.auto_create_topics), (6, false));
        let defaults = crate::dynamic::BrokerOverrides::default().topic_defaults(&settings);
        assert_eq!(defaults.unwrap().retention_ms, 7_200_000);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest_known_one() {
        assert!(refusal("num.partition", "6").ends_with("did you mean num.partitions?"));
        assert!(refusal("max.message.bytes", "6").ends_with("did you mean message.max.bytes?"));
        assert_eq!(refusal("colour", "red"), "there is no broker setting called colour");
    }

    #[test]
    fn a_bad_value_is_refused_by_name_in_each_of_the_three_tables() {
        for name in ["num.partitions", "log.segment.bytes", "log.retention.check.interval.ms"] {
            assert!(refusal(name, "many").starts_with(&format!("{name} cannot be \"many\"")));
        }
    }
}
