//! Listing settings, each with its value and where that comes from.

use kafka_proto::messages::common::config_source;
use kafka_proto::messages::describe_configs::{ResponseConfig, Synonym};
use log_store::{LogConfig, Setting, SettingKind};

use super::alter::default_of;
use super::{BrokerOverrides, GROUP_SETTINGS, Resource, Values};
use crate::topics::Definition;
use crate::{Broker, Refusal, Settings};

impl Broker {
    /// Every setting of the resource. Its `synonyms` are the places that give it a value, the
    /// strongest first.
    pub(crate) fn describe_settings(
        &self,
        resource: &Resource,
    ) -> Result<Vec<ResponseConfig>, Refusal> {
        let layers = Layers { overrides: self.overrides()?, started_with: &self.config.settings };
        let own = self.own_settings(resource)?;
        Ok(match resource {
            Resource::Topic(name) => self.describe_topic(&self.existing_topic(name)?.definition)?,
            Resource::Node(_) => {
                let data_dir = self.config.data_dir.display().to_string();
                layers.node(&*self.topic_defaults()?, self.identity.node_id, data_dir)
            }
            Resource::Cluster => {
                let source = config_source::DYNAMIC_DEFAULT_BROKER;
                own.iter().map(|(name, value)| changed(name, value, source)).collect()
            }
            Resource::Group(_) => {
                GROUP_SETTINGS.iter().map(|name| layers.group(name, &own)).collect()
            }
        })
    }

    /// The settings of a topic, which need not exist yet.
    pub(crate) fn describe_topic(
        &self,
        topic: &Definition,
    ) -> Result<Vec<ResponseConfig>, Refusal> {
        let layers = Layers { overrides: self.overrides()?, started_with: &self.config.settings };
        let config = topic.config(&self.topic_defaults()?)?;
        let describe = |setting: &Setting| {
            let own = topic.settings.get(setting.name);
            let own = own.map(|value| place(setting.name, value, config_source::TOPIC));
            let places = own.into_iter().chain(layers.default_places(setting));
            entry(setting.name, setting.value_in(&config), setting.kind, places)
                .documentation(setting.doc)
        };
        Ok(LogConfig::settings().iter().map(describe).collect())
    }
}

struct Layers<'a> {
    overrides: BrokerOverrides,
    started_with: &'a Settings,
}

impl Layers<'_> {
    /// Where a broker setting has been given.
    fn places(&self, name: &str) -> Vec<Synonym> {
        let given = [
            (self.overrides.node.get(name).map(String::as_str), config_source::DYNAMIC_BROKER),
            (
                self.overrides.cluster.get(name).map(String::as_str),
                config_source::DYNAMIC_DEFAULT_BROKER,
            ),
            (self.started_with.given(name), config_source::STATIC_BROKER),
        ];
        given.into_iter().filter_map(|(value, source)| Some(place(name, value?, source))).collect()
    }

    /// Where a topic setting's default has been given, and then Kafka's own.
    fn default_places(&self, setting: &Setting) -> impl Iterator<Item = Synonym> {
        let kafkas = setting.value_in(&LogConfig::kafka());
        let given = setting.broker_names().flat_map(|name| self.places(name));
        given.chain([place(setting.broker_name, &kafkas, config_source::DEFAULT)])
    }

    fn node(&self, defaults: &LogConfig, node_id: i32, data_dir: String) -> Vec<ResponseConfig> {
        let mut entries = Vec::new();
        for setting in LogConfig::settings() {
            let (name, places) = (setting.broker_name, self.default_places(setting));
            entries.push(
                entry(name, setting.value_in(defaults), setting.kind, places)
                    .documentation(setting.doc),
            );
            // The other names have other units, so they are listed only as they were given.
            entries.extend(setting.broker_names().skip(1).filter_map(|name| {
                let value = self.started_with.given(name)?.trim().to_owned();
                Some(entry(name, value, SettingKind::Long, self.places(name)).read_only(true))
            }));
        }
        let kafkas = Settings::default();
        for (name, kind, value) in self.started_with.fixed().filter(|(name, ..)| *name != "node.id")
        {
            let default =
                kafkas.value(name).map(|value| place(name, &value, config_source::DEFAULT));
            entries.push(
                entry(name, value, kind, self.places(name).into_iter().chain(default))
                    .read_only(true),
            );
        }
        for (name, kind, value) in [
            ("broker.id", SettingKind::Int, node_id.to_string()),
            ("node.id", SettingKind::Int, node_id.to_string()),
            ("log.dirs", SettingKind::List, data_dir),
        ] {
            let given = place(name, &value, config_source::STATIC_BROKER);
            entries.push(entry(name, value, kind, [given]).read_only(true));
        }
        let BrokerOverrides { node, cluster } = &self.overrides;
        let kept = node.iter().map(|kept| (kept, config_source::DYNAMIC_BROKER));
        let kept =
            kept.chain(cluster.iter().map(|kept| (kept, config_source::DYNAMIC_DEFAULT_BROKER)));
        entries.extend(kept.map(|((name, value), source)| changed(name, value, source)));
        // The sort is stable, so of two entries for one name the earlier stays.
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|later, earlier| later.name == earlier.name);
        entries
    }

    fn group(&self, name: &str, own: &Values) -> ResponseConfig {
        let broker_name = format!("group.{name}");
        let default = self.started_with.value(&broker_name).unwrap_or_default();
        let own_place = own.get(name).map(|value| place(name, value, config_source::GROUP));
        let places = own_place.into_iter().chain(self.places(&broker_name));
        let kafkas = Settings::default().value(&broker_name).unwrap_or_default();
        let places = places.chain([place(&broker_name, &kafkas, config_source::DEFAULT)]);
        entry(
            name,
            own.get(name).map_or(default, |value| value.trim().into()),
            SettingKind::Int,
            places,
        )
    }
}

/// A broker setting as it was changed. One that we do not know may be a password, and is not shown.
fn changed(name: &str, value: &str, source: i8) -> ResponseConfig {
    match default_of(name) {
        Some(setting) => entry(name, value.into(), setting.kind, [place(name, value, source)]),
        None => ResponseConfig::default()
            .name(name)
            .config_source(source)
            .read_only(true)
            .is_sensitive(true)
            .synonyms([Synonym::default().name(name).source(source)]),
    }
}

fn entry(
    name: &str,
    value: String,
    kind: SettingKind,
    places: impl IntoIterator<Item = Synonym>,
) -> ResponseConfig {
    let entry = ResponseConfig::default().name(name).value(value).synonyms(places);
    let source = entry.synonyms.first().map_or(config_source::DEFAULT, |place| place.source);
    entry.config_source(source).config_type(match kind {
        SettingKind::Boolean => 1,
        SettingKind::String => 2,
        SettingKind::Int => 3,
        SettingKind::Long => 5,
        SettingKind::Double => 6,
        SettingKind::List => 7,
    })
}

fn place(name: &str, value: &str, source: i8) -> Synonym {
    Synonym::default().name(name).value(value).source(source)
}
