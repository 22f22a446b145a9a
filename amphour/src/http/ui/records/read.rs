//! A read for the message browser, on a node that holds the partition.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use broker::Broker;
use log_store::Log;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};

use super::entry::{Detail, Entry};
use super::reader::{Reader, Seek};
use crate::http::inquiry::Question;
use crate::http::ui::Disk;

const MAX_RECORDS: usize = 200;
/// Less than the page waits, so that a stalled disk is not taken for a dead broker.
const DISK_PATIENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http) struct Read {
    pub(super) topic: String,
    pub(super) index: usize,
    pub(super) want: Want,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Want {
    Page { seek: Seek, limit: usize },
    Record { offset: i64 },
    Part { offset: i64, part: String },
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) enum Found {
    Json(Value),
    Bytes {
        offset: i64,
        #[serde(serialize_with = "super::entry::base64", deserialize_with = "from_base64")]
        bytes: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) enum Miss {
    Absent(String),
    /// Another replica may do better.
    Unreadable(String),
}

impl Question for Read {
    const NAME: &str = "read";
    /// It leaves time to ask another replica.
    const PATIENCE: Duration = Duration::from_secs(3);
    type Answer = Result<Found, Miss>;

    async fn answer(self, broker: &Arc<Broker>, disk: &Disk) -> Self::Answer {
        let topic = broker.topic(&self.topic);
        let log = topic.and_then(|topic| topic.partitions().get(self.index)?.log_to_browse());
        let log = log.ok_or_else(|| Miss::Unreadable("The partition is being moved.".into()))?;
        let patience = if broker.cluster().is_some() { Self::PATIENCE } else { DISK_PATIENCE };
        disk.read(patience, move || self.want.read(&log)).await.unwrap_or_else(|| {
            let why = format!("The disk has not answered within {} seconds.", patience.as_secs());
            Err(Miss::Unreadable(why))
        })
    }
}

impl Want {
    fn read(self, log: &Log) -> Result<Found, Miss> {
        match self {
            Self::Page { seek, limit } => {
                let limit = limit.clamp(1, MAX_RECORDS);
                let page = Reader::default().page(log, seek, limit, Detail::ROW)?;
                Ok(Found::Json(json!({
                    "start": page.log.start,
                    "end": page.log.end,
                    "from": page.covers.start,
                    "to": page.covers.end,
                    "records": page.entries,
                })))
            }
            Self::Record { offset } => Ok(Found::Json(json!(entry(log, offset, Detail::PANEL)?))),
            Self::Part { offset, part } => {
                let entry = entry(log, offset, Detail::WHOLE)?;
                let found = match &*part {
                    "key" => entry.key,
                    "value" => entry.value,
                    _ => None,
                };
                let found = found.map(|found| Found::Bytes { offset, bytes: found.bytes });
                found.ok_or_else(|| Miss::Absent(format!("The record has no {part}.")))
            }
        }
    }
}

fn entry(log: &Log, offset: i64, detail: Detail) -> Result<Entry, Miss> {
    let found = Reader::default().page(log, Seek::From(offset), 1, detail)?.entries.pop();
    found.filter(|entry| entry.offset == offset).ok_or_else(|| Miss::Absent(no_record(offset)))
}

pub(super) fn no_record(offset: impl Display) -> String {
    format!("No record has offset {offset}. It has been removed, or is not written yet.")
}

impl From<log_store::Error> for Miss {
    fn from(error: log_store::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

fn from_base64<'de, D: Deserializer<'de>>(text: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(text)?).map_err(de::Error::custom)
}
