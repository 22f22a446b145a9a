//! What good settings mean.

use std::time::Duration;

use kafka_proto::record::Compression;

use super::*;

#[test]
fn defaults_are_those_of_the_kafka_connect_connector() {
    let config = config(&[]);
    assert_eq!(
        (config.command, &config.subscription),
        (SubscribeCommand::Subscribe, &Subscription::Plain)
    );
    assert_eq!(
        (config.tasks, config.max_batch, config.max_buffers, config.command_mask),
        (1, 1000, 10, 32841)
    );
    assert_eq!((&config.key, &config.on_error), (&RecordKey::None, &OnError::Fail));
    assert_eq!(
        (config.compression, config.record_timestamp),
        (Compression::None, RecordTimestamp::Arrival)
    );
    assert_eq!(config.heartbeat_interval, Duration::from_secs(5));
    assert_eq!(config.topic_creation, TopicCreation::default());
    assert_eq!((config.task_client_name(0).as_str(), config.task_filter(0)), ("bridge_0", None));

    let queue =
        QueueConfig { max_backlog: 1, ack_batch_size: 3000, ack_timeout: Duration::from_secs(60) };
    assert_eq!(super::config(&[("isQueue", "Y")]).subscription, Subscription::Queue(queue));
}

#[test]
fn values_are_trimmed_and_words_ignore_case() {
    let config = config(&[
        ("maxBatch", " 5 "),
        ("keyField", " SOWKEY"),
        ("oofAsTombstone", "TRUE"),
        ("command", "SOW_and_subscribe\u{a0}"),
        ("eventHeaders", "sowKey , length,sowKey,"),
        ("uri", "tcp://a:1/amps/json , tcp://b:2/amps/json"),
        ("producer.override.compression.type", "ZSTD"),
    ]);
    assert_eq!(
        (config.max_batch, config.oof_as_tombstone, &config.key),
        (5, true, &RecordKey::SowKey)
    );
    assert_eq!(
        (config.command, config.compression),
        (SubscribeCommand::SowAndSubscribe, Compression::Zstd)
    );
    assert_eq!(config.event_headers, [EventHeader::SowKey, EventHeader::Length]);
    assert_eq!(config.uris.iter().map(|uri| uri.address()).collect::<Vec<_>>(), ["a:1", "b:2"]);
}

#[test]
fn class_may_lack_its_package_and_its_suffix() {
    for class in ["AMPSKafkaSource", "AMPSKafkaSourceConnector", SOURCE_CLASS] {
        assert_eq!(
            config(&[("connector.class", class), ("key.converter", "String")]).name,
            "orders"
        );
    }
    assert!(check(&[("connector.class", "org.other.AMPSKafkaSource")]).is_err());
}

#[test]
fn every_command_is_told_apart() {
    let Kind::Choice(words) = keys::COMMAND.kind else { panic!("not a choice") };
    for word in words {
        let variant = format!("{:?}", config(&[("command", word)]).command);
        assert_eq!(variant.to_lowercase(), word.replace('_', ""));
    }
}

#[test]
fn bookmark_is_a_word_in_any_case_or_is_passed_on_as_written() {
    let start =
        |bookmark| match config(&[("bookmark", bookmark), ("subscriptionId", "s")]).subscription {
            Subscription::Bookmark(BookmarkConfig { start, store: BookmarkStore::Memory }) => start,
            other => panic!("{other:?}"),
        };
    assert_eq!(["epoch", "0"].map(start), [StartBookmark::Epoch, StartBookmark::Epoch]);
    assert_eq!(["Now", "0|1|"].map(start), [StartBookmark::Now, StartBookmark::Now]);
    assert_eq!(start("most_recent"), StartBookmark::MostRecent);
    for given in ["77|12|", "77|12|,91|3|", "20250102T030405Z", "[77|1|:77|9|)", "1700000000|1|5|"]
    {
        assert_eq!(start(given), StartBookmark::Given(given.to_owned()));
    }
}

fn log_of(config: SourceConfig) -> BookmarkLog {
    match config.subscription {
        Subscription::Bookmark(BookmarkConfig { store: BookmarkStore::Logged(log), .. }) => log,
        other => panic!("{other:?}"),
    }
}

