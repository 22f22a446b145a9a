//! Where the connectors that were made over REST are kept, and in what form.

use std::collections::BTreeMap;
use std::pin::Pin;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::WorkerError;
use crate::config::{Settings, TargetState};

/// The answer of a [`Store`]. An error names the cause.
pub type StoreReply<'a, T> = Pin<Box<dyn Future<Output = Result<T, String>> + Send + 'a>>;

/// A durable map from connector names to bytes, which may hold passwords.
pub trait Store: Send + Sync {
    /// Every name and its value.
    fn load(&self) -> StoreReply<'_, Vec<(String, Bytes)>>;

    /// Sets the value of `name`, or removes it, and answers once that would survive a power cut.
    fn save<'a>(&'a self, name: &'a str, value: Option<Bytes>) -> StoreReply<'a, ()>;
}

/// The first byte of a value. JSON follows, in which a field that older versions can do without
/// needs no new number.
const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    target: TargetState,
    /// As written: a placeholder is stored, never what it resolves to.
    config: BTreeMap<String, String>,
}

pub(super) fn encode(settings: &Settings, target: TargetState) -> Bytes {
    let config = settings.pairs().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let mut value = vec![VERSION];
    serde_json::to_writer(&mut value, &Stored { target, config })
        .expect("a map of strings is JSON");
    value.into()
}

pub(super) fn decode(name: &str, value: &[u8]) -> Result<(Settings, TargetState), WorkerError> {
    let cause = match value {
        [VERSION, json @ ..] => match serde_json::from_slice(json) {
            Ok(Stored { target, config }) => return Ok((Settings::from_pairs(config), target)),
            // Serde's message could quote a password.
            Err(_) => "it is damaged; restore the data directory from a backup".to_owned(),
        },
        [version, ..] => {
            format!("it is in format {version}, from a later amphour; run that version")
        }
        [] => "it is empty; restore the data directory from a backup".to_owned(),
    };
    Err(WorkerError::Storage(format!("cannot read the stored connector {name:?}: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &[u8] =
        b"\x01{\"target\":\"PAUSED\",\"config\":{\"name\":\"a\",\"uri\":\"tcp://u:pw@h:1\"}}";

    #[test]
    fn format_1_is_written_and_read_byte_for_byte() {
        let (settings, target) = decode("a", FORMAT_1).unwrap();
        assert_eq!((settings.get("uri"), target), (Some("tcp://u:pw@h:1"), TargetState::Paused));
        assert_eq!(encode(&settings, target), FORMAT_1);
    }

    #[test]
    fn later_or_damaged_value_is_refused_without_being_quoted() {
        let error = |value: &[u8]| decode("a", value).unwrap_err().to_string();
        assert!(error(b"\x02{}").contains("format 2, from a later amphour"));
        assert!(error(b"").contains("empty"));
        let damaged = error(b"\x01{\"target\":\"hunter2\"}");
        assert!(damaged.contains("damaged") && !damaged.contains("hunter2"), "{damaged}");
    }
}
