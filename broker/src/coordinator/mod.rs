//! The shell that the group and transaction coordinators share.
//!
//! A coordinator is a [`Machine`], with one instance for each partition of a compacted internal
//! topic, on the node that leads that partition. The shell owns the clock and the disk. It creates
//! the topic when that is first needed. A lone node loads a [`Shard`] then too, and a node of a
//! cluster when it comes to lead. A request waits for that rather than being told to try again.

mod batches;
mod machine;
mod post;
mod shard;
mod succession;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use kafka_proto::ErrorCode;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use self::machine::{Machine, Now, Step};
use self::post::Post;
pub(crate) use self::shard::{Shard, sleep_until};
use crate::{Broker, Config, NewTopic, Partition, Topic, status};

/// How long a request waits for a new leader to have all its records committed.
const PATIENCE: Duration = Duration::from_secs(1);

/// The shards of one coordinator.
pub(crate) struct Coordinator<M: Machine> {
    /// By partition.
    posts: Mutex<HashMap<i32, Arc<Post<M>>>>,
    /// Since when clients could have called.
    opened: Mutex<Instant>,
    stopping: CancellationToken,
}

impl Broker {
    /// Clients can call from now on. Their silence so far was no fault of theirs.
    pub(crate) fn start_coordinators(self: &Arc<Self>) {
        *self.groups.opened.lock() = self.config.clock.monotonic();
        let Some(cluster) = self.cluster() else { return };
        let (broker, shared) = (Arc::clone(self), Arc::clone(cluster));
        cluster.spawn(async move {
            tokio::join!(
                broker.groups.follow_leaders(&broker, &shared),
                broker.groups.doubt_while_cut_off(&broker, &shared),
                broker.transactions.coordinator.follow_leaders(&broker, &shared),
                crate::transactions::abort_orphans(&broker, &shared),
            );
        });
    }
}

impl<M: Machine> Coordinator<M> {
    pub(crate) fn new(config: &Config) -> Self {
        let (opened, stopping) = (Mutex::new(config.clock.monotonic()), CancellationToken::new());
        Self { posts: Mutex::default(), opened, stopping }
    }

    /// The shard that has `key`.
    pub(crate) async fn shard_for(
        &self,
        broker: &Arc<Broker>,
        key: &str,
    ) -> Result<Shard<M>, ErrorCode> {
        self.shard(broker, self.partition_for(broker, key).await?).await
    }

    /// The partition that has `key`. It creates the topic if need be.
    pub(crate) async fn partition_for(
        &self,
        broker: &Arc<Broker>,
        key: &str,
    ) -> Result<i32, ErrorCode> {
        Ok(place(key, topic::<M>(broker).await?.partitions().len() as i32))
    }

    /// The node that leads that partition, as this one last heard.
    pub(crate) async fn node_for(&self, broker: &Arc<Broker>, key: &str) -> Result<i32, ErrorCode> {
        let topic = topic::<M>(broker).await?;
        let partition = topic.any_partition(place(key, topic.partitions().len() as i32))?;
        partition.placement().leader.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
    }

    /// Every shard of this node that may hold anything. It creates nothing.
    pub(crate) async fn shards(&self, broker: &Arc<Broker>) -> Vec<Result<Shard<M>, ErrorCode>> {
        join_all(self.in_use(broker).into_iter().map(|index| self.shard(broker, index))).await
    }

    /// The same, but for those that cannot be loaded or whose loading drags on.
    pub(crate) async fn loaded(&self, broker: &Arc<Broker>) -> Vec<Shard<M>> {
        let load = |index| tokio::time::timeout(status::PATIENCE, self.shard(broker, index));
        let shards = join_all(self.in_use(broker).into_iter().map(load)).await;
        shards.into_iter().flatten().flatten().collect()
    }

    /// The shard of one partition of the topic.
    pub(crate) async fn shard(
        &self,
        broker: &Arc<Broker>,
        index: i32,
    ) -> Result<Shard<M>, ErrorCode> {
        let topic = broker.topics.by_name(M::TOPIC)?;
        let partition = topic.any_partition(index)?;
        succession::await_leading(broker, partition).await;
        self.post(broker, index, partition).ok_or(ErrorCode::NOT_COORDINATOR)?.shard().await
    }

