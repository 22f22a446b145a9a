//! Reads and writes message bodies.

use std::collections::HashMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Value;

const FIELD_SEPARATOR: char = '\u{1}';

/// How the bodies of a message type are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    /// FIX and NVFIX: `name=value` pairs, each ended by the byte 1.
    Pairs,
    /// Carried, but never looked into.
    Opaque,
}

impl Format {
    pub(crate) fn of(message_type: &str) -> Self {
        match message_type {
            "json" => Self::Json,
            "fix" | "nvfix" => Self::Pairs,
            _ => Self::Opaque,
        }
    }

    /// A body that cannot be read is still a message; it just has no fields.
    pub(crate) fn read(self, body: &[u8]) -> Value {
        match self {
            Self::Json => serde_json::from_slice(body).unwrap_or(Value::Null),
            Self::Pairs => read_pairs(&String::from_utf8_lossy(body)),
            Self::Opaque => Value::Null,
        }
    }

    pub(crate) fn write(self, content: &Value) -> Vec<u8> {
        let (Self::Pairs, Value::Object(fields)) = (self, content) else {
            return content.to_json().into_bytes();
        };
        let pairs = fields.iter().flat_map(|(name, values)| {
            values
                .elements()
                .iter()
                .map(move |value| format!("{name}={}{FIELD_SEPARATOR}", value.text()))
        });
        pairs.collect::<String>().into_bytes()
    }
}

/// A tag that repeats, as in a FIX repeating group, becomes an array.
fn read_pairs(body: &str) -> Value {
    let mut fields: Vec<(String, Value)> = Vec::new();
    let mut places = HashMap::new();
    for (name, text) in body.split(FIELD_SEPARATOR).filter_map(|pair| pair.split_once('=')) {
        let value = Value::Text(text.to_owned());
        let place = *places.entry(name).or_insert(fields.len());
        match fields.get_mut(place) {
            Some((_, Value::Array(values))) => values.push(value),
            Some((_, first)) => *first = Value::Array(vec![first.clone(), value]),
            None => fields.push((name.to_owned(), value)),
        }
    }
    Value::Object(fields)
}

impl Value {
    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(int) => out.serialize_i128(*int),
            Self::Float(float) => out.serialize_f64(*float),
            Self::Text(text) => out.serialize_str(text),
            Self::Array(elements) => out.collect_seq(elements),
            Self::Object(fields) => {
                out.collect_map(fields.iter().map(|(name, value)| (name, value)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(Value::Int(int.into()))
    }

    fn visit_u64<E>(self, int: u64) -> Result<Value, E> {
        Ok(Value::Int(int.into()))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(Value::Float(float))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Value::Object)
    }
}
