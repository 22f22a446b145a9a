//! A record, as a test writes it and reads it back.

use log_store::StoredRecord;

/// A record to seed, or one that was read. A value, or a key and a value, converts into one.
///
/// ```
/// # use amphour::testing::Record;
/// let order = Record::new("buy 100").key("IBM").header("trace", "abc").partition(2);
/// assert_eq!(Record::from(("IBM", "buy 100")), Record::new("buy 100").key("IBM"));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The key, if it has one.
    pub key: Option<Vec<u8>>,
    /// The value. A tombstone has none.
    pub value: Option<Vec<u8>>,
    /// The names and values of its headers, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Without one, it is seeded by Kafka's hash of its key, or with no key to partition 0.
    pub partition: Option<i32>,
    /// Its place in the partition, once it is stored.
    pub offset: Option<i64>,
    /// Milliseconds since 1970. Without them, it is seeded with the broker's time.
    pub timestamp_ms: Option<i64>,
}

impl Record {
    /// A record with a value and no key.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().into()), ..Self::default() }
    }

    /// A record with no value, which has compaction remove its key.
    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self::default().key(key)
    }

    /// Gives it a key.
    #[must_use]
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().into()), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.into(), Some(value.as_ref().into())));
        self
    }

    /// Chooses its partition.
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Gives it a time.
    #[must_use]
    pub fn timestamp_ms(self, timestamp_ms: i64) -> Self {
        Self { timestamp_ms: Some(timestamp_ms), ..self }
    }

    /// The value as text. It is empty if the value is null or not UTF-8.
    pub fn text(&self) -> &str {
        self.value.as_deref().and_then(|value| str::from_utf8(value).ok()).unwrap_or_default()
    }

    pub(super) fn stored(record: StoredRecord, partition: i32) -> Self {
        let headers = record.headers.into_iter().map(|(name, value)| {
            (String::from_utf8_lossy(&name).into_owned(), value.map(Vec::from))
        });
        Self {
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: headers.collect(),
            partition: Some(partition),
            offset: Some(record.offset),
            timestamp_ms: Some(record.timestamp),
        }
    }
}

macro_rules! from_values {
    ($($value:ty),*) => {$(
        impl From<$value> for Record {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }
    )*};
}

from_values!(&str, String, &[u8], Vec<u8>);

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> From<(K, V)> for Record {
    fn from((key, value): (K, V)) -> Self {
        Self::new(value).key(key)
    }
}

/// Shows bytes as text, since this is what a failed assertion prints.
impl std::fmt::Debug for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = |bytes: &Option<Vec<u8>>| bytes.as_deref().map(bytes::Bytes::copy_from_slice);
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name, text(value))).collect();
        f.debug_struct("Record")
            .field("key", &text(&self.key))
            .field("value", &text(&self.value))
            .field("headers", &headers)
            .field("partition", &self.partition)
            .field("offset", &self.offset)
            .field("timestamp_ms", &self.timestamp_ms)
            .finish()
    }
}
