//! Finds a record's key in a message.

use std::borrow::Cow;

use amps_proto::{Field, Message};
use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};

use crate::config::RecordKey;

const FIX_SEPARATOR: u8 = 1;

/// Where the key comes from. It repeats [`RecordKey`] because checkpoints store it, and a stored
/// form must not change when the settings do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyRule {
    #[default]
    None,
    Fixed(String),
    SowKey,
    JsonPath(Vec<String>),
    Tag(String),
}

impl From<&RecordKey> for KeyRule {
    fn from(key: &RecordKey) -> Self {
        match key {
            RecordKey::None => Self::None,
            RecordKey::Fixed(key) => Self::Fixed(key.clone()),
            RecordKey::SowKey => Self::SowKey,
            RecordKey::JsonPath(steps) => Self::JsonPath(steps.clone()),
            RecordKey::Tag(tag) => Self::Tag(tag.clone()),
        }
    }
}

impl KeyRule {
    /// The key, or `None` if the message lacks the field.
    #[inline]
    pub(crate) fn key<'a>(&'a self, message: &Message<'a>) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::None => None,
            Self::Fixed(key) => Some(key.as_bytes().into()),
            Self::SowKey => message.bytes(Field::SowKey),
            Self::JsonPath(steps) => json_field(message.body(), steps),
            Self::Tag(tag) => fix_field(message.body(), tag.as_bytes()).map(Cow::Borrowed),
        }
    }
}

fn fix_field<'a>(mut body: &'a [u8], tag: &[u8]) -> Option<&'a [u8]> {
    loop {
        let end = memchr(FIX_SEPARATOR, body).unwrap_or(body.len());
        if let Some([b'=', value @ ..]) = body[..end].strip_prefix(tag) {
            return Some(value);
        }
        body = body.get(end + 1..)?;
    }
}

/// A string's contents, or any other value as it is written. This stops at the field and builds
/// nothing on the way, where a JSON library would check the whole body of every message.
fn json_field<'a>(body: &'a [u8], steps: &[String]) -> Option<Cow<'a, [u8]>> {
    let start = steps.iter().try_fold(body, |object, step| member(object, step.as_bytes()))?;
    match split_value(start)?.0 {
        b"null" => None,
        string @ [b'"', ..] => unquote(string),
        other => Some(other.into()),
    }
}

/// The text from the value of the object's first member of this name onwards.
fn member<'a>(object: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    let mut rest = after(object, b'{')?;
    loop {
        let (name, tail) = split_value(rest)?;
        let value = after(tail, b':')?;
        if *unquote(name)? == *wanted {
            return Some(value);
        }
        rest = after(split_value(value)?.1, b',')?;
    }
}

fn after(text: &[u8], punctuation: u8) -> Option<&[u8]> {
    Some(text.trim_ascii_start().strip_prefix(&[punctuation])?.trim_ascii_start())
}

fn split_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = match text.first()? {
        b'"' => string_length(text)?,
        b'{' | b'[' => container_length(text)?,
        _ => {
            let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
            text.iter().position(ends).filter(|&length| length > 0)?
        }
    };
    Some(text.split_at(length))
}

fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        match text[at] {
            b'"' => return Some(at + 1),
            _ => at += 2,
        }
    }
}

fn container_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.get(at)? {
            b'"' => at += string_length(&text[at..])? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn unquote(string: &[u8]) -> Option<Cow<'_, [u8]>> {
    let [b'"', contents @ .., b'"'] = string else { return None };
    if !contents.contains(&b'\\') {
        return Some(contents.into());
    }
    serde_json::from_slice::<String>(string).ok().map(|text| text.into_bytes().into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn field(body: &str, path: &str) -> Option<String> {
        let steps: Vec<_> = path.split('/').map(str::to_owned).collect();
        json_field(body.as_bytes(), &steps).map(|key| String::from_utf8(key.into_owned()).unwrap())
    }

    #[test]
    fn json_keys_are_the_contents_of_strings_and_the_text_of_numbers() {
        let body = r#" { "id" : 1, "note":"\"id\":2}", "order": {"legs":[{"id":3}], "id": 4.50,
            "desk":"caf\u00e9", "owner": null} }"#;
        assert_eq!(field(body, "id").as_deref(), Some("1"));
        assert_eq!(field(body, "order/id").as_deref(), Some("4.50"));
        assert_eq!(field(body, "order/desk").as_deref(), Some("café"));
        for missing in ["order/owner", "order/legs/id", "id/id", "nothing"] {
            assert_eq!(field(body, missing), None, "{missing}");
        }
    }

    #[test]
    fn a_fix_tag_matches_whole_and_only_at_the_start_of_a_field() {
        let body = b"8=FIX.4.4\x01555=2\x0158=55=no\x0155=IBM\x01symbol=MSFT";
        assert_eq!(fix_field(body, b"55"), Some(&b"IBM"[..]));
        assert_eq!(fix_field(body, b"symbol"), Some(&b"MSFT"[..]));
        assert_eq!(fix_field(body, b"5"), None);
    }

    fn json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            r#"[a"\\{}\[\],:é\n]{0,6}"#.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                4 => prop::collection::btree_map(r#"[ab"]"#, inner, 0..4)
                    .prop_map(|members| members.into_iter().collect()),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn the_scanner_finds_what_a_json_parser_finds(
            document in json(),
            steps in prop::collection::vec(r#"[ab"]"#, 1..3),
        ) {
            let found = steps.iter().try_fold(&document, |value, step| value.as_object()?.get(step));
            let expected = found.filter(|value| !value.is_null()).map(|value| match value {
                Value::String(text) => text.clone(),
                other => other.to_string(),
            });
            let body = document.to_string();
            prop_assert_eq!(field(&body, &steps.join("/")), expected);
            // No prefix of a body may make the scanner panic or loop.
            for end in 0..body.len() {
                json_field(&body.as_bytes()[..end], &steps);
            }
        }
    }
}
