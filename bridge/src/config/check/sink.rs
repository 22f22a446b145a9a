//! The keys of a sink.

use std::time::Duration;

use super::{name, records, uris};
use crate::config::keys::{self, sink as own};
use crate::config::reader::{Reader, split_list};
use crate::config::sink::is_internal;
use crate::config::{OnError, SinkConfig, Topics, router, tls};

pub(super) fn read(reader: &mut Reader) -> SinkConfig {
    for key in [own::STORE_TYPE, own::STORE_PATH, own::STORE_CAPACITY, own::PRUNE_TIME] {
        if reader.text(key).is_some() {
            reader.warn(key.name, "is not needed, since the log itself is the publish store");
        }
    }
    let (name, uris) = (name(reader), uris(reader));
    let flush_timeout = u64::try_from(reader.number::<i64>(own::FLUSH_TIMEOUT)).unwrap_or(0);
    let replicas: i16 = reader.number(own::DEAD_LETTER_REPLICAS);
    let config = SinkConfig {
        client_name: reader.text(keys::CLIENT_NAME).unwrap_or_default(),
        tls: tls::read(reader, &uris),
        heartbeat_interval: Duration::from_secs(reader.number(keys::HEARTBEAT_INTERVAL)),
        topics: topics(reader),
        group: reader.text(own::GROUP).unwrap_or_else(|| format!("connect-{name}")),
        starts_at_end: reader.choice(own::OFFSET_RESET) == Some("latest"),
        amps_topic: reader.text(own::AMPS_TOPIC).unwrap_or_default(),
        use_topic_header: reader.flag(own::USE_TOPIC_HEADER),
        transforms: records::transforms(reader),
        tasks: reader.number(own::TASKS_MAX),
        max_batch: reader.number(own::MAX_BATCH),
        flush_timeout: (flush_timeout > 0).then(|| Duration::from_millis(flush_timeout)),
        logs_refused_bodies: reader.flag(own::LOG_BODY),
        on_error: records::on_error(reader),
        dead_letter_replicas: (replicas > 0).then_some(replicas),
        name,
        uris,
    };
    if config.group.len() > 1024 {
        reader.fail(own::GROUP.name, "is longer than 1,024 bytes; choose a shorter name");
    }
    if matches!(&config.on_error, OnError::DeadLetter(topic) if config.reads(topic)) {
        let message = "is a topic that the connector reads, so a refused record would go round \
                       for ever; choose another";
        reader.fail(own::DEAD_LETTER_TOPIC.name, message);
    }
    if !config.use_topic_header && !config.transforms.is_empty() {
        reader.warn(keys::TRANSFORMS.name, "has no effect while useTopicHeader is false");
    }
    config
}

fn topics(reader: &mut Reader) -> Topics {
    let (list_key, regex_key) = (own::TOPICS.name, own::TOPICS_REGEX.name);
    let list = reader.text(own::TOPICS).unwrap_or_default();
    let names: Vec<_> = split_list(&list).map(str::to_owned).collect();
    match reader.text(own::TOPICS_REGEX) {
        Some(_) if !names.is_empty() => {
            reader.fail(regex_key, "cannot go with topics; remove one of them");
        }
        Some(pattern) => match router::compile_whole(&pattern) {
            Ok(regex) => return Topics::Matching(pattern, regex),
            Err(error) => reader.fail(regex_key, error),
        },
        None if names.is_empty() && !reader.has_failed(regex_key) => {
            reader.fail(list_key, "is required; set it to the topics to read, or set topics.regex");
        }
        None => {}
    }
    if let Some(name) = names.iter().find(|name| !records::is_legal_topic(name)) {
        reader.reject(list_key, name, "is not a topic name; for a pattern, use topics.regex");
    } else if let Some(name) = names.iter().find(|name| is_internal(name)) {
        reader.reject(list_key, name, "is an internal topic, which no connector may read");
    }
    Topics::Named(names)
}
