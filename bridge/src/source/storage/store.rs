//! One connector's checkpoints, wherever its settings say that they live.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use kafka_proto::record::Producer;
use parking_lot::Mutex;
use platform::{FileSystem, OpenMode};

use super::bookmark_log::{self, BookmarkLog, Found};
use super::{Checkpoint, Checkpoints, Stamp, positions_topic};
use crate::config::{self, BookmarkStore, SourceConfig, Subscription};
use crate::partitions::{PartitionId, Writer};
use crate::positions;
use crate::source::mode::Mode;
use crate::source::{Context, SourceError};

/// The latest checkpoints. For a `memory` bookmark store, this is all there is.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    checkpoints: Checkpoints,
    /// Batches without a position header leave what it would have said here: for each task, those
    /// since its checkpoint, in the order in which they were appended.
    stamps: BTreeMap<u32, VecDeque<(Producer, PartitionId, Stamp)>>,
}

pub(crate) struct Store {
    context: Context,
    connector: String,
    memory: Arc<Mutex<Memory>>,
    /// Held throughout a write, so that the topic, the memory and the file change in one order.
    topic: Option<tokio::sync::Mutex<Option<Arc<dyn Writer>>>>,
    log: Option<Arc<Mutex<LogKeeper>>>,
}

struct LogKeeper {
    log: BookmarkLog,
    /// So that a lasting fault is reported once.
    last_fault: Option<String>,
}

impl Store {
    /// Takes a connector's checkpoints over from whoever wrote them last.
    pub(crate) async fn open(
        context: &Context,
        config: &SourceConfig,
    ) -> Result<Self, SourceError> {
        let mode = Mode::of(config);
        if !mode.is_durable() {
            let memory =
                if mode == Mode::Memory { context.memory(&config.name) } else { Arc::default() };
            let (context, connector) = (context.clone(), config.name.clone());
            return Ok(Self { context, connector, memory, topic: None, log: None });
        }
        let writer = positions::take_over(context.partitions(), &config.name).await?;
        let mut store = Self::in_topic(context, &config.name, Self::read(context, config).await?);
        store.topic = Some(Some(writer).into());
        store.log = log_of(config).map(|settings| {
            let now = context.clock().monotonic();
            let log = BookmarkLog::new(settings.path.clone(), settings.prune_interval, now);
            Arc::new(Mutex::new(LogKeeper { log, last_fault: None }))
        });
        Ok(store)
    }

    /// A store for checkpoints that have been read from the topic.
    pub(super) fn in_topic(context: &Context, connector: &str, checkpoints: Checkpoints) -> Self {
        Self {
            context: context.clone(),
            connector: connector.to_owned(),
            memory: Arc::new(Mutex::new(Memory { checkpoints, ..Memory::default() })),
            topic: Some(None.into()),
            log: None,
        }
    }

    /// A store whose contents are about to be replaced, and need not be readable.
    pub(crate) async fn open_to_reset(
        context: &Context,
        config: &SourceConfig,
    ) -> Result<Self, SourceError> {
        match Self::open(context, config).await {
            Err(SourceError::Unreadable(_)) => {
                let mut stored = positions_topic::read(context.partitions()).await?;
                let store = Self::in_topic(context, &config.name, Checkpoints::new());
                let tasks = stored.remove(&config.name).unwrap_or_default().into_keys();
                let fresh =
                    Checkpoint::fresh(config).into_iter().map(|(task, it)| (task, Some(it)));
                store.write(tasks.map(|task| (task, None)).chain(fresh).collect(), 0).await?;
                Self::open(context, config).await
            }
            opened => opened,
        }
    }

    /// A connector's checkpoints, without disturbing its tasks.
    pub(crate) async fn read(
        context: &Context,
        config: &SourceConfig,
    ) -> Result<Checkpoints, SourceError> {
        if !Mode::of(config).is_durable() {
            return Ok(context.memory(&config.name).lock().checkpoints.clone());
        }
        let mut stored = positions_topic::read(context.partitions()).await?;
        match (stored.remove(&config.name).filter(|tasks| !tasks.is_empty()), log_of(config)) {
            (Some(encoded), _) => positions_topic::decode(&encoded),
            (None, None) => Ok(Checkpoints::new()),
            (None, Some(settings)) => {
                let path = settings.path.clone();
                let mut copy =
                    with_files(context, move |files| bookmark_log::read(files, &path)).await?;
                // Paths get reused, and another topic's position would skip this one's history.
                copy.retain(|_, checkpoint| checkpoint.share.topic == config.amps_topic);
                Ok(copy)
            }
        }
    }

