//! What the tasks of one connector share, and what has to happen before any of them runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::ledger::{Held, Mirror};
use super::mode::{self, Mode};
use super::status::Report;
use super::storage::{Checkpoint, Checkpoints, Store};
use super::task::{self, Outcome, Task};
use super::{Context, SourceError, handover};
use crate::config::{SourceConfig, StartBookmark, Subscription};
use crate::crew::Supervisor;
use crate::partitions::{PartitionId, Partitions};
use crate::scan::scan;

pub(super) struct Connector {
    pub(super) config: Arc<SourceConfig>,
    pub(super) context: Context,
    pub(super) reports: Vec<Report>,
    pub(super) held: Arc<Mutex<Held>>,
    pub(super) mirror: Arc<Mutex<Mirror>>,
    /// The topics that have been written to since this was last emptied.
    pub(super) written: Mutex<BTreeSet<String>>,
    /// The topics in which records are to be expected, because they may be this connector's own.
    claimed: Mutex<BTreeSet<String>>,
    store: OnceCell<Store>,
}

impl Supervisor for Connector {
    fn context(&self) -> &Context {
        &self.context
    }

    fn reports(&self) -> &[Report] {
        &self.reports
    }

    async fn supervise(&self, id: u32, stop: &CancellationToken) -> Option<String> {
        task::supervise(self, id, stop).await.map(|error| error.to_string())
    }
}

impl Connector {
    pub(super) fn new(config: SourceConfig, context: Context) -> Self {
        let report = |task| Report::new(&config.name, task, mode::guarantee(&config));
        Self {
            reports: (0..config.tasks).map(report).collect(),
            config: config.into(),
            context,
            held: Arc::default(),
            mirror: Arc::default(),
            written: Mutex::default(),
            claimed: Mutex::default(),
            store: OnceCell::new(),
        }
    }

    pub(super) fn prepared(&self) -> Option<&Store> {
        self.store.get()
    }

    /// Gives a store with a checkpoint for each task, or `None` if told to stop. The first task to
    /// ask does the work, and the others wait.
    pub(super) async fn prepare(
        &self,
        report: &Report,
        stop: &CancellationToken,
    ) -> Result<Option<&Store>, SourceError> {
        let open = async || self.open_store(report, stop).await.map_err(Some)?.ok_or(None);
        match self.store.get_or_try_init(open).await {
            Ok(store) => Ok(Some(store)),
            Err(error) => error.map_or(Ok(None), Err),
        }
    }

    async fn open_store(
        &self,
        report: &Report,
        stop: &CancellationToken,
    ) -> Result<Option<Store>, SourceError> {
        if stop.is_cancelled() {
            return Ok(None);
        }
        let store = Store::open(&self.context, &self.config).await?;
        let stored = store.all();
        let is_usable =
            !stored.is_empty() && stored.values().all(|it| it.mode == Mode::of(&self.config));
        let mut checkpoints = if is_usable { stored } else { Checkpoint::fresh(&self.config) };
        self.guard_first_replay(&mut checkpoints).await?;
        // Those from the bookmark log have to reach the topic together, or some would seem not to exist.
        store.replace(checkpoints).await?;
        self.claim(&self.config.route(&self.config.amps_topic));

        let task = |id| Task { id, connector: self, store: &store, report, stop, cut: None };
        for id in store.all().into_keys() {
            let checkpoint = task(id).recover().await?;
            checkpoint.layout.routing.topics.keys().for_each(|topic| self.claim(topic));
        }
        let former = store.all();
        if handover::fits(&former, &self.config) {
            return Ok(Some(store));
        }

        let cut = handover::cut(&former);
        for (&id, _) in former.iter().filter(|(_, it)| handover::is_behind(it, &cut)) {
            match (Task { cut: Some(&cut), ..task(id) }).run().await {
                Ok(Outcome::Finished) => {}
                Ok(Outcome::Stopped) => return Ok(None),
                Err(error @ SourceError::Partitions(_)) => return Err(error),
                Err(cause) => return Err(SourceError::Handover { task: id, cause: cause.into() }),
            }
        }
        store.replace(handover::successors(&store.all(), &self.config)?).await?;
        *self.held.lock() = Held::default();
        task(0).recover().await?;
        Ok(Some(store))
    }

    /// A user who comes from the Java connector with `MOST_RECENT` has a position that we cannot
    /// read, and must not be sent the whole transaction log again.
    async fn guard_first_replay(&self, checkpoints: &mut Checkpoints) -> Result<(), SourceError> {
        let config = &self.config;
        // A start that never got as far as a subscription leaves checkpoints, but no position.
        let is_first =
            !checkpoints.values().any(|it| it.position.has_started() || it.position.reset);
        let is_most_recent = matches!(&config.subscription, Subscription::Bookmark(it) if it.start == StartBookmark::MostRecent);
        if is_first && is_most_recent && Mode::of(config).is_replay() {
            if let Some(path) = Store::foreign_log(&self.context, config).await {
                let evidence = format!("another program's bookmark log lies at {}", path.display());
                return Err(SourceError::NeedsBookmark { evidence });
            }
            self.expect_unwritten(&config.route(&config.amps_topic)).await?;
            // The topics of a pattern become known only as their messages arrive.
            let is_pattern = config.amps_topic.contains(|c| r".^$*+?()[]{}|\".contains(c));
            checkpoints
                .values_mut()
                .for_each(|checkpoint| checkpoint.position.guarded = is_pattern);
        }
        Ok(())
    }

    /// Fails if someone else has written to the topic.
    pub(super) async fn expect_unwritten(&self, topic: &str) -> Result<(), SourceError> {
        let partitions = self.context.partitions();
        let count = partitions.describe(topic).await?.map_or(0, |it| it.partitions.get());
        for index in 0..count {
            let has_held = has_held_records(partitions, &PartitionId::new(topic, index)).await?;
            // In this order, since another task claims a topic before it writes to it.
            if has_held && !self.claimed.lock().contains(topic) {
                let evidence = format!("the topic {topic} already holds records");
                return Err(SourceError::NeedsBookmark { evidence });
            }
        }
        Ok(())
    }

    pub(super) fn claim(&self, topic: &str) {
        self.claimed.lock().insert(topic.to_owned());
    }

    pub(super) fn wrote_to(&self, topic: &str) {
        let mut written = self.written.lock();
        if !written.contains(topic) {
            written.insert(topic.to_owned());
        }
    }
}

/// The markers that a writer's fence leaves in a Kafka cluster do not count.
async fn has_held_records(
    partitions: &dyn Partitions,
    partition: &PartitionId,
) -> Result<bool, SourceError> {
    /// More than any run of failed starts leaves.
    const MAX_MARKERS: i64 = 10_000;
    let offsets = partitions.offsets(partition).await?;
    let mut has_held = offsets.start > 0 || offsets.end > MAX_MARKERS;
    if !has_held {
        scan(partitions, partition, offsets, |_| {
            has_held = true;
            Ok(())
        })
        .await?;
    }
    Ok(has_held)
}