    /// Ends the timers and turns every request away.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    fn in_use(&self, broker: &Broker) -> Vec<i32> {
        let (topic, posts) = (broker.topic(M::TOPIC), self.posts.lock());
        let partitions = topic.iter().flat_map(|topic| topic.partitions()).zip(0..);
        let is_in_use = |(partition, index): &(&Partition, i32)| match broker.cluster() {
            Some(_) => succession::is_ours(broker, partition),
            None => posts.contains_key(index) || !partition.offsets().is_ok_and(|it| it.is_empty()),
        };
        partitions.filter(is_in_use).map(|(_, index)| index).collect()
    }

    /// Gives up a post whose epoch is over, and takes one up if this node leads the partition.
    fn post(
        &self,
        broker: &Arc<Broker>,
        index: i32,
        partition: &Partition,
    ) -> Option<Arc<Post<M>>> {
        let mut posts = self.posts.lock();
        if let Some(post) = posts.get(&index).filter(|post| post.is_held()) {
            return Some(Arc::clone(post));
        }
        if let Some(lost) = posts.remove(&index) {
            lost.ended.cancel();
        }
        let leader_epoch = partition.epoch_led().filter(|_| !self.stopping.is_cancelled())?;
        // In a cluster, they may have been calling another node.
        let opened = broker.cluster().is_none().then(|| *self.opened.lock());
        let led = (index, partition.clone(), leader_epoch);
        let post = Post::take_up(broker, led, opened, self.stopping.child_token());
        posts.insert(index, Arc::clone(&post));
        Some(post)
    }
}

impl<M: Machine> Drop for Coordinator<M> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<M: Machine> fmt::Debug for Coordinator<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Coordinator").field(&M::TOPIC).finish()
    }
}

async fn topic<M: Machine>(broker: &Arc<Broker>) -> Result<Arc<Topic>, ErrorCode> {
    if let Some(topic) = broker.topic(M::TOPIC) {
        return Ok(topic);
    }
    if broker.cluster().is_some_and(|cluster| !cluster.is_in_touch()) {
        return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
    let (partitions, mut settings) = M::layout(&broker.config.settings);
    settings.insert("cleanup.policy".into(), "compact".into());
    let new = NewTopic { partitions: Some(partitions), settings, ..NewTopic::new(M::TOPIC) };
    match broker.create_topic(new).await {
        Ok(topic) => Ok(topic),
        Err(refusal) => {
            // Another request may have been quicker.
            let topic = broker.topic(M::TOPIC).ok_or_else(|| {
                tracing::warn!("cannot create {}: {refusal}", M::TOPIC);
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            })?;
            broker.first_leaders(&topic).await;
            Ok(topic)
        }
    }
}

/// Where Kafka puts a key: by Java's hash of the string, which is over its UTF-16 code units.
fn place(key: &str, partitions: i32) -> i32 {
    let step = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    key.encode_utf16().fold(0, step).checked_abs().unwrap_or(0) % partitions
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use platform::SimFileSystem;

    use super::*;

    #[tokio::test]
    async fn a_machine_that_has_panicked_is_replaced() {
        let mut config = Config::new("/data");
        config.fs = Arc::new(SimFileSystem::new(1));
        let broker = Broker::open(config).unwrap();
        let first = broker.groups.shard_for(&broker, "g").await.unwrap();
        assert!(
            catch_unwind(AssertUnwindSafe(|| first.run::<()>(|_, _| panic!("a bug")))).is_err()
        );
        assert_eq!(first.run(|_, _| ()).await, Err(ErrorCode::NOT_COORDINATOR));
        assert_eq!(broker.in_group("g", |_, _| ()).await, Ok(()));
    }

    #[test]
    fn keys_are_placed_by_javas_string_hash() {
        // Java gives 99162322, -1880044555 and 1772899, and for the last its least integer.
        let keys = ["hello", "Hello, world!", "\u{1F600}", "polygenelubricants"];
        assert_eq!(keys.map(|key| place(key, 50)), [22, 5, 49, 0]);
    }
}