    /// A file that is not ours where `config` names its bookmark log, if there is one.
    pub(crate) async fn foreign_log(context: &Context, config: &SourceConfig) -> Option<PathBuf> {
        let settings = log_of(config)?;
        let paths = [settings.written_path.clone(), settings.path.clone()];
        with_files(context, move |files| {
            // One that we may not even read is no more ours.
            paths.into_iter().find(|path| {
                matches!(
                    bookmark_log::examine(files, path, OpenMode::Read),
                    Ok(Found::Foreign) | Err(_)
                ) && files.metadata(path).is_ok()
            })
        })
        .await
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// The name under which a task writes, and holds cleaning back.
    pub(crate) fn writer_name(&self, task: u32) -> String {
        format!("amphour-task-{}-{task}", self.connector)
    }

    pub(crate) fn all(&self) -> Checkpoints {
        self.memory.lock().checkpoints.clone()
    }

    pub(crate) fn get(&self, task: u32) -> Option<Checkpoint> {
        self.memory.lock().checkpoints.get(&task).cloned()
    }

    /// Remembers a batch that is about to be appended without a position header.
    pub(crate) fn note_batch(&self, task: u32, by: Producer, partition: PartitionId, stamp: Stamp) {
        self.memory.lock().stamps.entry(task).or_default().push_back((by, partition, stamp));
    }

    /// How many batches have been noted since the task's checkpoint.
    pub(crate) fn noted(&self, task: u32) -> usize {
        self.memory.lock().stamps.get(&task).map_or(0, VecDeque::len)
    }

    pub(super) fn noted_for(&self, task: u32, by: Producer, partition: &PartitionId) -> Vec<Stamp> {
        let memory = self.memory.lock();
        let noted = memory.stamps.get(&task).into_iter().flatten();
        noted.filter(|it| (it.0, &it.1) == (by, partition)).map(|it| it.2.clone()).collect()
    }

    /// Durably stores a checkpoint that accounts for the first `noted` batches since the last.
    pub(crate) async fn save(
        &self,
        checkpoint: Checkpoint,
        noted: usize,
    ) -> Result<(), SourceError> {
        let is_new = self.get(checkpoint.task).as_ref() != Some(&checkpoint);
        self.write(Vec::from_iter(is_new.then_some((checkpoint.task, Some(checkpoint)))), noted)
            .await
    }

    /// Durably replaces the checkpoints of all tasks at once.
    pub(crate) async fn replace(&self, mut checkpoints: Checkpoints) -> Result<(), SourceError> {
        let mut changes: Vec<_> =
            self.all().into_keys().map(|it| (it, checkpoints.remove(&it))).collect();
        changes.extend(checkpoints.into_iter().map(|(task, checkpoint)| (task, Some(checkpoint))));
        self.write(changes, 0).await
    }

    async fn write(
        &self,
        changes: Vec<(u32, Option<Checkpoint>)>,
        noted: usize,
    ) -> Result<(), SourceError> {
        let partitions = self.context.partitions();
        let mut topic = match &self.topic {
            Some(topic) => Some(topic.lock().await),
            None => None,
        };
        if let Some(slot) = topic.as_deref_mut().filter(|_| !changes.is_empty()) {
            // After a failure the writer stays taken, and its successor's fence settles the doubt.
            let writer = match slot.take() {
                Some(writer) => writer,
                None => positions::take_over(partitions, &self.connector).await?,
            };
            let now_ms = self.context.clock().wall_ms();
            positions_topic::write(partitions, &*writer, &self.connector, &changes, now_ms).await?;
            *slot = Some(writer);
        }
        for (task, checkpoint) in changes {
            self.hold(task, checkpoint.as_ref());
            let Memory { checkpoints, stamps } = &mut *self.memory.lock();
            let stamps = stamps.entry(task).or_default();
            let is_complete = checkpoint.as_ref().is_none_or(|it| it.writing.is_none());
            stamps.drain(..if is_complete { stamps.len() } else { noted.min(stamps.len()) });
            match checkpoint {
                Some(checkpoint) => checkpoints.insert(task, checkpoint),
                None => checkpoints.remove(&task),
            };
        }
        self.update_log(false).await;
        Ok(())
    }

    /// Keeps the cleaner away from the batches that recovery would need with this checkpoint.
    pub(super) fn hold(&self, task: u32, checkpoint: Option<&Checkpoint>) {
        let writing = checkpoint.and_then(|checkpoint| checkpoint.writing.as_ref());
        let from: Vec<_> = writing.into_iter().flat_map(|writing| writing.partitions()).collect();
        self.context.partitions().hold(&self.writer_name(task), &from);
        self.context.note_hold(&self.connector, task, from);
    }

    /// The file is only a copy, so its troubles stop nothing.
    pub(crate) async fn update_log(&self, closing: bool) {
        let Some(keeper) = self.log.clone() else { return };
        let (memory, connector) = (self.memory.clone(), self.connector.clone());
        let now = self.context.clock().monotonic();
        with_files(&self.context, move |files| {
            let LogKeeper { log, last_fault } = &mut *keeper.lock();
            let checkpoints = memory.lock().checkpoints.clone();
            let fault =
                log.update(files, &checkpoints, now, closing).err().map(|it| it.to_string());
            if let Some(fault) = fault.as_ref().filter(|_| fault != *last_fault) {
                let path = log.path().display();
                tracing::warn!(
                    "connector {connector}: no copy of its position is kept in {path}: {fault}"
                );
            }
            *last_fault = fault;
        })
        .await;
    }
}

fn log_of(config: &SourceConfig) -> Option<&config::BookmarkLog> {
    match &config.subscription {
        Subscription::Bookmark(bookmark) if Mode::of(config) == Mode::Logged => {
            match &bookmark.store {
                BookmarkStore::Logged(settings) => Some(settings),
                BookmarkStore::Memory => None,
            }
        }
        _ => None,
    }
}

/// Runs file work where it cannot stall the runtime.
async fn with_files<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce(&dyn FileSystem) -> T + Send + 'static,
) -> T {
    let files = context.files();
    match tokio::task::spawn_blocking(move || work(&*files)).await {
        Ok(result) => result,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and this task with it.
            Err(_) => std::future::pending().await,
        },
    }
}
