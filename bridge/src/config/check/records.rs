//! The keys that say what each message becomes and where it goes.

use amps_proto::{Command, CommandMask, Uri};
use kafka_proto::record::Compression;

use super::CheckTopicSetting;
use crate::config::reader::{Named, Reader, one_of, split_list};
use crate::config::router::RouterError;
use crate::config::{
    EventHeader, OnError, RecordKey, RecordTimestamp, RegexRouter, SourceConfig, TopicCreation,
    keys,
};

const MAX_TRANSFORMS: usize = 100;

pub(super) fn key(reader: &mut Reader, uris: &[Uri]) -> RecordKey {
    let name = keys::KEY_FIELD.name;
    let fixed = reader.text(keys::KEY);
    let Some(field) = reader.text(keys::KEY_FIELD) else {
        return fixed.map_or(RecordKey::None, RecordKey::Fixed);
    };
    if fixed.is_some() {
        reader.fail(
            name,
            "cannot go with key, which gives every record the same key; remove one of them",
        );
    }
    let message_type =
        uris.iter().find_map(|uri| uri.message_type.as_deref()).map(str::to_ascii_lowercase);
    let steps: Vec<String> =
        field.strip_prefix('/').unwrap_or(&field).split('/').map(str::to_owned).collect();
    let complaint = match (message_type.as_deref(), steps.as_slice()) {
        _ if field.eq_ignore_ascii_case("sowKey") => return RecordKey::SowKey,
        _ if steps.iter().any(String::is_empty) || field.starts_with('$') => {
            "is not a field; write sowKey, a path such as /order/id, or a tag such as 55"
        }
        (Some("fix" | "nvfix"), [tag]) => return RecordKey::Tag(tag.clone()),
        (Some("fix" | "nvfix"), _) => {
            "is a path, but FIX and NVFIX bodies are flat; write one tag, such as 55"
        }
        (None, [tag]) if !field.starts_with('/') => return RecordKey::Tag(tag.clone()),
        (Some("json") | None, _) => return RecordKey::JsonPath(steps),
        (Some(_), _) => {
            "cannot be read from the uri's message type, only from json, fix and nvfix; write sowKey"
        }
    };
    reader.reject(name, &field, complaint);
    RecordKey::None
}

pub(super) fn oof_as_tombstone(reader: &mut Reader, command_mask: u32) -> bool {
    let name = keys::OOF_AS_TOMBSTONE.name;
    if !reader.flag(keys::OOF_AS_TOMBSTONE) {
        return false;
    }
    if !reader.is_given(keys::KEY_FIELD) {
        reader.fail(
            name,
            "needs keyField, to tell which key a tombstone is for; set keyField to sowKey",
        );
    }
    if !CommandMask::from_bits(command_mask).contains(Command::Oof) {
        let message =
            "drops the oof messages that oofAsTombstone needs; add 32768 to it, or remove it";
        reader.fail(keys::CMD_TYPE_FILTER.name, message);
    }
    if reader.is_given(keys::BOOKMARK) {
        reader.warn(
            name,
            "AMPS sends no oof on a bookmark subscription; use sow_and_subscribe without bookmark",
        );
    }
    true
}

pub(super) fn event_headers(reader: &mut Reader) -> Vec<EventHeader> {
    let list = reader.text(keys::EVENT_HEADERS).unwrap_or_default();
    let (mut headers, mut unknown) = (Vec::new(), Vec::new());
    for name in split_list(&list) {
        match EventHeader::ALL.into_iter().find(|header| header.name() == name) {
            Some(header) if headers.contains(&header) => {}
            Some(header) => headers.push(header),
            None => unknown.push(name),
        }
    }
    if !unknown.is_empty() {
        let complaint = format!(
            "is not a header; choose from {}",
            one_of(EventHeader::ALL.map(EventHeader::name))
        );
        reader.reject(keys::EVENT_HEADERS.name, &unknown.join(","), complaint);
    }
    headers
}

pub(super) fn timestamp(reader: &mut Reader) -> RecordTimestamp {
    match reader.choice(keys::RECORD_TIMESTAMP) {
        Some("amps") => RecordTimestamp::Amps,
        _ => RecordTimestamp::Arrival,
    }
}

pub(super) fn compression(reader: &mut Reader) -> Compression {
    reader.choice(keys::COMPRESSION).and_then(Compression::from_name).unwrap_or(Compression::None)
}

pub(super) fn transforms(reader: &mut Reader) -> Vec<RegexRouter> {
    let name = keys::TRANSFORMS.name;
    let list = reader.text(keys::TRANSFORMS).unwrap_or_default();
    let aliases: Vec<&str> = split_list(&list).collect();
    if reader.has_placeholder(name) {
        reader.fail(
            name,
            "cannot hold a placeholder, since other keys are named after it; write the names",
        );
    } else if aliases.len() > MAX_TRANSFORMS {
        reader.fail(
            name,
            format!("has more than {MAX_TRANSFORMS} names; merge some of their expressions"),
        );
    } else if let Some((_, alias)) =
        aliases.iter().enumerate().find(|(at, alias)| aliases[..*at].contains(alias))
    {
        reader.reject(name, alias, "is listed twice; give each transform a name of its own");
    } else if let Some(alias) = aliases.iter().find(|alias| alias.contains([':', '=', '@'])) {
        reader.reject(
            name,
            alias,
            "is not a name; list names here, and give each a transforms.NAME.type",
        );
    } else {
        return aliases.into_iter().filter_map(|alias| router(reader, alias)).collect();
    }
    Vec::new()
}

