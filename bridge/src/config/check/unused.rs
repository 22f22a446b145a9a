//! The keys that nothing has read. None is passed over in silence: one that would have changed
//! the records or their safety is an error, and the others are warnings.

use crate::config::Direction;
use crate::config::keys::{self, ROUTER_KEYS};
use crate::config::reader::{Reader, split_list};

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

pub(super) fn report(reader: &mut Reader, direction: Direction) {
    for name in reader.unread() {
        let value = reader.take(name);
        match value.and_then(|value| refusal(name, &value)) {
            Some(message) => reader.fail(name, message),
            None => reader.warn(name, warning(reader, name, direction)),
        }
    }
}

fn refusal(name: &str, value: &str) -> Option<&'static str> {
    let is_utf8 = || value.replace('-', "").eq_ignore_ascii_case("utf8");
    match name {
        "topic.creation.groups" => Some(
            "groups are not supported; use topic.creation.default.*, or create those topics first",
        ),
        _ if name.contains(".converter.") && name.ends_with(".encoding") && !is_utf8() => {
            Some("text is always stored as UTF-8; remove the key")
        }
        _ => None,
    }
}

fn warning(reader: &Reader, name: &str, direction: Direction) -> String {
    if name
        .split_once(".override.")
        .is_some_and(|(client, _)| ["producer", "consumer", "admin"].contains(&client))
    {
        let (group, reset) = (keys::sink::GROUP.name, keys::sink::OFFSET_RESET.name);
        return match direction {
            Direction::Source => format!("has no effect; only {} applies", keys::COMPRESSION.name),
            Direction::Sink => format!("has no effect; only {group} and {reset} apply"),
        };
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
        let known = ROUTER_KEYS.iter().chain([&keys::TRANSFORM_TYPE]);
        return unknown(key, known.map(|key| key.name), &format!("transforms.{alias}."));
    }
    unknown(name, direction.keys().iter().map(|key| key.name), "")
}

fn unknown<'k>(name: &str, known: impl Iterator<Item = &'k str>, prefix: &str) -> String {
    /// Below this share of letters in common, a suggestion would only mislead.
    const LEAST_LIKENESS: f64 = 0.35;
    let typed: String = name.to_lowercase().chars().take(64).collect();
    let scored =
        known.map(|key| (strsim::normalized_damerau_levenshtein(&typed, &key.to_lowercase()), key));
    let advice = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((LEAST_LIKENESS.., key)) => format!("the nearest is {prefix}{key}"),
        _ => "remove it".to_owned(),
    };
    format!("is not a known key and has no effect; {advice}")
}
