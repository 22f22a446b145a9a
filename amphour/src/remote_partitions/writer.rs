//! A writer: an epoch, the topics that it has been shown to, and the task that sends its batches.

use std::collections::HashMap;
use std::sync::Arc;

use bridge::partitions::{PartitionError, PartitionId, Reply, Writer};
use kafka_client::{Epoch, TopicPartition};
use kafka_proto::Str;
use kafka_proto::record::{BatchBuilder, Producer};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::claim::Claim;
use super::lanes::Lanes;
use super::link::failure;
use super::sender::{Order, Sender};
use super::{Expiry, Outcome, RemotePartitions, now_ms};

pub(super) struct RemoteWriter {
    fences: Arc<Fences>,
    _renewing: AbortOnDropHandle<()>,
}

struct Fences {
    partitions: RemotePartitions,
    claim: Arc<Claim>,
    epoch: Epoch,
    /// How many partitions of each topic have the epoch's marker.
    marked: Mutex<HashMap<Str, i32>>,
    /// A task bounds what it has outstanding, and so this queue.
    orders: mpsc::UnboundedSender<Order>,
}

impl RemoteWriter {
    pub(super) async fn start(
        partitions: &RemotePartitions,
        claim: Arc<Claim>,
        name: &str,
    ) -> Outcome<Self> {
        let link = &partitions.link;
        let expiry = partitions.expiry.of_cluster(link).await?;
        claim.take().await?;
        let epoch = Epoch::take(&link.client, name).await.map_err(failure)?;
        // If there is still no successor, then any that comes will have a later epoch.
        claim.take().await?;
        // If the cluster had forgotten the id, a forerunner's is another, which no marker stops.
        // A node, whose takeovers are routine, waits only if the id is as good as new.
        if link.home.is_none() || epoch.producer().epoch == 0 {
            claim.outwait_forerunner().await;
        }

        let (orders, queue) = mpsc::unbounded_channel();
        let lanes = Lanes::new(epoch.producer(), expiry.memory_ms());
        tokio::spawn(Sender { link: link.apart(), claim: Arc::clone(&claim), lanes }.run(queue));
        let (partitions, marked) = (partitions.clone(), Mutex::default());
        let fences = Arc::new(Fences { partitions, claim, epoch, marked, orders });
        let renewing = tokio::spawn(Arc::clone(&fences).keep_renewed(expiry));
        Ok(Self { fences, _renewing: AbortOnDropHandle::new(renewing) })
    }
}

impl Fences {
    /// An id that the cluster forgot would give a successor no hold on this writer.
    async fn keep_renewed(self: Arc<Self>, expiry: Expiry) {
        loop {
            tokio::time::sleep(expiry.renewal()).await;
            match self.epoch.renew().await {
                Err(error) if !error.is_retriable() => {
                    let _ = self.orders.send(Order::Fail(self.claim.judge(error).await));
                    return;
                }
                _ => {}
            }
        }
    }

    /// Marks the whole topic at once, since a task asks for each of its partitions in turn.
    async fn fence(&self, at: TopicPartition) -> Outcome<i64> {
        let mut marked = self.marked.lock().await;
        let done = marked.get(&at.topic).copied().unwrap_or(0);
        if at.partition >= done {
            let topic = self.partitions.topics.describe(&at.topic).await?;
            let topic = topic.filter(|topic| topic.partitions.get() > at.partition as u32);
            let missing = || PartitionError::Unavailable(format!("{at} does not exist"));
            let topic = topic.ok_or_else(missing)?;
            let count = topic.partitions.get() as i32;
            let new: Vec<_> =
                (done..count).map(|index| TopicPartition::new(at.topic.clone(), index)).collect();
            let marked_ms = now_ms();
            if let Err(error) = self.epoch.mark(&new).await {
                return Err(self.claim.judge(error).await);
            }
            // Only the leader that took the marker, or a later one, has all that came before it.
            let link = &self.partitions.link;
            link.retry(|| link.client.canvass(&at.topic)).await?;
            marked.insert(at.topic.clone(), count);
            let _ =
                self.orders.send(Order::Open { partitions: new, topic_id: topic.id, marked_ms });
        }
        drop(marked);
        self.partitions.link.end_of(&at).await
    }
}

impl Writer for RemoteWriter {
    fn producer(&self) -> Producer {
        self.fences.epoch.producer()
    }

    fn fence(&self, id: &PartitionId) -> Reply<i64> {
        let (fences, at) = (Arc::clone(&self.fences), self.fences.partitions.place(id));
        Box::pin(async move { fences.fence(at).await })
    }

    fn append(&self, id: &PartitionId, batch: BatchBuilder) -> Reply<i64> {
        let at = self.fences.partitions.place(id);
        let (reply, end) = oneshot::channel();
        let _ = self.fences.orders.send(Order::Append { at, batch, reply });
        let stopped = |_| Err(PartitionError::Unavailable("the writer has stopped".into()));
        Box::pin(async move { end.await.unwrap_or_else(stopped) })
    }
}