#[test]
fn relative_bookmark_log_lives_in_the_data_directory() {
    let log = log_of(config(
        &[&LOGGED[..], &[("bookmarkLog", "./eu/b.log"), ("pruneTimeThreshold", "0")]].concat(),
    ));
    assert_eq!(
        (log.path.to_str(), log.written_path.to_str()),
        (Some("/data/bookmarks/eu/b.log"), Some("./eu/b.log"))
    );
    assert_eq!(log.prune_interval, None);
}

#[test]
fn only_a_file_may_put_its_bookmark_log_elsewhere() {
    let files = Files::new();
    for (written, path) in [
        ("/var/b.log", "/var/b.log"),
        ("../b.log", "/data/b.log"),
        ("/data/bookmarks", "/data/bookmarks"),
    ] {
        let changes = [&LOGGED[..], &[("bookmarkLog", written)]].concat();
        assert_eq!(log_of(source_of(&load(&files.connector("c", &changes)))).path, Path::new(path));
        assert!(
            check(&changes).unwrap_err().to_string().contains("only a file on the command line"),
            "{written}"
        );
    }
}

#[test]
fn each_task_gets_its_share_of_the_filter() {
    let shared = [("tasks.max", "3"), ("taskFilter", "/id MOD %d = %d")];
    assert_eq!(config(&shared).task_filter(2).unwrap(), "/id MOD 3 = 2");
    let both = config(&[&shared[..], &[("filter", "/a = 1 OR /b = '%d'")]].concat());
    assert_eq!(both.task_filter(0).unwrap(), "(/a = 1 OR /b = '%d') AND (/id MOD 3 = 0)");
    for template in ["/id %% %d = %d", "/id % %d = %d"] {
        assert_eq!(
            config(&[("tasks.max", "2"), ("taskFilter", template)]).task_filter(1).unwrap(),
            "/id % 2 = 1"
        );
    }
}

#[test]
fn key_field_is_read_by_the_message_type() {
    let key = |kind: &str, field| {
        config(&[("uri", &format!("tcp://a:1/amps/{kind}")), ("keyField", field)]).key
    };
    let path =
        |steps: &[&str]| RecordKey::JsonPath(steps.iter().map(ToString::to_string).collect());
    assert_eq!(key("json", "/order/id"), path(&["order", "id"]));
    assert_eq!(key("json", "id"), path(&["id"]));
    assert_eq!(key("fix", "/55"), RecordKey::Tag("55".to_owned()));
    assert_eq!(key("nvfix", "symbol"), RecordKey::Tag("symbol".to_owned()));
    assert_eq!(key("", "55"), RecordKey::Tag("55".to_owned()));
    assert_eq!(key("binary", "sowKey"), RecordKey::SowKey);
    assert_eq!(config(&[("key", "all")]).key, RecordKey::Fixed("all".to_owned()));
}

#[test]
fn routers_apply_in_the_order_of_their_list() {
    let config = config(&[
        ("transforms", "strip, prefix"),
        ("transforms.prefix.type", "RegexRouter"),
        ("transforms.prefix.regex", "(?<all>[a-z]+)"),
        ("transforms.prefix.replacement", "amps.${all}"),
        ("transforms.strip.type", ROUTER_CLASS),
        ("transforms.strip.regex", "/(.*)"),
        ("transforms.strip.replacement", "$1"),
    ]);
    assert_eq!(
        ["/orders", "orders", "orders2"].map(|topic| config.route(topic)),
        ["amps.orders", "amps.orders", "orders2"]
    );
}

#[test]
fn topic_creation_and_error_handling_take_connects_keys() {
    let config = config(&[
        ("topic.creation.default.partitions", "6"),
        ("topic.creation.default.replication.factor", "-1"),
        ("topic.creation.default.cleanup.policy", "compact"),
        ("errors.tolerance", "ALL"),
        ("errors.deadletterqueue.topic.name", "rejects"),
    ]);
    let settings = [("cleanup.policy".to_owned(), "compact".to_owned())].into();
    assert_eq!(
        config.topic_creation,
        TopicCreation { partitions: Some(6), replication_factor: None, settings }
    );
    assert_eq!(config.on_error, OnError::DeadLetter("rejects".to_owned()));
    assert_eq!(super::config(&[("errors.tolerance", "all")]).on_error, OnError::Skip);
}

#[test]
fn examples_draw_no_warning() {
    let paths =
        std::fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    let connectors: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|kind| kind == "json" || kind == "properties"))
        .collect();
    assert!(connectors.len() >= 4);
    for path in connectors {
        assert_eq!(load(&path).warnings.to_string(), "");
    }
}
