//! Settings' values as text.

use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

use kafka_proto::record::{Compression, TimestampType};

use super::{CleanupPolicy, ConfigError, SettingKind};

/// A type that a setting can have. An error says what was expected.
pub(crate) trait Value: Sized {
    const KIND: SettingKind;

    fn parse(text: &str) -> Result<Self, String>;

    fn text(&self) -> String;
}

pub(crate) fn parse_at_least<T: Value + PartialOrd + Display>(
    name: &str,
    text: &str,
    least: T,
) -> Result<T, ConfigError> {
    let parsed = T::parse(text.trim()).and_then(|value| in_range(&value, least..).map(|()| value));
    parsed.map_err(|expected| ConfigError::invalid(name, text, expected))
}

pub(super) fn in_range<T: PartialOrd + Display>(
    value: &T,
    range: impl RangeBounds<T>,
) -> Result<(), String> {
    match (range.start_bound(), range.end_bound()) {
        _ if range.contains(value) => Ok(()),
        (Bound::Included(min), Bound::Included(max)) => Err(format!("{min} to {max}")),
        (Bound::Included(min), _) => Err(format!("at least {min}")),
        _ => unreachable!("every range of a setting starts at its lowest value"),
    }
}

impl Value for i32 {
    const KIND: SettingKind = SettingKind::Int;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("a whole number up to {}", Self::MAX))
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl Value for i64 {
    const KIND: SettingKind = SettingKind::Long;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("a whole number up to {}", Self::MAX))
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl Value for f64 {
    const KIND: SettingKind = SettingKind::Double;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a number".into())
    }

    fn text(&self) -> String {
        // Unlike `Display`, this prints 1 as "1.0", which is what Java does.
        format!("{self:?}")
    }
}

impl Value for bool {
    const KIND: SettingKind = SettingKind::Boolean;

    fn parse(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "true or false".into())
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl Value for CleanupPolicy {
    const KIND: SettingKind = SettingKind::List;

    fn parse(text: &str) -> Result<Self, String> {
        let mut policy = Self { compact: false, delete: false };
        for item in text.split(',').filter(|_| !text.is_empty()) {
            match item.trim() {
                "compact" => policy.compact = true,
                "delete" => policy.delete = true,
                _ => return Err("compact, delete, or both with a comma between".into()),
            }
        }
        Ok(policy)
    }

    fn text(&self) -> String {
        let items = [self.compact.then_some("compact"), self.delete.then_some("delete")];
        items.into_iter().flatten().collect::<Vec<_>>().join(",")
    }
}

impl Value for Option<Compression> {
    const KIND: SettingKind = SettingKind::String;

    fn parse(text: &str) -> Result<Self, String> {
        let mut choices = Compression::ALL.iter().copied().map(Some).chain([None]);
        let found = choices.find(|choice| choice.text() == text);
        found.ok_or_else(|| "producer, uncompressed, gzip, snappy, lz4 or zstd".into())
    }

    fn text(&self) -> String {
        match self {
            None => "producer",
            Some(Compression::None) => "uncompressed",
            Some(codec) => codec.name(),
        }
        .into()
    }
}

impl Value for TimestampType {
    const KIND: SettingKind = SettingKind::String;

    fn parse(text: &str) -> Result<Self, String> {
        let found = [Self::CreateTime, Self::LogAppendTime].into_iter().find(|t| t.text() == text);
        found.ok_or_else(|| "CreateTime or LogAppendTime".into())
    }

    fn text(&self) -> String {
        match self {
            Self::CreateTime => "CreateTime",
            Self::LogAppendTime => "LogAppendTime",
        }
        .into()
    }
}
