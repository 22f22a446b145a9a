//! Each parser, on input with many parts.

use std::path::Path;
use std::sync::Arc;

use amps_proto::{Message, Options, Replay, Uri};
use amps_sim::fuzzing::accepts;
use bridge::config::{Environment, Settings};
use kafka_proto::record::{BatchBuilder, Compression};
use log_store::inspect::Inspector;
use log_store::{LogConfig, Store, StoreOptions, ValidBatch};
use platform::{FileSystem, SimFileSystem};
use properties::Properties;
use security::MappingRules;
use security::sasl::Jaas;

use crate::meter::{Cost, compare};

pub(crate) fn check() {
    batches();
    log_files();
    amps();
    settings();
}

fn grows<I, T>(name: &str, usual: usize, make: impl Fn(usize) -> I, read: impl Fn(&I) -> T) {
    let [usual, tenfold] = [make(usual), make(10 * usual)].map(|it| Cost::least_of(|| read(&it)));
    compare(name, usual, tenfold);
}

/// Text with `part` many times between `start` and `end`, and a new number for each `#`.
fn many(start: &str, part: &str, end: &str) -> impl Fn(usize) -> String {
    move |count| {
        let parts = (0..count).map(|number| part.replace('#', &format!("{number:06}")));
        format!("{start}{}{end}", parts.collect::<String>())
    }
}

fn batches() {
    for &codec in Compression::ALL {
        let make = |count| {
            let mut builder = BatchBuilder::new();
            builder.set_compression(codec);
            (0..count).for_each(|_| builder.push(0, Some(b"IBM"), Some(&[7; 60]), &[]));
            builder.finish().unwrap().into_bytes()
        };
        grows(&format!("batch, {codec}"), 1000, make, |batch| {
            ValidBatch::parse(batch.clone(), &LogConfig::kafka(), 0).unwrap()
        });
    }
}

fn log_files() {
    let open = |fs: &SimFileSystem| {
        let mut options = StoreOptions::default();
        options.fs = Arc::new(fs.clone());
        Store::open_with("/data", options, |_| None).unwrap().log("t").unwrap()
    };
    // Each batch has an epoch of its own.
    let segment = |count| {
        let log = open(&SimFileSystem::new(1));
        for epoch in 0..count as i32 {
            let mut builder = BatchBuilder::new();
            builder.push(0, None, Some(b"buy"), &[]);
            let batch = log.validate(builder.finish().unwrap()).unwrap();
            log.append_batches(&[batch], epoch).remove(0).unwrap();
        }
        log.fetch(0, log_store::Upto::End, usize::MAX, true).unwrap().range.unwrap().read().unwrap()
    };
    grows("recovery and verify", 200, segment, |segment| {
        let fs = SimFileSystem::new(1);
        fs.create_dir_all(Path::new("/data/t-0")).unwrap();
        fs.write(Path::new("/data/t-0/00000000000000000000.log"), segment).unwrap();
        assert!(open(&fs).offsets().end >= 200);
        Inspector::on(Arc::new(fs), "/data").unwrap().verify(|finding| panic!("{finding}")).unwrap()
    });
}

fn amps() {
    grows("AMPS header", 1000, many("{", r#""x#":"\n","#, r#""t":"a"}"#), |frame| {
        Message::parse(frame.as_bytes()).unwrap().topic().len()
    });
    grows("SOW batch", 1000, many(r#"{"c":"sow"}"#, r##"{"k":"#","l":1}a"##, ""), |frame| {
        Message::parse(frame.as_bytes()).unwrap().into_records().map(Result::unwrap).count()
    });
    grows("options", 1000, many("", "a#=[/b,'c'],", ""), |text| Options::parse(text).unwrap());
    grows("bookmarks", 1000, many("", "7|#|,", "0"), |text| text.parse::<Replay>().unwrap());
    grows("URIs", 1000, many("", "tcp://u:p@h#:1,", ""), |text| Uri::parse_list(text).unwrap());
    grows("filter", 100, many("", "/a# + 1 IN (2, 'b') OR ", "1"), |filter| {
        accepts(filter, "json", b"{}").unwrap()
    });
    grows(
        "filter nesting",
        6,
        |n| format!("{}1{}", "(".repeat(n), ")".repeat(n)),
        |filter| accepts(filter, "json", b"{}").unwrap(),
    );
    grows("FIX body", 1000, many("", "#=a\x01", ""), |body| accepts("1", "fix", body.as_bytes()));
    grows("position", 1000, many("@q,", "#:1-9,", ""), |it| bridge::source::fuzzing::position(it));
}

fn settings() {
    grows("properties", 1000, many("", "k# = a\\\n b\n", ""), |it| Properties::parse(it).unwrap());
    grows("connector", 10, many("{", r#""k#":"v","#, r#""name":"n"}"#), |json| {
        let settings = Settings::from_json(json.as_bytes()).unwrap();
        settings.check(&Environment::new("/data")).unwrap_err()
    });
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule required";
    grows("JAAS", 100, many(module, " user_#=\"p\"", ";"), |line| line.parse::<Jaas>().unwrap());
    grows("mapping rules", 5, many("", "RULE:CN=#/a/,", "DEFAULT"), |rules| {
        rules.parse::<MappingRules>().unwrap().user("CN=b")
    });
}
