//! Raising the group's epoch when something has changed, and computing the targets for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::{Str, TopicId};

use super::assignors::{Assignor, Subscriber};
use super::{Consumer, by_topic};
use crate::groups::record::{
    ConsumerChange, EpochValue, PatternValue, TargetEpochValue, TargetValue,
};
use crate::groups::{Catalog, Turn};
use crate::pattern;

/// The subscribed topics that exist, with their ids and partition counts.
type Topics = BTreeMap<Str, (TopicId, i32)>;

impl Consumer {
    /// Brings the targets up to date. It costs next to nothing if they are.
    pub(super) fn retarget(
        &mut self,
        turn: &mut Turn<'_>,
        catalog: &dyn Catalog,
        subscriptions_changed: bool,
    ) {
        // Read first, so that a topic which changes meanwhile is looked at again.
        let version = Some(catalog.version());
        let catalog_changed = std::mem::replace(&mut self.catalog_seen, version) != version;
        let is_behind = self.target_epoch < self.epoch;
        if !(subscriptions_changed || catalog_changed || is_behind) {
            return;
        }
        let matches_changed = self.match_patterns(turn, catalog, catalog_changed);
        let names: BTreeSet<&Str> = self.subscribed_topics().collect();
        let found = |name: &Str| Some((name.clone(), catalog.find(name)?));
        let topics: Topics = names.into_iter().filter_map(found).collect();

        let topics_hash = hash(&topics);
        let topics_changed = matches_changed || topics_hash != self.topics_hash;
        if subscriptions_changed || topics_changed {
            // An epoch that has no targets yet can stand for the new topics as well.
            let epoch = self.epoch.saturating_add((subscriptions_changed || !is_behind).into());
            self.write(turn, ConsumerChange::Epoch(Some(EpochValue { epoch, topics_hash })));
        }
        if self.target_epoch < self.epoch {
            self.assign(turn, &topics);
        }
    }

    /// The one that most members ask for.
    pub(super) fn assignor(&self) -> Assignor {
        let votes = |assignor: &Assignor| {
            let asked = self.members.values().map(|member| member.profile.assignor.as_deref());
            Reverse(asked.filter(|&name| name == Some(assignor.name())).count())
        };
        Assignor::ALL.into_iter().min_by_key(votes).expect("there are assignors")
    }

    pub(super) fn drop_unused_patterns(&mut self, turn: &mut Turn<'_>) {
        let used = self.patterns_in_use();
        let unused: Vec<Str> =
            self.patterns.keys().filter(|p| !used.contains(*p)).cloned().collect();
        unused.into_iter().for_each(|text| self.write(turn, ConsumerChange::Pattern(text, None)));
    }

    fn patterns_in_use(&self) -> BTreeSet<Str> {
        let given = self.members.values().filter_map(|member| member.profile.pattern.clone());
        given.filter(|text| !text.is_empty()).collect()
    }

    /// Finds the topics of the new patterns, or of all. Says whether any pattern's have changed.
    fn match_patterns(&mut self, turn: &mut Turn<'_>, catalog: &dyn Catalog, all: bool) -> bool {
        self.drop_unused_patterns(turn);
        let (mut names, mut changed) = (None, false);
        for text in self.patterns_in_use() {
            if !all && self.patterns.contains_key(&text) {
                continue;
            }
            // One that Kafka accepted and we cannot keeps the topics that Kafka found for it.
            let Ok(regex) = pattern::compile(&text) else { continue };
            let names = names.get_or_insert_with(|| catalog.names());
            let topics: Vec<Str> = names.iter().filter(|n| regex.is_match(n)).cloned().collect();
            if self.patterns.get(&text) != Some(&topics) {
                let written_ms = turn.step.now.wall_ms;
                let value = PatternValue { topics, metadata_offset: 0, written_ms };
                self.write(turn, ConsumerChange::Pattern(text, Some(value)));
                changed = true;
            }
        }
        changed
    }

    fn assign(&mut self, turn: &mut Turn<'_>, topics: &Topics) {
        let nothing = BTreeSet::new();
        let subscribers = self.members.iter().map(|(id, member)| Subscriber {
            id,
            instance_id: member.profile.instance_id.as_ref(),
            topics: self.topics_of(member).filter_map(|name| Some(topics.get(name)?.0)).collect(),
            previous: self.targets.get(id).unwrap_or(&nothing),
        });
        let subscribers: Vec<_> = subscribers.collect();
        let targets = self.assignor().assign(&subscribers, &topics.values().copied().collect());

        let moved = self
            .members
            .keys()
            .zip(targets)
            .filter(|(id, target)| self.targets.get(*id) != Some(target));
        let moved =
            moved.map(|(id, target)| (id, Some(TargetValue { partitions: by_topic(&target) })));
        let strays = self.targets.keys().filter(|id| !self.members.contains_key(*id));
        let changes: Vec<_> = (moved.chain(strays.map(|id| (id, None))))
            .map(|(id, value)| ConsumerChange::Target(id.clone(), value))
            .collect();
        changes.into_iter().for_each(|change| self.write(turn, change));

        let (epoch, count) = (self.epoch, self.members.len());
        let value = TargetEpochValue { epoch, written_ms: turn.step.now.wall_ms };
        self.write(turn, ConsumerChange::TargetEpoch(Some(value)));
        tracing::debug!("group {:?} begins epoch {epoch} with {count} members", turn.group);
    }
}

/// FNV-1a, and 0 for no topics. Kafka's differs, so moving between the two costs a group one epoch.
fn hash(topics: &Topics) -> i64 {
    let mix = |hash: i64, byte: u8| (hash ^ i64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let bytes = topics
        .values()
        .flat_map(|(id, count)| id.as_bytes().iter().copied().chain(count.to_be_bytes()));
    if topics.is_empty() { 0 } else { bytes.fold(0xcbf2_9ce4_8422_2325_u64.cast_signed(), mix) }
}
