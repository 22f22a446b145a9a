//! A broker in memory that keeps the contract of `Partitions` and nothing more: what is not
//! committed is lost in a crash, and what no one asked to be durable is lost in a power cut.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use bridge::config::TopicCreation;
use bridge::partitions::{Consumer, PartitionError, PartitionId, Partitions, Reply, Topic, Writer};
use bytes::Bytes;
use kafka_proto::TopicId;
use kafka_proto::record::{Batch, BatchBuilder, Producer};
use tokio::sync::{oneshot, watch};

type Answer = oneshot::Sender<Result<i64, PartitionError>>;

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) batches: Vec<Batch>,
    pub(crate) end: i64,
    pub(crate) durable: i64,
    /// While this is set, appends wait here.
    pub(crate) stalled: Option<Vec<(Batch, Answer)>>,
    /// Makes the next append fail, and says whether it is stored all the same.
    pub(crate) next_fails: Option<bool>,
    /// For each producer id, its epoch and whether its appends have all succeeded.
    fences: HashMap<i64, (i16, bool)>,
}

impl Log {
    pub(crate) fn push(&mut self, batch: &Batch) -> i64 {
        let bytes = [&self.end.to_be_bytes(), &batch.as_bytes()[8..]].concat();
        let batch = Batch::parse(Bytes::from(bytes)).unwrap();
        self.end = batch.header().next_offset();
        self.batches.push(batch);
        self.end
    }

    pub(crate) fn release(&mut self) {
        for (batch, answer) in self.stalled.take().into_iter().flatten() {
            let _ = answer.send(Ok(self.push(&batch)));
        }
    }

    pub(crate) fn waiting_bytes(&self) -> Vec<usize> {
        self.stalled.iter().flatten().map(|(batch, _)| batch.header().size).collect()
    }
}

pub(crate) struct TopicState {
    id: TopicId,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) logs: Vec<Log>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) topics: BTreeMap<String, TopicState>,
    pub(crate) holds: BTreeMap<String, Vec<(PartitionId, i64)>>,
    /// The topics that nothing can be made durable in for now.
    pub(crate) stalled_syncs: HashSet<String>,
    producers: HashMap<String, Producer>,
    last_id: i64,
}

impl State {
    pub(crate) fn create(&mut self, name: &str, partitions: usize) -> &mut TopicState {
        self.last_id += 1;
        let id = TopicId::from_bytes(i128::from(self.last_id).to_le_bytes());
        let topic = TopicState { id, settings: BTreeMap::new(), logs: Vec::new() };
        let topic = self.topics.entry(name.to_owned()).or_insert(topic);
        topic.logs.resize_with(partitions.max(topic.logs.len()), Log::default);
        topic
    }

    pub(crate) fn log(&mut self, topic: &str, index: usize) -> &mut Log {
        &mut self.topics.get_mut(topic).unwrap().logs[index]
    }

    fn find(&mut self, partition: &PartitionId) -> Result<&mut Log, PartitionError> {
        (self.topics.get_mut(&*partition.topic))
            .and_then(|topic| topic.logs.get_mut(partition.index as usize))
            .ok_or_else(|| PartitionError::Unavailable(format!("there is no {partition}")))
    }

    fn describe(&self, name: &str) -> Option<Topic> {
        let TopicState { id, settings, logs } = self.topics.get(name)?;
        Some(Topic {
            id: *id,
            partitions: NonZeroU32::new(logs.len() as u32).unwrap(),
            max_batch_bytes: settings
                .get("max.message.bytes")
                .map_or(1_048_588, |it| it.parse().unwrap()),
            compacted: settings.get("cleanup.policy").is_some_and(|it| it == "compact"),
        })
    }

    /// Ends the process. In each partition, `keep` chooses how many unsynced batches survive.
    pub(crate) fn crash(&mut self, mut keep: impl FnMut(usize) -> usize) {
        for log in self.topics.values_mut().flat_map(|topic| &mut topic.logs) {
            let synced = log.batches.partition_point(|it| it.header().base_offset < log.durable);
            log.batches.truncate(synced + keep(log.batches.len() - synced));
            let end = log.batches.last().map_or(0, |it| it.header().next_offset()).max(log.durable);
            *log = Log {
                batches: std::mem::take(&mut log.batches),
                end,
                durable: end,
                ..Log::default()
            };
        }
        self.holds.clear();
        self.stalled_syncs.clear();
        self.producers.clear();
    }

    /// Removes, as the most eager retention would, every batch that nobody holds.
    pub(crate) fn clean(&mut self, topic: &str) {
        for (index, log) in (0..).zip(&mut self.topics.get_mut(topic).unwrap().logs) {
            let holds = self.holds.values().flatten();
            let held = holds.filter(|(it, _)| *it == PartitionId::new(topic, index)).map(|it| it.1);
            let from = held.min().unwrap_or(i64::MAX);
            log.batches.retain(|batch| batch.header().last_offset() >= from);
            log.durable = log.end;
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Model(Arc<watch::Sender<State>>);

impl Model {
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(change(state)));
        result.unwrap()
    }

    fn now<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut State) -> Result<T, PartitionError>,
    ) -> Reply<T> {
        Box::pin(std::future::ready(self.with(act)))
    }

    /// Acts as soon as `is_ready` holds.
    fn later<T: Send + 'static>(
        &self,
        is_ready: impl Fn(&State) -> bool + Send + 'static,
        act: impl FnOnce(&mut State) -> Result<T, PartitionError> + Send + 'static,
    ) -> Reply<T> {
        let model = self.clone();
        Box::pin(async move {
            drop(model.0.subscribe().wait_for(is_ready).await);
            model.with(act)
        })
    }
}

