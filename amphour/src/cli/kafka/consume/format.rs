//! A record as a line: in the layout of Kafka's default formatter, or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kafka_client::TopicPartition;
use kafka_proto::record::{BatchHeader, Record, TimestampType};
use serde::{Serialize, Serializer};

use crate::cli::Failure;
use crate::cli::kafka::settings::Settings;
use crate::cli::output::safe_json;

pub(super) enum RecordFormat {
    Text(Box<TextFormat>),
    Json,
}

pub(super) struct TextFormat {
    fields: Vec<Field>,
    between_fields: Vec<u8>,
    between_headers: Vec<u8>,
    line_end: Vec<u8>,
    null: Vec<u8>,
    keys: Decoder,
    values: Decoder,
    headers: Decoder,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Timestamp,
    Partition,
    Offset,
    Epoch,
    Headers,
    Key,
    Value,
}

const FIELDS: [(&str, Field); 7] = [
    ("print.timestamp", Field::Timestamp),
    ("print.partition", Field::Partition),
    ("print.offset", Field::Offset),
    ("print.epoch", Field::Epoch),
    ("print.headers", Field::Headers),
    ("print.key", Field::Key),
    ("print.value", Field::Value),
];

/// Gives the text of a number, if the bytes are as long as one.
type Decoder = fn(&[u8]) -> Option<String>;

const DESERIALIZERS: [(&str, Decoder); 7] = [
    ("StringDeserializer", |_| None),
    ("ByteArrayDeserializer", |_| None),
    ("ShortDeserializer", |bytes| Some(i16::from_be_bytes(bytes.try_into().ok()?).to_string())),
    ("IntegerDeserializer", |bytes| Some(i32::from_be_bytes(bytes.try_into().ok()?).to_string())),
    ("LongDeserializer", |bytes| Some(i64::from_be_bytes(bytes.try_into().ok()?).to_string())),
    ("FloatDeserializer", |bytes| {
        Some(format!("{:?}", f32::from_be_bytes(bytes.try_into().ok()?)))
    }),
    ("DoubleDeserializer", |bytes| {
        Some(format!("{:?}", f64::from_be_bytes(bytes.try_into().ok()?)))
    }),
];

fn decoder(settings: &mut Settings, key: &'static str) -> Result<Decoder, Failure> {
    let chosen = settings.take_with(key, |class| {
        let class = class.strip_prefix("org.apache.kafka.common.serialization.").unwrap_or(class);
        let known = DESERIALIZERS.iter().find(|(name, _)| *name == class);
        let names = || DESERIALIZERS.map(|(name, _)| name).join(", ");
        known
            .map(|(_, decoder)| *decoder)
            .ok_or_else(|| format!("amphour runs no Java classes, but knows {}", names()))
    });
    Ok(chosen?.unwrap_or(|_| None))
}

impl RecordFormat {
    pub(super) fn text(mut settings: Settings) -> Result<Self, Failure> {
        let mut fields = Vec::new();
        for (key, field) in FIELDS {
            if settings.take_bool(key, field == Field::Value)? {
                fields.push(field);
            }
        }
        let mut bytes = |key, default: &[u8]| settings.take_bytes(key).unwrap_or(default.to_vec());
        let format = TextFormat {
            fields,
            between_fields: bytes("key.separator", b"\t"),
            between_headers: bytes("headers.separator", b","),
            line_end: bytes("line.separator", b"\n"),
            null: bytes("null.literal", b"null"),
            keys: decoder(&mut settings, "key.deserializer")?,
            values: decoder(&mut settings, "value.deserializer")?,
            headers: decoder(&mut settings, "headers.deserializer")?,
        };
        settings.finish()?;
        Ok(Self::Text(Box::new(format)))
    }

    /// With `escape`, the record's own bytes are made safe for a terminal.
    pub(super) fn write(
        &self,
        out: &mut Vec<u8>,
        partition: &TopicPartition,
        batch: &BatchHeader,
        record: &Record<'_>,
        escape: bool,
    ) -> io::Result<()> {
        match self {
            Self::Text(format) => format.write(out, partition.partition, batch, record, escape),
            Self::Json => {
                let headers = record.headers.iter().map(|header| JsonHeader {
                    key: Payload(header.key),
                    value: header.value.map(Payload),
                });
                let line = serde_json::to_string(&JsonRecord {
                    topic: &partition.topic,
                    partition: partition.partition,
                    offset: record.offset,
                    timestamp: record.timestamp,
                    key: record.key.map(Payload),
                    value: record.value.map(Payload),
                    headers: headers.collect(),
                })?;
                writeln!(out, "{}", safe_json(&line))
            }
        }
    }
}

