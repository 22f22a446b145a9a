//! `partition.metadata`, which names the topic that a log belongs to.

use kafka_proto::TopicId;

use crate::log_dir::{LogDir, METADATA_FILE};
use crate::{Error, Result};

/// Kafka ends the file without a line break.
pub(crate) fn encode(id: TopicId) -> Vec<u8> {
    format!("version: 0\ntopic_id: {id}").into_bytes()
}

/// `None` if the file is missing or empty, as Kafka before 2.8 or a crash of Kafka leaves it.
pub(crate) fn read(dir: &LogDir) -> Result<Option<TopicId>> {
    let file = dir.path.join(METADATA_FILE);
    match dir.read_if_found(&file)? {
        Some(bytes) if !bytes.is_empty() => decode(&bytes).map(Some).ok_or_else(|| {
            let reason = "expected the lines \"version: 0\" and \"topic_id: ID\"".into();
            Error::Damaged { file, position: 0, reason }
        }),
        _ => Ok(None),
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Option<TopicId> {
    match str::from_utf8(bytes).ok()?.split_whitespace().collect::<Vec<_>>()[..] {
        ["version:", "0", "topic_id:", id] => id.parse().ok(),
        _ => None,
    }
}
