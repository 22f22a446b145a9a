//! What wrong settings are told.

use super::*;

/// The one problem is with `key` and holds every one of `words`.
#[track_caller]
fn assert_only(problems: &Problems, key: &str, words: &[&str]) {
    let [problem] = problems.iter().collect::<Vec<_>>()[..] else {
        panic!("expected one problem:\n{problems}")
    };
    assert_eq!(problem.key.as_deref(), Some(key), "{problem}");
    assert!(words.iter().all(|word| problem.message.contains(word)), "{problem}");
}

#[track_caller]
fn assert_error(changes: &[(&str, &str)], key: &str, words: &[&str]) {
    assert_only(&check(changes).unwrap_err(), key, words);
}

#[track_caller]
fn assert_warning(changes: &[(&str, &str)], key: &str, words: &[&str]) {
    assert_only(&check(changes).unwrap().warnings, key, words);
}

#[test]
fn each_missing_key_is_named_with_what_to_put_there() {
    for (key, _) in MINIMAL {
        assert_error(&[(key, " ")], key, &["is required; set it to "]);
    }
}

#[test]
fn bad_value_is_named_with_the_good_ones() {
    for (key, value, words) in [
        ("uri", "localhost:9007", &["tcp://localhost:9007/amps/json"][..]),
        ("uri", "tcp://a:1/amps/json,tcp://b/amps/json", &["URI 2", "port"]),
        ("uri", "tcp://u:****@a:1/amps/json", &["write the password"]),
        ("command", "subscibe", &["\"subscibe\"", "sow_and_subscribe"]),
        ("maxBatch", "1,000", &["\"1,000\"", "whole number from 1 to"]),
        ("maxBuffers", "0", &["from 1 to"]),
        ("tasks.max", "99999999999999999999", &["from 1 to 256"]),
        ("heartbeatInterval", "5000", &["seconds"]),
        ("cmdTypeFilter", "publish", &["publish 1"]),
        ("oofAsTombstone", "y", &["true or false"]),
        ("isQueue", "true", &["write y"]),
        ("eventHeaders", "topicHeader,topic", &["\"topic\"", "bookmarkHeader"]),
        ("options", "projection=[/a", &["never closed"]),
        ("taskFilter", "/id MOD 2 = %d", &["two %d"]),
        ("keyField", "$.id", &["/order/id"]),
        ("name", "a\u{1b}[2J", &["control character"]),
        ("name", "..", &["URL"]),
        ("topic.creation.default.partitions", "0", &["1 or more"]),
        ("errors.deadletterqueue.topic.name", "a/b", &["not a topic name"]),
        ("errors.deadletterqueue.topic.name", "__amphour_positions", &["internal"]),
    ] {
        assert_error(&[(key, value)], key, words);
    }
    assert_error(
        &[("bookmark", "EPOCHH"), ("subscriptionId", "s")],
        "bookmark",
        &["\"EPOCHH\"", "MOST_RECENT"],
    );
}

#[test]
fn key_that_needs_another_says_which() {
    assert_error(
        &[("bookmark", "EPOCH")],
        "subscriptionId",
        &["required with bookmark", "set it to"],
    );
    assert_error(
        &LOGGED,
        "bookmarkLog",
        &["required when bookmarkStoreType is logged", "set it to"],
    );
    assert_error(&[("tasks.max", "2")], "taskFilter", &["/id MOD %d = %d"]);
    assert_error(&[("oofAsTombstone", "true")], "oofAsTombstone", &["needs keyField"]);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    let bookmark =
        |more: (&'static str, &'static str)| [("bookmark", "NOW"), ("subscriptionId", "s"), more];
    assert_error(&bookmark(("isQueue", "y")), "bookmark", &["isQueue"]);
    assert_error(&bookmark(("command", "delta_subscribe")), "bookmark", &["delta"]);
    assert_error(&[("isQueue", "y"), ("command", "sow")], "isQueue", &["command sow"]);
    assert_error(&[("key", "k"), ("keyField", "/id")], "keyField", &["remove one"]);
    assert_error(
        &[("uri", "tcp://a:1/amps/xml"), ("keyField", "/id")],
        "keyField",
        &["write sowKey"],
    );
    let tombstones = [("keyField", "sowKey"), ("oofAsTombstone", "true"), ("cmdTypeFilter", "9")];
    assert_error(&tombstones, "cmdTypeFilter", &["add 32768"]);
}

#[test]
fn java_class_that_is_not_built_in_is_never_ignored() {
    let json = "org.apache.kafka.connect.json.JsonConverter";
    for key in ["key.converter", "value.converter", "header.converter"] {
        assert_error(&[(key, json)], key, &[json, "ByteArrayConverter or StringConverter"]);
    }
    assert_error(
        &[("clientFactoryClass", "com.firm.Kerberos")],
        "clientFactoryClass",
        &["Java classes cannot be loaded"],
    );
    let insert = [
        ("transforms", "t"),
        ("transforms.t.type", "InsertField$Value"),
        ("transforms.t.offset.field", "o"),
    ];
    assert_error(&insert, "transforms.t.type", &["InsertField$Value", "use RegexRouter"]);
    assert_error(
        &[("connector.class", "FileStreamSource"), ("file", "f")],
        "connector.class",
        &["FileStreamSource"],
    );
}

