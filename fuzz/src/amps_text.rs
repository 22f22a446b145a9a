//! AMPS options, filters, bookmarks, times and URIs, and the positions that the bridge stores.

use amps_proto::{Bookmark, Options, Place, Replay, Timestamp, Uri, parse_interval};
use amps_sim::fuzzing::{accepts, reshape};

use crate::input::{seed, texts};

const OPTIONS: u8 = 0;
const FILTER: u8 = 1;
const SHAPE: u8 = 2;
const BOOKMARK: u8 = 3;
const URI: u8 = 4;
const POSITION: u8 = 5;

/// What is read can be written and read again, filters obey logic, and no password is shown.
pub fn check(input: &[u8]) {
    let Some((&parser, rest)) = input.split_first() else { return };
    let [text, other] = texts(rest);
    match parser {
        OPTIONS => options(&text),
        FILTER => filter(&text, &other),
        SHAPE => reshape(&text, other.as_bytes()),
        BOOKMARK => bookmark(&text),
        URI => uri(&text, &other),
        POSITION => bridge::source::fuzzing::position(&text),
        _ => {}
    }
}

fn options(text: &str) {
    let Ok(mut options) = Options::parse(text) else { return };
    assert_eq!(Options::parse(&options.to_string()).as_ref(), Ok(&options));
    for interval in options.iter().filter_map(|(_, value)| parse_interval(value?)) {
        let again = parse_interval(&format!("{}us", interval.as_micros()));
        assert_eq!(again, Some(interval));
    }
    options.set("max_backlog", 7);
    assert_eq!(Options::parse(&options.to_string()).unwrap().get("max_backlog"), Some("7"));
}

/// A filter is true, false or neither. Wrapping one can pass the limit on nesting.
fn filter(filter: &str, body: &str) {
    for message_type in ["json", "fix"] {
        let accepts = |filter: &str| accepts(filter, message_type, body.as_bytes());
        let Some(verdict) = accepts(filter) else { return };
        let twice_denied = accepts(&format!("NOT NOT ({filter}) AND TRUE OR FALSE"));
        assert!(twice_denied.is_none_or(|same| same == verdict));
        assert!(!verdict || accepts(&format!("NOT ({filter})")) != Some(true));
    }
}

fn bookmark(text: &str) {
    let numbers = text.strip_suffix('|').and_then(|text| text.split_once('|'));
    let by_std = numbers.filter(|_| !text.contains('+')).and_then(|(publisher, sequence)| {
        Some(Bookmark::new(publisher.parse().ok()?, sequence.parse().ok()?))
    });
    assert_eq!(Bookmark::parse(text.as_bytes()), by_std);

    let Ok(Replay { start, end }) = text.parse() else { return };
    assert!(!start.places.is_empty());
    for place in start.places.into_iter().chain(end.into_iter().flat_map(|end| end.places)) {
        match place {
            Place::Message(bookmark) => assert_eq!(bookmark.to_string().parse(), Ok(bookmark)),
            Place::Time(time) => {
                assert_eq!(Timestamp::parse(&time.text()), Some(time));
                assert!(Timestamp::parse(time.to_bookmark().as_bytes()).unwrap() <= time);
            }
            Place::Epoch | Place::Now => {}
        }
    }
}

fn uri(text: &str, password: &str) {
    for mut uri in Uri::parse_list(text).unwrap_or_default() {
        (uri.user, uri.password) = (None, None);
        let again: Uri = uri.to_string().parse().unwrap();
        assert_eq!((again.address(), again.message_type), (uri.address(), uri.message_type));
    }
    // A comma and a scheme would start another URI.
    const SECRET: &str = "hunter2";
    if !text.contains(SECRET) && !password.contains(SECRET) && !password.contains("://") {
        let whole = format!("tcp://ops:{password}{SECRET}@{text}");
        let shown = format!("{:?} {}", Uri::parse_list(&whole), Uri::redact(&whole));
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

/// Each part of each grammar.
pub fn seeds() -> Vec<Vec<u8>> {
    let json = r#"{"a":{"b":[1,2.5,null]},"px":-7,"sym":"IBM","on":true}"#;
    let fix = "55=IBM\x0144=1.5\x0144=2\x01";
    let query = "tcp_nodelay=true&tcp_sndbuf=9&bind=[::1]:7&ip_protocol_prefer=ipv6";
    vec![
        seed(OPTIONS, &[r#"oof, conflation=1.5s,projection=[/a,'x,]' as /b],top_n="\"""#]),
        seed(FILTER, &["/px * -2 + 1e1 >= /a/b MOD 3 AND NOT ([/sym] LIKE '^I' OR /on)", json]),
        seed(FILTER, &["/px NOT BETWEEN .5 AND 9 / 0 OR /x IS NOT NULL OR /px IS NAN", json]),
        seed(FILTER, &["IF(/55 IN ('IBM', r\"a\"), ABS(/44), CRC32(UPPER(/55))) % 2 <> 0", fix]),
        seed(FILTER, &["LENGTH(CONCAT(LOWER(/sym), COALESCE(NULL, '\\n'))) == 4", json]),
        seed(SHAPE, &["/sym, AVG(/px) + SUM(/a/b) AS /x/y, MIN(/px) - MAX(/on) AS /z", json]),
        seed(SHAPE, &["COUNT(/sym) AS /n", json]),
        seed(SHAPE, &["/px DESC, /a/b ASC", json]),
        seed(SHAPE, &["-/,+/a/b", json]),
        seed(BOOKMARK, &["12345678901234567890|12|"]),
        seed(BOOKMARK, &["[0,7|1|,20250102T030405.678Z:0|1|)"]),
        seed(URI, &["tcp://u%40:p@[::1]:9007/amps/json,tcps://b:1", "p@:/"]),
        seed(URI, &[&format!("tcp://amps:9007/amps?{query}"), ","]),
        seed(URI, &["amps:9007/amps/json", "%"]),
        seed(POSITION, &["77:1200,91:35"]),
        seed(POSITION, &["@jobs%2C,77:1-40,77:43,@b,1:2"]),
    ]
}
