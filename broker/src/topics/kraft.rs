//! Learning settings, ACLs and users from the metadata log that a Kafka broker in KRaft mode left.
//!
//! `__cluster_metadata-0` holds snapshots, `END_OFFSET-EPOCH.checkpoint`, and segments. Both are
//! record batches. A record's value is three small numbers (framing, type, version) and a struct.

use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kafka_proto::messages::common::resource_type;
use kafka_proto::record::{BatchHeader, Batches};
use kafka_proto::{Message, Str, TopicId};
use platform::{FileSystem, OpenMode};

use crate::access::KafkaAccess;
use crate::dynamic::{BrokerOverrides, Values};

const DIR: &str = "__cluster_metadata-0";
const CHUNK_BYTES: u64 = 1 << 20;
/// Kafka's own limit is 8 MiB.
const MAX_BATCH_BYTES: u64 = 64 << 20;

const FRAMING: u8 = 1;
const TOPIC: u8 = 2;
const CONFIG: u8 = 4;
const REMOVE_TOPIC: u8 = 9;

kafka_proto::wire_structs! {
    struct TopicRecord {
        name: Str,
        topic_id: TopicId,
    }

    struct ConfigRecord {
        resource_type: i8,
        resource_name: Str,
        name: Str,
        value: Option<Str>,
    }

    struct RemoveTopicRecord {
        topic_id: TopicId,
    }
}

macro_rules! only_version_0 {
    ($($record:ty),*) => {$(
        impl Message for $record {
            const VERSIONS: std::ops::RangeInclusive<i16> = 0..=0;
            const FLEXIBLE_FROM: Option<i16> = Some(0);
        }
    )*};
}
pub(crate) use only_version_0;
only_version_0!(TopicRecord, ConfigRecord, RemoveTopicRecord);

/// What Kafka's metadata log says at its end.
#[derive(Debug, Default)]
pub(crate) struct KafkaMetadata {
    pub(super) topics: HashMap<String, (TopicId, Values)>,
    pub(super) broker: BrokerOverrides,
    pub(crate) access: KafkaAccess,
    node_id: i32,
    names: HashMap<TopicId, Str>,
}

/// The topics that the metadata log under `data_dir` leaves.
#[cfg(feature = "fuzzing")]
pub(crate) fn topic_names(fs: &dyn FileSystem, data_dir: &Path) -> Vec<String> {
    KafkaMetadata::read(fs, data_dir, 1).topics.into_keys().collect()
}

impl KafkaMetadata {
    pub(crate) fn dir(data_dir: &Path) -> PathBuf {
        data_dir.join(DIR)
    }

    /// All or nothing: after a gap, any setting could be out of date.
    pub(super) fn read(fs: &dyn FileSystem, data_dir: &Path, node_id: i32) -> Self {
        let dir = Self::dir(data_dir);
        Self::try_read(fs, &dir, node_id).map(Option::unwrap_or_default).unwrap_or_else(|error| {
            tracing::warn!("cannot learn topic settings from {}: {error}", dir.display());
            Self::default()
        })
    }

    /// It gives `None` if there is no such directory.
    pub(crate) fn try_read(
        fs: &dyn FileSystem,
        dir: &Path,
        node_id: i32,
    ) -> Result<Option<Self>, Box<dyn Error>> {
        let entries = match fs.list(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            entries => entries?,
        };
        let mut names: Vec<_> = entries.iter().filter_map(|entry| entry.name.to_str()).collect();
        names.sort_unstable();
        let numbered = |suffix| {
            let named = names.iter().filter(move |name| name.ends_with(suffix));
            named.filter_map(|name| Some((name.get(..20)?.parse::<i64>().ok()?, dir.join(name))))
        };

        let (mut found, mut next) = (Self { node_id, ..Self::default() }, 0);
        if let Some((end, snapshot)) = numbered(".checkpoint").next_back() {
            found.replay_file(fs, &snapshot, 0)?;
            next = end;
        }
        for (base, segment) in numbered(".log") {
            if base > next {
                return Err(format!("offsets {next} to {base} are missing").into());
            }
            next = found.replay_file(fs, &segment, next)?;
        }
        Ok(Some(found))
    }

    /// Applies the records from offset `next` on, and gives the offset after them.
    fn replay_file(
        &mut self,
        fs: &dyn FileSystem,
        path: &Path,
        mut next: i64,
    ) -> Result<i64, Box<dyn Error>> {
        let file = fs.open(path, OpenMode::Read)?;
        let (size, mut position, mut wanted) = (file.size()?, 0, CHUNK_BYTES);
        let mut scratch = Vec::new();
        loop {
            let mut chunk = vec![0; wanted.min(size - position) as usize];
            file.read_exact_at(&mut chunk, position)?;
            let is_last = position + chunk.len() as u64 == size;
            let mut batches = Batches::new(chunk.into());
            for batch in batches.by_ref() {
                let batch = batch?;
                position += batch.header().size as u64;
                if !batch.header().attributes.is_control() {
                    for record in batch.records(&mut scratch)? {
                        let record = record?;
                        if record.offset >= next {
                            self.apply(record.value.unwrap_or_default())?;
                        }
                    }
                }
                next = next.max(batch.header().next_offset());
            }
            // Half a batch at the end was never committed.
            if is_last {
                return Ok(next);
            }
            wanted =
                BatchHeader::parse(batches.rest()).map_or(0, |h| h.size as u64).max(CHUNK_BYTES);
            if wanted > MAX_BATCH_BYTES {
                return Err(format!("{} is damaged at byte {position}", path.display()).into());
            }
        }
    }

    fn apply(&mut self, value: &[u8]) -> Result<(), Box<dyn Error>> {
        let [FRAMING, kind, version, body @ ..] = value else {
            return Err("a record is in a format that we do not know".into());
        };
        let (body, version) = (Bytes::copy_from_slice(body), i16::from(*version));
        match *kind {
            TOPIC => {
                let record = TopicRecord::decode(&body, version)?;
                self.names.insert(record.topic_id, record.name.clone());
                self.topics.entry(record.name.into()).or_default().0 = record.topic_id;
            }
            REMOVE_TOPIC => {
                let removed = RemoveTopicRecord::decode(&body, version)?.topic_id;
                if let Some(name) = self.names.remove(&removed) {
                    self.topics.remove(&*name);
                }
            }
            CONFIG => self.apply_config(ConfigRecord::decode(&body, version)?),
            other => self.access.apply(other, &body, version)?,
        }
        Ok(())
    }

    fn apply_config(&mut self, record: ConfigRecord) {
        let values = match (record.resource_type, &*record.resource_name) {
            (resource_type::TOPIC, name) => &mut self.topics.entry(name.into()).or_default().1,
            (resource_type::BROKER, "") => &mut self.broker.cluster,
            (resource_type::BROKER, id) if id.parse() == Ok(self.node_id) => &mut self.broker.node,
            _ => return,
        };
        match record.value {
            Some(value) => values.insert(record.name.into(), value.into()),
            None => values.remove(&*record.name),
        };
    }
}
