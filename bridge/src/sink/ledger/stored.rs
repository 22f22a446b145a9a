//! The ledger as records of the positions topic: one for each partition and each client name.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Lane, Ledger, Place, Span};
use crate::partitions::PartitionId;
use crate::sink::MAX_SEQUENCE;
use crate::sink::runs::Runs;

const VERSION: u32 = 1;

/// The latest value of each of a connector's keys.
pub(in crate::sink) type Entries = BTreeMap<Key, Vec<u8>>;

/// Places sort first, and so are read before the lanes that refer to them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sink) enum Key {
    Place(PartitionId),
    Lane(String),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredKey {
    Place { sink: String, topic: String, partition: u32 },
    Lane { sink: String, client: String },
}

impl Key {
    pub(in crate::sink) fn to_json(&self, connector: &str) -> Vec<u8> {
        let sink = connector.to_owned();
        to_json(&match self {
            Self::Place(PartitionId { topic, index }) => {
                StoredKey::Place { sink, topic: topic.to_string(), partition: *index }
            }
            Self::Lane(client) => StoredKey::Lane { sink, client: client.clone() },
        })
    }

    /// `None` if it is not a key of this connector.
    pub(in crate::sink) fn from_json(json: &[u8], connector: &str) -> Option<Self> {
        match serde_json::from_slice(json).ok()? {
            StoredKey::Place { sink, topic, partition } => {
                (sink == connector).then(|| Self::Place(PartitionId::new(topic, partition)))
            }
            StoredKey::Lane { sink, client } => (sink == connector).then_some(Self::Lane(client)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredPlace {
    version: u32,
    topic_id: String,
    next: i64,
    owed: Vec<(i64, i64)>,
    suspect: bool,
}

/// A topic, a partition, and offsets from one up to another.
type StoredRun = (String, u32, i64, i64);

#[derive(Serialize, Deserialize)]
struct StoredLane {
    version: u32,
    last: i64,
    persisted: i64,
    spans: Vec<(i64, StoredRun)>,
    refused: Vec<StoredRun>,
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("names and numbers are JSON")
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| format!("it is damaged ({error})");
    match serde_json::from_slice::<Versioned>(json).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(json).map_err(damaged),
        other => Err(format!("it is in format {other}, from a later amphour")),
    }
}

fn require(holds: bool) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| "it is damaged (its numbers contradict each other)".into())
}

/// What a save has to write.
pub(in crate::sink) struct Changes {
    /// `None` removes the key.
    pub(in crate::sink) values: Vec<(Key, Option<Vec<u8>>)>,
    /// The last number of each lane among them.
    lanes: Vec<(String, i64)>,
}

impl Ledger {
    pub(in crate::sink) fn decode(entries: &Entries) -> Result<Self, String> {
        let mut ledger = Self::default();
        for (key, json) in entries {
            match key {
                Key::Place(partition) => {
                    ledger.places.insert(partition.clone(), decode_place(from_json(json)?)?);
                }
                Key::Lane(name) => {
                    ledger.lanes.insert(name.clone(), ledger.decode_lane(from_json(json)?)?);
                    ledger.retry_refused(name);
                }
            }
        }
        Ok(ledger)
    }

    /// An empty ledger whose first save removes these entries.
    pub(in crate::sink) fn replacing(entries: &Entries) -> Self {
        Self { unsaved: entries.keys().cloned().collect(), ..Self::default() }
    }

    fn decode_lane(&self, stored: StoredLane) -> Result<Lane, String> {
        let StoredLane { last, persisted, .. } = stored;
        require((0..=last).contains(&persisted) && last <= MAX_SEQUENCE + MAX_SEQUENCE / 2)?;
        let span = |(topic, index, start, end): StoredRun| {
            let partition = PartitionId::new(topic, index);
            let next = self.places.get(&partition).map_or(0, |place| place.next);
            require(0 <= start && start < end && end <= next)?;
            Ok::<_, String>(Span { partition, offsets: start..end })
        };
        let (mut lane, mut used) = (Lane { last, persisted, ..Lane::default() }, 0);
        for (first, run) in stored.spans {
            let span = span(run)?;
            require(used < first && span.len() <= last + 1 - first)?;
            used = first + span.len() - 1;
            lane.spans.insert(first, span);
        }
        for run in stored.refused {
            let Span { partition, offsets } = span(run)?;
            lane.refused.entry(partition).or_default().insert(offsets);
        }
        Ok(lane)
    }

    /// What has changed since the last call. It must be written all or none.
    pub(in crate::sink) fn take_changes(&mut self) -> Changes {
        let mut changes = Changes { values: Vec::new(), lanes: Vec::new() };
        self.is_urgent = false;
        for key in std::mem::take(&mut self.unsaved) {
            let value = match &key {
                Key::Place(partition) => self.places.get(partition).map(encode_place),
                Key::Lane(name) => self.lanes.get(name).map(|lane| {
                    changes.lanes.push((name.clone(), lane.last));
                    encode_lane(lane)
                }),
            };
            changes.values.push((key, value));
        }
        changes
    }

    /// Notes that the changes would survive a power cut.
    pub(in crate::sink) fn saved(&mut self, changes: Changes) {
        for (name, last) in changes.lanes {
            self.lanes.entry(name).or_default().cleared = last;
        }
    }
}

fn encode_place(place: &Place) -> Vec<u8> {
    to_json(&StoredPlace {
        version: VERSION,
        topic_id: place.topic_id.to_string(),
        next: place.next,
        owed: place.owed.iter().map(|run| (run.start, run.end)).collect(),
        suspect: place.is_suspect,
    })
}

fn decode_place(stored: StoredPlace) -> Result<Place, String> {
    let topic_id =
        stored.topic_id.parse().map_err(|_| "it is damaged (a topic id is malformed)")?;
    let mut owed = Runs::default();
    require(stored.next >= 0)?;
    for (start, end) in stored.owed {
        require(0 <= start && end <= stored.next)?;
        owed.insert(start..end);
    }
    Ok(Place { topic_id, next: stored.next, owed, is_suspect: stored.suspect })
}

fn encode_lane(lane: &Lane) -> Vec<u8> {
    let run = |at: &PartitionId, offsets: &Range<i64>| {
        (at.topic.to_string(), at.index, offsets.start, offsets.end)
    };
    let spans = lane.spans.iter().map(|(&first, it)| (first, run(&it.partition, &it.offsets)));
    let refused =
        lane.refused.iter().flat_map(|(at, runs)| runs.iter().map(move |it| run(at, &it)));
    to_json(&StoredLane {
        version: VERSION,
        last: lane.last,
        persisted: lane.persisted,
        spans: spans.collect(),
        refused: refused.collect(),
    })
}
