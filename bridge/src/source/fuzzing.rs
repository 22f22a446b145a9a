//! Ways in for the fuzz targets, to parsers that are private. They panic if a check fails.

use amps_proto::Message;

use super::records::KeyRule;
use super::storage::Stamp;

/// The keys that `body` gives as JSON by `path`, and as FIX by `tag`.
pub fn keys(body: &[u8], path: &[&str], tag: &str) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    let frame = [b"{}", body].concat();
    let message = Message::parse(&frame).expect("the header is empty");
    let key = |rule: KeyRule| rule.key(&message).map(Vec::from);
    let path = path.iter().map(|&step| step.to_owned()).collect();
    (key(KeyRule::JsonPath(path)), key(KeyRule::Tag(tag.to_owned())))
}

/// A position that can be read is written in a form that reads back the same.
pub fn position(text: &str) {
    let Ok(mut stamp) = Stamp::parse(text) else { return };
    let written = stamp.text();
    assert_eq!(Stamp::parse(&written).expect("what was written can be read").text(), written);
}
