//! The partitions that a reader wants, and which of them are worth a look.
//!
//! A partition is due when the reader asks something new of it, when it has had a commit, and for
//! as long as it has records or an error for the reader. A fetch looks only at those, so in a
//! session its cost follows what has happened and not how many partitions there are.

use kafka_proto::messages::FetchResponse;
use kafka_proto::messages::fetch::{RequestPartition, ResponsePartition, ResponseTopic};
use kafka_proto::record::Compression;
use kafka_proto::{ErrorCode, Str, TopicId};

use super::plan::Wanted;
use crate::Partition;
use crate::access::Operation;
use crate::handlers::Context;
use crate::partition::{KeySet, Watch};

const SPARE_SLOTS: usize = 100;
const MAX_NAME_BYTES: usize = 249;

/// A topic as requests name it. The version decides which half is set.
pub(super) type TopicKey = (Str, TopicId);

#[derive(Default)]
pub(super) struct Interest {
    /// By key. A key is used again once its partition has been forgotten.
    slots: Vec<Option<Slot>>,
    free: Vec<usize>,
    /// In the order in which they are served.
    due: KeySet,
    /// Outside a session it is begun by the first wait, which a reader that is behind never needs.
    watch: Option<Watch>,
    /// Whether the reader says that it is a broker, which needs other permissions.
    is_replica: bool,
    /// The generation of the ACLs under which the partitions were looked up.
    acls_seen: u64,
}

struct Slot {
    topic: TopicKey,
    wanted: Wanted,
    /// The high watermark and the log start that the reader last heard.
    told: Option<(i64, i64)>,
}

impl Interest {
    pub(super) fn is_empty(&self) -> bool {
        self.slots.len() == self.free.len()
    }

    /// Whether most of its memory is for partitions that the reader can read. Without that rule,
    /// any client could have us keep names that it has made up.
    pub(super) fn is_worth_keeping(&self) -> bool {
        let slots = || self.slots.iter().flatten();
        let readable = slots().filter(|slot| slot.wanted.partition.is_ok()).count();
        self.slots.len() <= 2 * readable + SPARE_SLOTS
            && slots().all(|slot| slot.topic.0.len() <= MAX_NAME_BYTES)
    }

    pub(super) fn set_replica(&mut self, cx: &Context<'_>, is_replica: bool) {
        if std::mem::replace(&mut self.is_replica, is_replica) != is_replica {
            self.refresh(cx);
        }
    }

    /// Makes a change to the ACLs count, even for a fetch that was waiting when it came.
    pub(super) fn follow_acls(&mut self, cx: &Context<'_>) {
        if cx.broker.has_authorizer() {
            let generation = cx.access().generation();
            if std::mem::replace(&mut self.acls_seen, generation) != generation {
                self.refresh(cx);
            }
        }
    }

