//! The topics: what they are, and how to find one.

mod adopt;
mod cache;
mod create;
mod definition;
mod delete;
pub(crate) mod kraft;
mod load;
mod placing;
mod replicas;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kafka_proto::{ErrorCode, TopicId};
use log_store::LogConfig;
use parking_lot::RwLock;

pub(crate) use self::cache::{TopicCache, TopicRef};
pub use self::create::NewTopic;
pub(crate) use self::create::{MAX_NEW_PARTITIONS, check_name, warn_of_old_settings};
pub(crate) use self::definition::Definition;
pub(crate) use self::kraft::{KafkaMetadata, only_version_0};
pub(crate) use self::load::load;
use crate::{Broker, Partition, Refusal, Traffic};

/// Topics that only the broker and its embedder write to start with this.
const OWN_PREFIX: &str = "__amphour_";
const KAFKA_INTERNAL: [&str; 3] =
    ["__consumer_offsets", "__share_group_state", "__transaction_state"];

/// A topic as it was when it was looked up. A change makes a new `Topic` of the same partitions.
#[derive(Debug)]
pub struct Topic {
    name: String,
    pub(crate) definition: Definition,
    config: Arc<LogConfig>,
    partitions: Vec<Partition>,
}

impl Topic {
    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Tells it from an earlier topic of the same name.
    pub fn id(&self) -> TopicId {
        self.definition.id
    }

    /// The settings in force: its own over the broker's defaults.
    pub fn config(&self) -> &LogConfig {
        &self.config
    }

    /// The partitions in order. There is at least one.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// A partition that this node leads.
    pub(crate) fn partition(&self, index: i32) -> Result<&Partition, ErrorCode> {
        let partition = self.any_partition(index)?;
        partition.check_leader_epoch(-1).map(|()| partition)
    }

    /// A partition, wherever it is.
    pub(crate) fn any_partition(&self, index: i32) -> Result<&Partition, ErrorCode> {
        let found = usize::try_from(index).ok().and_then(|index| self.partitions.get(index));
        found.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

/// Whether clients may read the topic but not write to it.
pub fn is_internal(name: &str) -> bool {
    is_own(name) || KAFKA_INTERNAL.contains(&name)
}

/// Whether clients may not create, grow or delete the topic either.
pub(crate) fn is_own(name: &str) -> bool {
    name.starts_with(OWN_PREFIX)
}

#[derive(Debug, Default)]
pub(crate) struct Topics {
    /// Never held across I/O.
    index: RwLock<Index>,
    version: AtomicU64,
}

#[derive(Debug, Default)]
struct Index {
    by_name: BTreeMap<String, Arc<Topic>>,
    by_id: HashMap<TopicId, Arc<Topic>>,
    /// Each name after its [`folded`] form. Two that were found on disk may share that.
    by_folded: BTreeSet<(String, String)>,
    partitions: usize,
    /// That of the topics that have been deleted.
    past_traffic: Traffic,
}

/// Kafka's metrics do not tell '.' from '_', so it refuses names that differ only there.
fn folded(name: &str) -> String {
    name.replace('.', "_")
}

impl Topics {
    pub(crate) fn by_name(&self, name: &str) -> Result<Arc<Topic>, ErrorCode> {
        self.index.read().by_name.get(name).cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(crate) fn by_id(&self, id: TopicId) -> Result<Arc<Topic>, ErrorCode> {
        self.index.read().by_id.get(&id).cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    fn partition_count(&self) -> usize {
        self.index.read().partitions
    }

    /// Rises with every change to any topic.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    /// That of every topic that there has been since the start.
    pub(crate) fn traffic(&self) -> Traffic {
        let index = self.index.read();
        index.past_traffic + index.by_name.values().map(|topic| topic.traffic()).sum()
    }

    /// Gives a topic other settings, from its next operation on.
    pub(crate) fn reconfigure(
        &self,
        topic: &Topic,
        definition: Definition,
        config: Arc<LogConfig>,
    ) -> Result<(), Refusal> {
        let (name, partitions) = (topic.name.clone(), topic.partitions.clone());
        partitions
            .iter()
            .try_for_each(|partition| partition.log().set_config(Arc::clone(&config)))?;
        self.insert(Topic { name, definition, config, partitions });
        Ok(())
    }

    fn remove(&self, topic: &Topic) {
        let mut index = self.index.write();
        index.past_traffic = index.past_traffic + topic.traffic();
        self.version.fetch_add(1, Ordering::SeqCst);
        index.partitions -= index.by_name.remove(&topic.name).map_or(0, |old| old.partitions.len());
        index.by_folded.remove(&(folded(&topic.name), topic.name.clone()));
        index.by_id.remove(&topic.id());
    }

    fn insert(&self, topic: Topic) -> Arc<Topic> {
        let topic = Arc::new(topic);
        let mut index = self.index.write();
        self.version.fetch_add(1, Ordering::SeqCst);
        let old = index.by_name.insert(topic.name.clone(), Arc::clone(&topic));
        index.partitions += topic.partitions.len();
        index.partitions -= old.map_or(0, |old| old.partitions.len());
        index.by_folded.insert((folded(&topic.name), topic.name.clone()));
        index.by_id.insert(topic.id(), Arc::clone(&topic));
        topic
    }
}

impl Broker {
    /// The topic of this name.
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.by_name(name).ok()
    }

    /// The topic, or a refusal that names it.
    pub(crate) fn existing_topic(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        self.topics
            .by_name(name)
            .map_err(|code| Refusal::new(code, format_args!("there is no topic {name}")))
    }

    /// Every topic, in order of name.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.index.read().by_name.values().cloned().collect()
    }
}