impl Partitions for Model {
    fn describe(&self, topic: &str) -> Reply<Option<Topic>> {
        self.now(|state| Ok(state.describe(topic)))
    }

    fn create(&self, topic: &str, creation: &TopicCreation) -> Reply<Topic> {
        self.now(|state| {
            if creation.replication_factor.is_some_and(|replicas| replicas > 1) {
                return Err(PartitionError::Refused("there is only one broker".into()));
            }
            if !state.topics.contains_key(topic) {
                let partitions = creation.partitions.unwrap_or(1) as usize;
                state.create(topic, partitions).settings = creation.settings.clone();
            }
            Ok(state.describe(topic).unwrap())
        })
    }

    fn offsets(&self, partition: &PartitionId) -> Reply<Range<i64>> {
        self.now(|state| {
            let log = state.find(partition)?;
            Ok(log.batches.first().map_or(log.end, |it| it.header().base_offset)..log.end)
        })
    }

    fn read(&self, partition: &PartitionId, offset: i64, _: usize) -> Reply<Bytes> {
        self.now(|state| {
            let batches = &state.find(partition)?.batches;
            let first = batches.partition_point(|batch| batch.header().last_offset() < offset);
            Ok(batches[first..]
                .iter()
                .take(3)
                .map(Batch::as_bytes)
                .collect::<Vec<_>>()
                .concat()
                .into())
        })
    }

    fn durable(&self, partition: &PartitionId, end: i64) -> Reply<()> {
        let (topic, partition) = (partition.topic.clone(), partition.clone());
        self.later(
            move |state| !state.stalled_syncs.contains(&*topic),
            move |state| state.find(&partition).map(|log| log.durable = log.durable.max(end)),
        )
    }

    fn hold(&self, holder: &str, from: &[(PartitionId, i64)]) {
        self.with(|state| state.holds.insert(holder.to_owned(), from.to_vec()));
    }

    fn writer(&self, name: &str) -> Reply<Arc<dyn Writer>> {
        self.now(|state| {
            state.last_id += 1;
            let first = Producer { id: state.last_id, epoch: -1 };
            let producer = state.producers.entry(name.to_owned()).or_insert(first);
            producer.epoch += 1;
            Ok(Arc::new(ModelWriter { model: self.clone(), producer: *producer }) as _)
        })
    }

    fn consumer(&self, _: &str) -> Arc<dyn Consumer> {
        unreachable!("only a sink consumes")
    }
}

struct ModelWriter {
    model: Model,
    producer: Producer,
}

impl Writer for ModelWriter {
    fn producer(&self) -> Producer {
        self.producer
    }

    fn fence(&self, partition: &PartitionId) -> Reply<i64> {
        let (Producer { id, epoch }, queued, partition) =
            (self.producer, partition.clone(), partition.clone());
        let is_drained = move |state: &State| {
            let log =
                state.topics.get(&*queued.topic).and_then(|it| it.logs.get(queued.index as usize));
            log.is_none_or(|log| log.waiting_bytes().is_empty())
        };
        self.model.later(is_drained, move |state| {
            let log = state.find(&partition)?;
            log.fences.insert(id, (epoch, true));
            Ok(log.end)
        })
    }

    fn append(&self, partition: &PartitionId, mut batch: BatchBuilder) -> Reply<i64> {
        batch.set_producer(self.producer, 0);
        let (batch, (answer, answered)) = (batch.finish().unwrap(), oneshot::channel());
        let unavailable = |why| PartitionError::Unavailable(format!("{partition}: {why}"));
        let queued = self.model.with(|state| {
            let limit = state.describe(&partition.topic).map_or(0, |topic| topic.max_batch_bytes);
            let log = state.find(partition)?;
            let (epoch, is_unbroken) =
                log.fences.get_mut(&self.producer.id).ok_or(unavailable("not fenced"))?;
            if *epoch != self.producer.epoch {
                return Err(PartitionError::Fenced(format!(
                    "{partition}: a later writer took over"
                )));
            }
            if !std::mem::take(is_unbroken) {
                return Err(unavailable("out of sequence"));
            }
            if batch.header().size > limit {
                return Err(PartitionError::Refused(format!(
                    "{partition}: the batch is too large"
                )));
            }
            if let Some(is_stored) = log.next_fails.take() {
                is_stored.then(|| log.push(&batch));
                return Err(unavailable("the write timed out"));
            }
            *is_unbroken = true;
            match &mut log.stalled {
                Some(waiting) => waiting.push((batch, answer)),
                None => drop(answer.send(Ok(log.push(&batch)))),
            }
            Ok(())
        });
        let lost = unavailable("the broker has gone");
        Box::pin(async move {
            queued?;
            answered.await.unwrap_or(Err(lost))
        })
    }
}