fn router(reader: &mut Reader, alias: &str) -> Option<RegexRouter> {
    let prefix = format!("transforms.{alias}.");
    let [kind, regex, replacement, predicate] = [
        keys::TRANSFORM_TYPE.name,
        keys::ROUTER_REGEX.name,
        keys::ROUTER_REPLACEMENT.name,
        "predicate",
    ]
    .map(|key| format!("{prefix}{key}"));
    if reader.choice(Named { name: &kind, key: keys::TRANSFORM_TYPE }).is_none() {
        // They belong to a transform that has its error already.
        for name in reader.unread().into_iter().filter(|name| name.starts_with(&prefix)) {
            reader.take(name);
        }
        return None;
    }
    if reader.take(&predicate).is_some() {
        reader.fail(
            &predicate,
            "predicates are not supported; make the regex match only the topics to rename",
        );
    }
    let pattern = reader.text(Named { name: &regex, key: keys::ROUTER_REGEX });
    let template = reader.text(Named { name: &replacement, key: keys::ROUTER_REPLACEMENT });
    RegexRouter::new(&pattern?, &template?)
        .map_err(|error| match error {
            RouterError::Pattern(_) => reader.fail(&regex, error),
            RouterError::Replacement(_) => reader.fail(&replacement, error),
        })
        .ok()
}

pub(super) fn topic_creation(
    reader: &mut Reader,
    check_setting: Option<CheckTopicSetting>,
) -> TopicCreation {
    let (partitions, replicas): (i32, i16) =
        (reader.number(keys::PARTITIONS), reader.number(keys::REPLICATION_FACTOR));
    for (key, count) in
        [(keys::PARTITIONS, partitions), (keys::REPLICATION_FACTOR, replicas.into())]
    {
        if count == 0 {
            reader.fail(key.name, "cannot be 0; write 1 or more, or -1 for the broker's default");
        }
    }
    let mut creation = TopicCreation {
        partitions: (partitions > 0).then_some(partitions),
        replication_factor: (replicas > 0).then_some(replicas),
        ..TopicCreation::default()
    };
    for name in reader.unread() {
        let Some(setting) = name.strip_prefix("topic.creation.default.") else { continue };
        let Some(value) = reader.take(name) else { continue };
        if matches!(setting, "include" | "exclude") {
            reader.warn(
                name,
                "has no effect, as in Kafka Connect: the default group takes every topic",
            );
            continue;
        }
        match check_setting.map_or(Ok(()), |check| check(setting, &value)) {
            Ok(()) => drop(creation.settings.insert(setting.to_owned(), value)),
            Err(_) if reader.has_placeholder(name) => {
                reader.reject(name, &value, "is not valid for a topic")
            }
            Err(cause) => reader.fail(name, cause),
        }
    }
    creation
}

pub(super) fn on_error(reader: &mut Reader) -> OnError {
    let name = keys::DEAD_LETTER_TOPIC.name;
    let (tolerance, topic) = (reader.choice(keys::TOLERANCE), reader.text(keys::DEAD_LETTER_TOPIC));
    match &topic {
        Some(topic) if !is_legal_topic(topic) => {
            reader.reject(
                name,
                topic,
                "is not a topic name; use at most 249 of a-z, A-Z, 0-9, '.', '_' and '-'",
            );
        }
        Some(topic) if topic.starts_with("__") => {
            reader.reject(
                name,
                topic,
                "starts with __, as internal topics do; choose another name",
            );
        }
        Some(_) if tolerance == Some("none") => {
            reader.warn(name, "has no effect unless errors.tolerance is all")
        }
        _ => {}
    }
    match tolerance {
        Some("all") => topic.map_or(OnError::Skip, OnError::DeadLetter),
        _ => OnError::Fail,
    }
}

/// Says now what the first message would otherwise show. Topics that a pattern matches, and so
/// their names, are known only then.
pub(super) fn warn_of_illegal_topic(reader: &mut Reader, config: &SourceConfig) {
    let is_pattern =
        config.amps_topic.contains(['^', '$', '*', '+', '?', '(', '[', '{', '|', '\\']);
    let has_errors = reader.problems.iter().any(|problem| problem.is_error);
    if !is_pattern && !has_errors && !is_legal_topic(&config.route(&config.amps_topic)) {
        let message = "gives a name that no Kafka topic can have, so no message can be stored; rename it with \
                       transforms=rename, transforms.rename.type=RegexRouter, transforms.rename.regex=.* and \
                       transforms.rename.replacement=a name of a-z, A-Z, 0-9, '.', '_' and '-'";
        reader.warn(keys::AMPS_TOPIC.name, message);
    }
}

pub(super) fn is_legal_topic(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && !matches!(name, "." | "..") && name.bytes().all(is_legal)
}
