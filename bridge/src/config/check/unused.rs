//! The keys that nothing has read. None is passed over in silence: one that would have changed
//! the records or their safety is an error, and the others are warnings.

use crate::config::keys::{self, ROUTER_KEYS, SOURCE_KEYS};
use crate::config::reader::{Reader, nearest, split_list};

/// How Kafka Connect's own keys start.
const CONNECT_KEYS: &[&str] = &[
    "config.action.reload",
    "connector.plugin.version",
    "errors.deadletterqueue.context.",
    "errors.deadletterqueue.topic.replication.factor",
    "errors.log.",
    "errors.retry.",
    "exactly.once.support",
    "header.converter.",
    "key.converter.",
    "offsets.storage.topic",
    "predicates",
    "tasks.max.enforce",
    "topic.creation.enable",
    "transaction.boundary",
    "value.converter.",
];

pub(super) fn report(reader: &mut Reader) {
    for name in reader.unread() {
        let value = reader.take(name);
        match value.and_then(|value| refusal(name, &value)) {
            Some(message) => reader.fail(name, message),
            None => reader.warn(name, warning(reader, name)),
        }
    }
}

fn refusal(name: &str, value: &str) -> Option<&'static str> {
    let is_utf8 = || value.replace('-', "").eq_ignore_ascii_case("utf8");
    match name {
        "ssl.ca.location" | "ssl.certificate.location" | "ssl.key.location" => Some(
            "TLS to AMPS is not supported yet; remove the key and use a tcp:// transport or a TLS tunnel",
        ),
        "topic.creation.groups" => Some(
            "groups are not supported; use topic.creation.default.*, or create those topics first",
        ),
        _ if name.contains(".converter.") && name.ends_with(".encoding") && !is_utf8() => {
            Some("text is always stored as UTF-8; remove the key")
        }
        _ => None,
    }
}

fn warning(reader: &Reader, name: &str) -> String {
    if name
        .split_once(".override.")
        .is_some_and(|(client, _)| ["producer", "consumer", "admin"].contains(&client))
    {
        return format!(
            "has no effect, since no Kafka client is involved; only {} applies",
            keys::COMPRESSION.name
        );
    }
    if CONNECT_KEYS.iter().any(|start| name.starts_with(start)) {
        return "is a setting of Kafka Connect that has no effect here".to_owned();
    }
    if let Some((alias, key)) =
        name.strip_prefix("transforms.").and_then(|rest| rest.split_once('.'))
    {
        let listed = reader.values.get(keys::TRANSFORMS.name).map_or("", String::as_str);
        if !split_list(listed).any(|listed| listed == alias) {
            return format!("has no effect until {alias} is listed in transforms");
        }
        let nearest =
            nearest(key, ROUTER_KEYS.iter().chain([&keys::TRANSFORM_TYPE]).map(|key| key.name));
        return format!(
            "is not a known key and has no effect; the nearest is transforms.{alias}.{nearest}"
        );
    }
    format!(
        "is not a known key and has no effect; the nearest is {}",
        nearest(name, SOURCE_KEYS.iter().map(|key| key.name))
    )
}
