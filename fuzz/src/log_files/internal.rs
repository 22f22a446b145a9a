//! The records of the coordinators and of KRaft's metadata log.

use std::path::Path;

use broker::fuzzing::{Stored, kraft_topics};
use bytes::Bytes;
use kafka_proto::record::{BatchBuilder, BatchHeader};
use platform::{FileSystem, SimFileSystem};

use super::directory::seal_batches;
use super::{GROUPS, KRAFT, TRANSACTIONS};
use crate::input::{parts, seed};

/// The parts are keys and values by turns. An empty value is a tombstone.
pub(super) fn pairs(input: &[u8]) -> Vec<Stored> {
    let pair = |&[key, value]: &[&[u8]; 2]| {
        (Bytes::copy_from_slice(key), (!value.is_empty()).then(|| Bytes::copy_from_slice(value)))
    };
    parts(input).as_chunks().0.iter().map(pair).collect()
}

/// The parts are records' values. They mean the same in a snapshot as in a segment, and the input
/// is also tried as a whole segment.
pub(super) fn kraft(input: &[u8]) {
    let (mut together, mut apart) = (BatchBuilder::new(), Vec::new());
    for (offset, value) in (0..).zip(parts(input)) {
        together.push(0, None, Some(value), &[]);
        let mut alone = BatchBuilder::new();
        alone.push(0, None, Some(value), &[]);
        let batch = alone.finish().unwrap();
        let mut header: BatchHeader = *batch.header();
        header.base_offset = offset;
        apart.extend(header.to_bytes().iter().chain(batch.body()));
    }
    let segment = "00000000000000000000.log";
    let snapshot = "00000000000000000009-0000000001.checkpoint";
    assert_eq!(topics(segment, &apart), topics(snapshot, together.finish().unwrap().as_bytes()));

    let mut whole = input.to_vec();
    seal_batches(&mut whole);
    topics(segment, &whole);
}

fn topics(file: &str, contents: &[u8]) -> Vec<String> {
    let (fs, dir) = (SimFileSystem::new(1), Path::new("/data/__cluster_metadata-0"));
    fs.create_dir_all(dir).unwrap();
    fs.write(&dir.join(file), contents).unwrap();
    kraft_topics(&fs, Path::new("/data"))
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    // Enough ones read as some flexible value of any kind, and enough zeros as a classic one.
    let value = |version: u8, filler: u8| [&[0, version][..], &[filler; 70]].concat();
    let group_key = |kind: u8| [&[0, kind][..], b"\0\x01g\0\x01m\0\0\0\0"].concat();
    let consumer = [3, 5, 6, 7, 8, 16].into_iter().flat_map(|kind| [group_key(kind), value(0, 1)]);
    let mut seeds = vec![seed(GROUPS, &consumer.collect::<Vec<_>>())];
    for version in 0..=4 {
        let value = value(version, u8::from(version == 4));
        seeds.push(seed(GROUPS, &[group_key(1), value.clone(), group_key(2), value]));
    }
    for version in 0..=1 {
        seeds.push(seed(TRANSACTIONS, &[b"\0\0\0\x01t".to_vec(), value(version, version)]));
    }
    let id = [7; 16];
    let topic = [b"\x01\x02\0\x02t", &id[..], b"\0"].concat();
    let setting = b"\x01\x04\0\x02\x02t\x0dretention.ms\x021\0".to_vec();
    let removal = [b"\x01\x09\0", &id[..], b"\0"].concat();
    let mut batch = BatchBuilder::new();
    batch.push(0, None, Some(&topic), &[]);
    seeds.push(seed(KRAFT, &[batch.finish().unwrap().into_bytes()]));
    seeds.push(seed(KRAFT, &[topic, setting, removal]));
    seeds
}
