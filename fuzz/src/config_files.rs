//! `.properties` files, and connector files in each of their shapes.

use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;

use bridge::config::{
    Absent, Environment, Kind, SINK_CLASS, SINK_KEYS, SOURCE_CLASS, SOURCE_KEYS, Settings,
};
use properties::Properties;

use crate::input::seed;

const PROPERTIES: u8 = 0;
const CONNECTOR: u8 = 1;

/// A file means the same in another encoding or shape, and each problem takes one line.
pub fn check(input: &[u8]) {
    match input {
        [PROPERTIES, bytes @ ..] => properties(bytes),
        [CONNECTOR, bytes @ ..] => connector(bytes),
        _ => {}
    }
}

fn properties(bytes: &[u8]) {
    let Ok(text) = properties::decode_text(bytes) else { return };
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_be_bytes);
    assert_eq!(properties::decode_text(&utf16.collect::<Vec<_>>()).as_ref(), Ok(&text));

    let Ok(file) = Properties::parse(&text) else { return };
    assert!(file.entries().is_sorted_by(|a, b| a.line < b.line));
    let crlf = text.replace("\r\n", "\n").replace('\r', "\n").replace('\n', "\r\n");
    assert_eq!(Properties::parse(&crlf).as_ref(), Ok(&file));

    let mut written = String::new();
    for entry in file.entries() {
        for (text, end) in [(&entry.key, '='), (&entry.value, '\n')] {
            text.encode_utf16().for_each(|unit| write!(written, "\\u{unit:04x}").unwrap());
            written.push(end);
        }
    }
    let pairs = |file: &Properties| -> Vec<_> {
        file.entries().iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect()
    };
    assert_eq!(pairs(&Properties::parse(&written).unwrap()), pairs(&file));
}

fn connector(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let read = Settings::read_file(file.path());
    let Ok((settings, (body, _))) = read.and_then(|it| it.to_rest_body().map(|body| (it, body)))
    else {
        return;
    };
    // Only this copy is checked. As it came from no file, its placeholders reach nothing.
    let sent = Settings::from_json(body.to_string().as_bytes()).unwrap();
    assert_eq!((sent.name(), sent.initial_state()), (settings.name(), settings.initial_state()));
    let [mut before, mut after] = [&settings, &sent].map(Settings::redacted);
    before.remove("name");
    after.remove("name");
    assert_eq!(before, after);

    let problems = match sent.check(&Environment::new("/data/bookmarks")) {
        Ok(checked) => {
            if let Some(source) = checked.config.source() {
                assert!(!source.uris.is_empty() && !source.name.is_empty() && source.tasks > 0);
                let _ = (source.route("/eu/orders"), source.task_filter(source.tasks - 1));
            }
            if let Some(sink) = checked.config.sink() {
                assert!(!sink.uris.is_empty() && !sink.name.is_empty() && sink.tasks > 0);
                let _ = (sink.route("orders"), sink.reads("orders"));
            }
            checked.warnings
        }
        Err(problems) => {
            assert!(problems.errors().next().is_some());
            problems
        }
    };
    assert_eq!(problems.to_string().lines().count(), problems.iter().count());
}

/// The examples, and a connector with each key in turn.
pub fn seeds() -> Vec<Vec<u8>> {
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap();
    let mut paths: Vec<_> = examples.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "json" || it == "properties"));
    paths.sort();
    let mut files: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();

    let common = "name=n\nclientName=c\nuri=tcp://u:p@a:1/amps/json\nampsTopic=t\n";
    let source = format!("{common}connector.class={SOURCE_CLASS}\n");
    let sink = format!("{common}connector.class={SINK_CLASS}\ntopics=orders\n");
    for (least, keys) in [(&source, SOURCE_KEYS), (&sink, SINK_KEYS)] {
        files.extend(keys.iter().map(|key| {
            let value = match (key.kind, key.absent) {
                (Kind::Choice([.., last]) | Kind::Class([.., last]), _) => last,
                (_, Absent::Means(default)) => default,
                _ => "${env:A}",
            };
            format!("{least}{}={value}\n", key.name)
        }));
    }
    files.push(format!(
        "{source}transforms=r\ntransforms.r.type=RegexRouter\ntransforms.r.regex=/(?<a>e.)/(o.*)\n\
         transforms.r.replacement=${{a}}.$2\n"
    ));

    let mut seeds: Vec<_> = files.iter().map(|file| seed(CONNECTOR, &[file])).collect();
    seeds.push(seed(PROPERTIES, &["# a\r\n a\\ b : c\\\n  d\\u00e9\\ud83d\\ude00\\t\n!\ne"]));
    seeds.push(seed(PROPERTIES, &[b"\xff\xfea\0=\0\xe9\0"]));
    seeds
}
