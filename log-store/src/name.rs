//! The names of logs.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Error, Result};

const MAX_TOPIC_LEN: usize = 249;

/// A topic and a partition. Its text, such as `orders-0`, is the name of the log's directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogName {
    topic: Arc<str>,
    partition: i32,
}

impl LogName {
    /// Checks the topic by Kafka's rules, which also keep it from leaving the data directory.
    pub fn new(topic: &str, partition: i32) -> Result<Self> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=MAX_TOPIC_LEN).contains(&topic.len())
            || !topic.bytes().all(legal)
            || matches!(topic, "." | "..")
        {
            return Err(Error::InvalidName(topic.into()));
        }
        if partition < 0 {
            return Err(Error::InvalidName(format!("{topic}-{partition}")));
        }
        Ok(Self { topic: topic.into(), partition })
    }

    /// The topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

impl FromStr for LogName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.rsplit_once('-')
            .and_then(|(topic, partition)| Self::new(topic, partition.parse().ok()?).ok())
            // "t-01" and "t-+1" are other directories than "t-1".
            .filter(|name| name.to_string() == text)
            .ok_or_else(|| Error::InvalidName(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_dash_parts_topic_from_partition() {
        let name: LogName = "eu-orders-12".parse().unwrap();
        assert_eq!((name.topic(), name.partition()), ("eu-orders", 12));
    }

    #[test]
    fn other_directories_are_not_logs() {
        for text in ["bookmarks", "-0", "t-", "t-01", "t-+1", "..-0", "a/b-0", "t-0.ab-delete"] {
            assert!(text.parse::<LogName>().is_err(), "{text}");
        }
    }
}
