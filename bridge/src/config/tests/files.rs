//! The shapes and encodings of connector files.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CLEAN: &str = r#"{
  "name": "orders",
  "config": {
    "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSource",
    "clientName": "bridge",
    "uri": "tcp://amps:9007/amps/json",
    "ampsTopic": "orders",
    "filter": "/city = 'Zürich'",
    "keyField": "/id",
    "oofAsTombstone": "true",
    "maxBatch": "500"
  }
}
"#;

const FLAT: &str = r#"{"name": "orders", "connector.class": "AMPSKafkaSource", "clientName": "bridge", "key": null,
  "uri": "tcp:\/\/amps:9007/amps/json", "ampsTopic": "orders", "filter": "/city = 'Z\u00fcrich'",
  "keyField": "/id", "oofAsTombstone": true, "maxBatch": 500}"#;

const PROPERTIES: &str = r"! Orders
name : orders
connector.class AMPSKafkaSource
clientName=bridge
uri=tcp\://amps\:9007/amps/json
ampsTopic = orders
filter=/city = \
       'Zürich'
keyField=/\u0069d
oofAsTombstone=True
maxBatch=500
";

fn meaning(files: &Files, name: &str, content: impl AsRef<[u8]>) -> String {
    let checked = load(&files.write(name, content));
    format!("{:?} {}", checked.config, checked.warnings)
}

#[test]
fn three_shapes_mean_the_same_whatever_the_extension() {
    let files = Files::new();
    let expected = meaning(&files, "clean.json", CLEAN);
    assert!(expected.contains("Zürich") && expected.contains("max_batch: 500"), "{expected}");
    for content in [CLEAN, FLAT, PROPERTIES] {
        for name in ["c.json", "c.properties", "c"] {
            assert_eq!(meaning(&files, name, content), expected);
        }
    }
}

#[test]
fn file_means_the_same_however_it_was_saved() {
    let files = Files::new();
    let expected = meaning(&files, "clean.json", CLEAN);
    let spaced = CLEAN
        .replace("\": \"", " \" :\t\" ")
        .replace("\",\n", "  \" ,\n")
        .replace("\n  ", "\n\u{a0}\u{a0}");
    let unquoted = CLEAN.replace("\"500\"", "500").replace("\"true\"", "true");
    let trailing_blanks = PROPERTIES.replace("s\n", "s \t\n").replace("500", "500  ");
    for text in [CLEAN, FLAT, PROPERTIES, &spaced, &unquoted, &trailing_blanks] {
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let marked = format!("\u{feff}{text}");
            let mut encodings =
                vec![text.chars().map(|c| u8::try_from(c).unwrap()).collect::<Vec<u8>>()];
            for text in [text, marked] {
                encodings.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
                encodings.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
                encodings.push(text.into_bytes());
            }
            for bytes in encodings {
                assert_eq!(meaning(&files, "saved", bytes), expected);
            }
        }
    }
}

#[test]
fn quotes_round_a_properties_value_stay_as_in_java_with_a_warning() {
    let checked = load(&Files::new().connector("c", &[("key", "\"all\"")]));
    assert_eq!(source_of(&checked).key, RecordKey::Fixed("\"all\"".to_owned()));
    assert!(checked.warnings.to_string().contains("c:6: warning: key: keeps its quotes"));
}

#[test]
fn reply_saved_from_connect_is_a_connector_file() {
    let files = Files::new();
    let reply = CLEAN.replace(
        "  }\n",
        r#", "name": "orders"}, "tasks": [{"connector": "orders", "task": 0}], "type": "source""#,
    );
    assert_eq!(meaning(&files, "reply.json", reply), meaning(&files, "clean.json", CLEAN));
}

#[test]
fn name_is_required_and_must_agree_with_itself() {
    let files = Files::new();
    let twice =
        files.write("a", CLEAN.replace("\"keyField\"", "\"name\": \"trades\", \"keyField\""));
    assert_eq!(
        files.error(&[twice]),
        r#"a:2: name: is "orders" here but "trades" in "config"; remove one of them"#
    );
    let never = files.write("b", CLEAN.replace("\"name\": \"orders\",", ""));
    assert!(files.error(&[never]).starts_with("b: name: is required"));
}

