use std::time::Duration;

use super::*;

fn check_sink(changes: &[(&str, &str)]) -> Result<Checked, Problems> {
    check(&[&[("connector.class", "AMPSKafkaSink"), ("topics", "a, b")], changes].concat())
}

#[track_caller]
fn sink(changes: &[(&str, &str)]) -> SinkConfig {
    let checked = check_sink(changes).unwrap();
    assert_eq!(checked.warnings.to_string(), "");
    checked.config.sink().unwrap().clone()
}

#[test]
fn defaults_are_those_of_the_kafka_connect_connector() {
    let config = sink(&[]);
    assert_eq!((config.route("a"), &*config.group), ("a".into(), "connect-orders"));
    assert_eq!((config.tasks, config.max_batch, config.flush_timeout), (1, 1000, None));
    assert!(config.logs_refused_bodies && !config.starts_at_end);
    assert!(config.reads("b") && !config.reads("ab"));
    assert_eq!(sink(&[("useTopicHeader", "False")]).route("a"), "orders");
    for (text, timeout) in [("0", None), ("250", Some(Duration::from_millis(250)))] {
        assert_eq!(sink(&[("publishFlushTimeout", text)]).flush_timeout, timeout);
    }
}

#[test]
fn a_pattern_matches_whole_names_and_no_internal_topic() {
    let config = sink(&[("topics", ""), ("topics.regex", "fx|_.*")]);
    let names = ["fx", "fx2", "_schemas", "__consumer_offsets", "__amphour_positions"];
    assert_eq!(names.map(|name| config.reads(name)), [true, false, true, false, false]);
}

#[test]
fn each_mistake_is_named() {
    let dead_letters = [("errors.tolerance", "all"), ("errors.deadletterqueue.topic.name", "b")];
    for (changes, error) in [
        (&[("topics", " , ")][..], "topics: is required"),
        (&[("topics.regex", "a.*")], "topics.regex: cannot go with topics"),
        (&[("topics", ""), ("topics.regex", "a)(b")], "topics.regex: is not a usable"),
        (&[("topics", "a.*")], "topics: \"a.*\" is not a topic name"),
        (&[("topics", "__amphour_positions")], "topics: \"__amphour_positions\" is an internal"),
        (&[("ampsTopic", "")], "ampsTopic: is required"),
        (&[("value.converter", "JsonConverter")], "value.converter: \"JsonConverter\" is not"),
        (&dead_letters, "errors.deadletterqueue.topic.name: is a topic that the connector reads"),
    ] {
        let found = check_sink(changes).unwrap_err().to_string();
        assert!(found.starts_with(error) && found.lines().count() == 1, "{found}");
    }
}

#[test]
fn a_key_without_effect_is_a_warning() {
    for (key, warning) in [
        ("pubStorePath", "the log itself is the publish store"),
        ("usetopicheader", "the nearest is useTopicHeader"),
        ("bookmark", "is not a known key"),
        ("consumer.override.isolation.level", "only consumer.override.group.id and"),
    ] {
        let found = check_sink(&[(key, "x")]).unwrap().warnings.to_string();
        assert!(found.contains(warning), "{found}");
    }
}

#[test]
fn two_sinks_share_no_group() {
    let other =
        [("name", "b"), ("clientName", "b"), ("consumer.override.group.id", "connect-orders")];
    let error = check_sink(&other).unwrap().check_against([&check_sink(&[]).unwrap()]).unwrap_err();
    assert!(error.to_string().starts_with("consumer.override.group.id: is also used"), "{error}");
}

#[test]
fn manual_has_a_row_with_the_default_for_every_key_of_its_own() {
    let shared = |key: &&&Key| SOURCE_KEYS.contains(key);
    let own = SINK_KEYS.iter().filter(|key| !shared(key));
    let mut expected: Vec<_> =
        own.map(|key| (key.name.to_owned(), default_in_manual(key))).collect();
    expected.sort();
    assert_eq!(documented_keys("Sink keys"), expected);
}
