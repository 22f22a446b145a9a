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

/// A connector as it is kept.
#[derive(Debug, Clone)]
pub(super) struct Stored {
    pub(super) settings: Settings,
    pub(super) target: TargetState,
    /// Of the last file of its name that a node of a cluster was started with.
    pub(super) file_checksum: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Json {
    target: TargetState,
    /// As written: a placeholder is stored, never what it resolves to.
    config: BTreeMap<String, String>,
    /// The file that `config` is still the same as. Only a cluster stores files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file_checksum: Option<u32>,
}

impl Stored {
    pub(super) fn new(settings: Settings) -> Self {
        Self { target: settings.initial_state(), settings, file_checksum: None }
    }

    /// The checksum leaves out where the file lies and how it is laid out.
    pub(super) fn of_file(settings: &Settings) -> Self {
        let stored = Self::new(settings.clone());
        let content = Self { settings: Settings::from_pairs(settings.pairs()), ..stored };
        Self { file_checksum: Some(crc32c::crc32c(&content.encode())), ..stored }
    }

    pub(super) fn encode(&self) -> Bytes {
        let Self { ref settings, target, file_checksum } = *self;
        let config = settings.pairs().map(|(key, value)| (key.into(), value.into())).collect();
        let file = settings.file().map(|path| path.display().to_string());
        let mut value = vec![VERSION];
        serde_json::to_writer(&mut value, &Json { target, config, file, file_checksum })
            .expect("a map of strings is JSON");
        value.into()
    }

    pub(super) fn decode(name: &str, value: &[u8]) -> Result<Self, WorkerError> {
        let cause = match value {
            [VERSION, json @ ..] => match serde_json::from_slice(json) {
                Ok(Json { target, config, file, file_checksum }) => {
                    let settings = Settings::from_pairs(config).with_file(file.map(Into::into));
                    return Ok(Self { settings, target, file_checksum });
                }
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
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &[u8] =
        b"\x01{\"target\":\"PAUSED\",\"config\":{\"name\":\"a\",\"uri\":\"tcp://u:pw@h:1\"}}";

    #[test]
    fn format_1_is_written_and_read_byte_for_byte() {
        let stored = Stored::decode("a", FORMAT_1).unwrap();
        assert_eq!(stored.settings.get("uri"), Some("tcp://u:pw@h:1"));
        assert_eq!((stored.target, stored.encode()), (TargetState::Paused, FORMAT_1.into()));
    }

    #[test]
    fn later_or_damaged_value_is_refused_without_being_quoted() {
        let error = |value: &[u8]| Stored::decode("a", value).unwrap_err().to_string();
        assert!(error(b"\x02{}").contains("format 2, from a later amphour"));
        assert!(error(b"").contains("empty"));
        let damaged = error(b"\x01{\"target\":\"hunter2\"}");
        assert!(damaged.contains("damaged") && !damaged.contains("hunter2"), "{damaged}");
    }
}