#[test]
fn initial_state_comes_from_beside_the_config() {
    let with_state =
        |state: &str| CLEAN.replacen('{', &format!("{{\"initial_state\": {state:?},"), 1);
    let files = Files::new();
    assert_eq!(
        load(&files.write("a", with_state("stopped"))).settings.initial_state(),
        TargetState::Stopped
    );
    assert!(
        files.error(&[files.write("b", with_state("off"))]).contains("RUNNING, PAUSED or STOPPED")
    );
}

#[test]
fn all_problems_of_all_files_come_at_once_with_their_lines() {
    let files = Files::new();
    let json = (CLEAN
        .replace("clientName", "clientname")
        .replace(":9007", "")
        .replace("\"/id\"", "[\"/id\"]"))
    .replace("\"500\"", "5.5")
    .replace("  }\n", "  },\n  \"maxBuffers\": 3\n");
    let properties = files
        .connector("b.properties", &[("key", r"C:\users"), ("maxBatch", "1"), ("maxBatch", "x")]);
    let error = files.error(&[files.write("a.json", json.replace('\n', "\r\n")), properties]);
    let starts = [
        "a.json:5: warning: clientname: is not a known key and has no effect; the nearest is clientName",
        "a.json:6: uri: the port is missing",
        "a.json:9: keyField: is a JSON array",
        "a.json:11: maxBatch: \"5.5\" is not a whole number",
        "a.json:13: maxBuffers: stands outside \"config\"",
        "a.json: clientName: is required",
        "b.properties:6: \\u must be followed by",
        "b.properties:8: warning: maxBatch: replaces the value on line 7",
        "b.properties:8: maxBatch: \"x\" is not a whole number",
    ];
    assert_eq!(error.lines().count(), starts.len(), "{error}");
    assert!(error.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{error}");
}

#[test]
fn file_that_is_no_connector_gets_one_message() {
    let files = Files::new();
    let many_keys = format!("{{{}\"z\":1}}", "\"a\":1,".repeat(1000));
    for (content, start) in [
        (CLEAN.replace("\"500\"", "\"500\",").as_bytes(), "c:12: this is not JSON"),
        (format!("// Orders\n{CLEAN}").as_bytes(), "c:1: this is not JSON"),
        (format!("# Orders\n{CLEAN}").as_bytes(), "c:1: this is not JSON"),
        (format!("```json\n{CLEAN}```").as_bytes(), "c:1: this is not JSON"),
        (&CLEAN.as_bytes()[..40], "c:4: this is not JSON: EOF"),
        (format!("[{CLEAN}]").as_bytes(), "c:1: this is not one JSON object"),
        (b"\"tcp://u:hunter2@a:1\"", "c:1: this is not one JSON object"),
        (b" \r\n", "c: it is empty"),
        (b"\x7fELF\x02\x01\x01\0\0", "c: it is not text"),
        (&vec![b'#'; MAX_FILE_BYTES + 1], "c: the file is larger than the limit of 1 MiB"),
        (many_keys.as_bytes(), "c: it has more than 1000 keys"),
        ("a=1\n".repeat(1001).as_bytes(), "c: it has more than 1000 keys"),
        ("[".repeat(100_000).as_bytes(), "c:1: this is not JSON"),
    ] {
        let error = files.error(&[files.write("c", content)]);
        assert!(
            error.starts_with(start) && !error.contains('\n') && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!(
        files
            .error(&[files.0.path().join("absent")])
            .starts_with("absent: cannot read the file: No such file")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_body_is_read_or_refused_with_an_error(at in 0..CLEAN.len(), byte: u8) {
        let mut body = CLEAN.as_bytes().to_vec();
        body[at] = byte;
        if let Err(problems) = Settings::from_json(&body).and_then(|read| read.check(&Environment::new(BOOKMARK_DIR))) {
            prop_assert!(problems.errors().count() > 0);
        }
    }

    #[test]
    fn any_value_of_any_key_is_read_or_refused_with_an_error(
        key in prop::sample::select([SOURCE_KEYS, SINK_KEYS].concat()),
        value in "([-0-9a-z/|,.:@%$é\\[\\]{}]|\\$\\{env:|tcp://|%d){0,12}",
    ) {
        prop_assert!(settings(&[(key.name, &value)]).redacted().contains_key(key.name));
        if let Err(problems) = check(&[(key.name, &value)]) {
            prop_assert!(problems.errors().count() > 0);
        }
    }
}