#[test]
fn what_is_not_supported_says_so() {
    let groups = "topic.creation.groups";
    assert_error(&[(groups, "compacted")], groups, &["not supported"]);
    assert_error(&[("key.converter.encoding", "UTF-16")], "key.converter.encoding", &["UTF-8"]);
}

#[test]
fn router_errors_name_the_key_of_that_router() {
    let router = [
        ("transforms", "r"),
        ("transforms.r.type", "RegexRouter"),
        ("transforms.r.regex", "x"),
        ("transforms.r.replacement", "y"),
    ];
    for (key, value, word) in [
        ("transforms.r.regex", "", "required"),
        ("transforms.r.regex", "(?=x)", "look-around"),
        ("transforms.r.replacement", "$1", "groups"),
        ("transforms.r.predicate", "p", "not supported"),
    ] {
        assert_error(&[&router[..], &[(key, value)]].concat(), key, &[word]);
    }
    assert_error(&[("transforms", "r,r")], "transforms", &["twice"]);
}

#[test]
fn topic_settings_are_checked_by_whoever_will_create_the_topic() {
    let mut environment = Environment::new(BOOKMARK_DIR);
    environment.check_topic_setting = Some(|name, value| Err(format!("no {name} of {value}")));
    let key = "topic.creation.default.retention.ms";
    assert_only(
        &settings(&[(key, "x")]).check(&environment).unwrap_err(),
        key,
        &["no retention.ms of x"],
    );
}

#[test]
fn unknown_key_is_a_warning_with_the_nearest_known_key() {
    for (typed, nearest) in [
        ("maxbatch", "maxBatch"),
        ("fitler", "filter"),
        ("task.max", "tasks.max"),
        ("is_queue", "isQueue"),
    ] {
        assert_warning(&[(typed, "1")], typed, &[&format!("the nearest is {nearest}")]);
    }
    assert_warning(&[("zzz", "1")], "zzz", &["remove it"]);
}

#[test]
fn key_without_effect_is_a_warning() {
    for (key, value, word) in [
        ("producer.override.linger.ms", "5", "compression.type applies"),
        ("value.converter.schemas.enable", "false", "Kafka Connect"),
        ("errors.log.enable", "true", "Kafka Connect"),
        ("transforms.r.regex", "x", "listed in transforms"),
        ("maxBacklog", "100", "isQueue"),
        ("bookmarkStoreType", "memory", "without bookmark"),
        ("bookmarkLog", "b.log", "logged"),
        ("errors.deadletterqueue.topic.name", "rejects", "errors.tolerance"),
    ] {
        assert_warning(&[(key, value)], key, &[word]);
    }
}

#[test]
fn topic_with_a_slash_is_warned_of_until_a_router_renames_it() {
    assert_warning(
        &[("ampsTopic", "/eu/orders")],
        "ampsTopic",
        &["transforms.rename.type=RegexRouter"],
    );
    let renamed = config(&[
        ("ampsTopic", "/eu/orders"),
        ("transforms", "rename"),
        ("transforms.rename.type", "RegexRouter"),
        ("transforms.rename.regex", ".*"),
        ("transforms.rename.replacement", "orders"),
    ]);
    assert_eq!(renamed.route("/eu/orders"), "orders");
}

#[test]
fn no_message_shows_a_password_or_drives_the_terminal() {
    let uri = "tcp://user:hunter2@amps/amps/json\u{1b}[2J";
    for key in SOURCE_KEYS.iter().map(|key| key.name).chain(["url", "x\u{1b}[2J"]) {
        let shown = check(&[(key, uri)])
            .map_or_else(|problems| problems, |checked| checked.warnings)
            .to_string();
        assert!(!shown.contains("hunter2") && !shown.contains('\u{1b}'), "{shown}");
    }
    let checked = check(&[("uri", "tcp://user:hunter2@amps:1/amps/json")]).unwrap();
    assert!(!format!("{checked:?} {:?}", checked.config).contains("hunter2"));
}

#[test]
fn connectors_of_one_process_share_no_name_log_or_logon() {
    let files = Files::new();
    let logged = |name, log| {
        [&[("name", name), ("clientName", name), ("bookmarkLog", log)], &LOGGED[..]].concat()
    };
    let one_log = [
        files.connector("a", &logged("a", "x.log")),
        files.connector("b", &logged("b", "y/../x.log")),
    ];
    assert!(
        files
            .error(&one_log)
            .starts_with("b:8: bookmarkLog: is also used by the connector \"a\" in a,")
    );

    let one_name = [files.connector("a", &[]), files.connector("b", &[("clientName", "other")])];
    assert!(files.error(&one_name).starts_with("b:1: name: is also used"));

    let on = |name, uri| files.connector(name, &[("name", name), ("uri", uri)]);
    let one_logon = [
        on("a", "tcp://LOCALHOST:1/amps/json"),
        on("b", "tcp://x:1/amps/json,tcp://127.0.0.1:1/amps/fix"),
    ];
    assert!(files.error(&one_logon).starts_with("b:3: clientName: is also used"));
    let two_servers = [on("a", "tcp://x:1/amps/json"), on("b", "tcp://x:2/amps/json")];
    assert_eq!(check_files(&two_servers, &Environment::new(BOOKMARK_DIR)).unwrap().len(), 2);
}