    /// Gives the partition's key.
    pub(super) fn add(
        &mut self,
        cx: &Context<'_>,
        topic: &TopicKey,
        asked: RequestPartition,
    ) -> usize {
        let key = self.free.pop().unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(key + 1), || None);
        let wanted = Wanted { partition: find(cx, self.is_replica, topic, &asked), asked };
        if let Some(watch) = &mut self.watch {
            watch.set(key, wanted.partition.as_ref().ok());
        }
        self.slots[key] = Some(Slot { topic: topic.clone(), wanted, told: None });
        self.due.insert(key);
        key
    }

    pub(super) fn change(&mut self, key: usize, asked: RequestPartition) {
        let Some(Slot { wanted, .. }) = &mut self.slots[key] else { return };
        wanted.asked = asked;
        self.due.insert(key);
    }

    pub(super) fn forget(&mut self, key: usize) {
        self.slots[key] = None;
        self.free.push(key);
        if let Some(watch) = &mut self.watch {
            watch.set(key, None);
        }
    }

    /// Looks every partition up again, and makes it due.
    pub(super) fn refresh(&mut self, cx: &Context<'_>) {
        for key in 0..self.slots.len() {
            self.find_again(cx, key);
            self.due.insert(key);
        }
    }

    fn find_again(&mut self, cx: &Context<'_>, key: usize) {
        let Some(Slot { topic, wanted, .. }) = &mut self.slots[key] else { return };
        wanted.partition = find(cx, self.is_replica, topic, &wanted.asked);
        if let Some(watch) = &mut self.watch {
            watch.set(key, wanted.partition.as_ref().ok());
        }
    }

    /// Starts to watch for commits, and says whether that is new. If so, one may just have been
    /// missed, and the caller looks once more before it waits.
    pub(super) fn begin_watch(&mut self) -> bool {
        let is_new = self.watch.is_none();
        self.watch.get_or_insert_with(|| {
            let mut watch = Watch::default();
            for (key, slot) in self.slots.iter().enumerate() {
                watch.set(key, slot.as_ref().and_then(|slot| slot.wanted.partition.as_ref().ok()));
            }
            watch
        });
        is_new
    }

    /// Waits until another look could find more than the last did.
    pub(super) async fn changed(&self) {
        if let Some(watch) = &self.watch {
            watch.changed().await;
        }
    }

    pub(super) fn due(&mut self) -> Vec<Wanted> {
        if let Some(watch) = &self.watch {
            watch.take_changed(&mut self.due);
        }
        let slots = self.due.keys().iter().flat_map(|&key| &self.slots[key]);
        slots.map(|slot| slot.wanted.clone()).collect()
    }

    /// Makes a response of the entries for what was last [due](Self::due), without those that tell
    /// the reader nothing new.
    pub(super) fn respond(&mut self, entries: Vec<ResponsePartition>) -> FetchResponse {
        let mut topics: Vec<ResponseTopic> = Vec::new();
        let (mut entries, mut unserved, mut served) = (entries.into_iter(), Vec::new(), Vec::new());
        for key in self.due.drain() {
            let Some(slot) = &mut self.slots[key] else { continue };
            let entry = entries.next().expect("each partition that was due has an entry");
            let is_routine = !entry.error_code.is_error() && entry.diverging_epoch.epoch < 0;
            let has_records = !entry.records.is_empty();
            let end = match &slot.wanted.partition {
                Ok(partition) if self.is_replica && !has_records => partition.log().offsets().end,
                _ => entry.high_watermark,
            };
            if has_records {
                served.push(key);
            } else if !is_routine || slot.wanted.asked.fetch_offset < end {
                unserved.push(key);
            }

            let now = is_routine.then_some((entry.high_watermark, entry.log_start_offset));
            if std::mem::replace(&mut slot.told, now) == now && is_routine && !has_records {
                continue;
            }
            let (name, id) = &slot.topic;
            match topics.last_mut().filter(|last| (&last.topic, &last.topic_id) == (name, id)) {
                Some(last) => last.partitions.push(entry),
                None => topics.push(
                    ResponseTopic::default().topic(name.clone()).topic_id(*id).partitions([entry]),
                ),
            }
        }
        // Those that got records go to the back, so that a full reply starves nobody.
        unserved.into_iter().chain(served).for_each(|key| _ = self.due.insert(key));
        FetchResponse::default().responses(topics)
    }
}

fn find(
    cx: &Context<'_>,
    is_replica: bool,
    (name, id): &TopicKey,
    asked: &RequestPartition,
) -> Result<Partition, ErrorCode> {
    let topic = match is_replica {
        false => cx.topic_to(Operation::Read, name, id)?,
        true if cx.access().cluster(Operation::ClusterAction).is_ok() => cx.topic(name, id)?,
        true => return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
    };
    // Whether it is led here can change at any time, so each look checks that.
    let partition = topic.any_partition(asked.partition)?;
    if !partition.is_held_here() {
        return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
    if cx.version() < 10 && topic.config().compression_type == Some(Compression::Zstd) {
        return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    }
    Ok(partition.clone())
}