impl TextFormat {
    fn write(
        &self,
        out: &mut Vec<u8>,
        partition: i32,
        batch: &BatchHeader,
        record: &Record<'_>,
        escape: bool,
    ) -> io::Result<()> {
        let data = |out: &mut Vec<u8>, bytes: Option<&[u8]>, decode: Decoder| match bytes {
            None => out.write_all(&self.null),
            Some(bytes) => match decode(bytes) {
                Some(number) => out.write_all(number.as_bytes()),
                None if escape => write!(out, "{}", platform::escaped(bytes)),
                None => out.write_all(bytes),
            },
        };
        for (place, field) in self.fields.iter().enumerate() {
            if place > 0 {
                out.write_all(&self.between_fields)?;
            }
            match field {
                Field::Timestamp => write!(out, "{}:{}", clock(batch), record.timestamp)?,
                Field::Partition => write!(out, "Partition:{partition}")?,
                Field::Offset => write!(out, "Offset:{}", record.offset)?,
                Field::Epoch if batch.leader_epoch < 0 => write!(out, "Epoch:NOT_PRESENT")?,
                Field::Epoch => write!(out, "Epoch:{}", batch.leader_epoch)?,
                Field::Headers if record.headers.is_empty() => write!(out, "NO_HEADERS")?,
                Field::Headers => {
                    for (place, header) in record.headers.iter().enumerate() {
                        if place > 0 {
                            out.write_all(&self.between_headers)?;
                        }
                        data(out, Some(header.key), |_| None)?;
                        out.push(b':');
                        data(out, header.value, self.headers)?;
                    }
                }
                Field::Key => data(out, record.key, self.keys)?,
                Field::Value => data(out, record.value, self.values)?,
            }
        }
        out.write_all(&self.line_end)
    }
}

fn clock(batch: &BatchHeader) -> impl Display {
    match batch.attributes.timestamp_type() {
        TimestampType::CreateTime => "CreateTime",
        TimestampType::LogAppendTime => "LogAppendTime",
    }
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: i64,
    key: Option<Payload<'a>>,
    value: Option<Payload<'a>>,
    headers: Vec<JsonHeader<'a>>,
}

#[derive(Serialize)]
struct JsonHeader<'a> {
    key: Payload<'a>,
    value: Option<Payload<'a>>,
}

/// A string if it is UTF-8, and otherwise `{"base64": "..."}`.
struct Payload<'a>(&'a [u8]);

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_map([("base64", BASE64_STANDARD.encode(self.0))]),
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_proto::record::BatchBuilder;

    use super::*;

    fn line(properties: &[&str], key: Option<&[u8]>, value: &[u8]) -> String {
        let flags: Vec<_> = properties.iter().map(|property| property.parse().unwrap()).collect();
        let format = RecordFormat::text(Settings::new(None, &flags).unwrap()).unwrap();
        let mut builder = BatchBuilder::new();
        builder.push(0, key, Some(value), &[]);
        let (batch, mut scratch, mut out) = (builder.finish().unwrap(), Vec::new(), Vec::new());
        let record = batch.records(&mut scratch).unwrap().next().unwrap().unwrap();
        format
            .write(&mut out, &TopicPartition::new("t", 0), batch.header(), &record, true)
            .unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_are_decoded_and_bytes_of_another_length_are_shown() {
        let long = ["value.deserializer=org.apache.kafka.common.serialization.LongDeserializer"];
        assert_eq!(line(&long, None, &(-7_i64).to_be_bytes()), "-7\n");
        assert_eq!(line(&long, None, b"\x01"), "\\x01\n");
        let double = ["value.deserializer=DoubleDeserializer", "print.key=true", "null.literal=-"];
        assert_eq!(line(&double, None, &2_f64.to_be_bytes()), "-\t2.0\n");
    }

    #[test]
    fn separators_are_the_users_own_and_are_not_escaped() {
        let properties = ["print.key=true", "key.separator=\x1b[1m"];
        assert_eq!(line(&properties, Some(b"\x1b"), b"v"), "\\x1b\x1b[1mv\n");
    }
}
