//! Leading one partition of a coordinator's topic, for one leader epoch.
//!
//! A task keeps a shard loaded for as long as that lasts, since a machine may have work that no
//! request will come to prompt, such as a transaction to end.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use kafka_proto::ErrorCode;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Machine, PATIENCE, Shard, batches};
use crate::{Broker, Partition, blocking};

/// Each try replays a whole partition, and damage lasts until it is repaired, so the pause grows.
/// Only the first is kept if a request is waiting.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Post<M: Machine> {
    pub(super) index: i32,
    pub(super) partition: Partition,
    pub(super) leader_epoch: i32,
    /// Ends the shard with it.
    pub(super) ended: CancellationToken,
    state: watch::Sender<State<M>>,
    wanted: Notify,
}

enum State<M: Machine> {
    Loading,
    /// It may have failed since, and another is then to be waited for.
    Loaded(Shard<M>),
    Unavailable,
}

enum Obstacle {
    /// What is in the log, or what would be written to it, cannot be committed.
    Replicas,
    Unreadable(String),
}

impl<M: Machine> Post<M> {
    /// Clients could have called since `opened`, if that is given, and none did.
    pub(super) fn take_up(
        broker: &Arc<Broker>,
        (index, partition, leader_epoch): (i32, Partition, i32),
        opened: Option<Instant>,
        ended: CancellationToken,
    ) -> Arc<Self> {
        let (state, wanted) = (watch::Sender::new(State::Loading), Notify::new());
        let post = Arc::new(Self { index, partition, leader_epoch, ended, state, wanted });
        let (this, broker) = (Arc::clone(&post), Arc::downgrade(broker));
        crate::threads::spawn(async move {
            let _however_it_ends = this.ended.drop_guard_ref();
            this.ended.run_until_cancelled(this.keep_loaded(broker, opened)).await;
        });
        post
    }

    /// Whether this node still leads in its epoch, as far as it has heard.
    pub(super) fn is_held(&self) -> bool {
        self.partition.epoch_led() == Some(self.leader_epoch) && !self.ended.is_cancelled()
    }

    /// Waits while the shard is being loaded.
    pub(super) async fn shard(&self) -> Result<Shard<M>, ErrorCode> {
        let mut states = self.state.subscribe();
        while !self.ended.is_cancelled() {
            match &*states.borrow_and_update() {
                State::Loaded(shard) if shard.is_alive() => return Ok(shard.clone()),
                State::Unavailable => return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
                State::Loaded(_) | State::Loading => self.wanted.notify_one(),
            }
            self.ended.run_until_cancelled(states.changed()).await;
        }
        Err(ErrorCode::NOT_COORDINATOR)
    }

    async fn keep_loaded(&self, broker: Weak<Broker>, mut opened: Option<Instant>) -> Option<()> {
        let (mut pause, mut reported) = (FIRST_PAUSE, None);
        loop {
            match self.load(&broker, opened.take()).await? {
                Ok(shard) => {
                    self.state.send_replace(State::Loaded(shard.clone()));
                    // What it had queued may yet reach the log, and the next replay must see that.
                    shard.ended().await;
                    (pause, reported) = (FIRST_PAUSE, None);
                }
                Err(obstacle) => {
                    self.state.send_replace(State::Unavailable);
                    if let Obstacle::Unreadable(reason) = &obstacle
                        && reported.replace(reason.clone()).as_ref() != Some(reason)
                        && self.is_held()
                    {
                        tracing::error!("cannot load {}-{}: {reason}", M::TOPIC, self.index);
                    }
                    tokio::time::sleep(FIRST_PAUSE).await;
                    match obstacle {
                        Obstacle::Replicas => continue,
                        Obstacle::Unreadable(_) => pause = (2 * pause).min(LONGEST_PAUSE),
                    }
                }
            }
            self.state.send_replace(State::Loading);
            let _ = tokio::time::timeout(pause, self.wanted.notified()).await;
        }
    }

    /// Gives `None` if the broker has gone.
    async fn load(
        &self,
        broker: &Weak<Broker>,
        opened: Option<Instant>,
    ) -> Option<Result<Shard<M>, Obstacle>> {
        if self.partition.known().is_some() && !self.await_replicas().await {
            return Some(Err(Obstacle::Replicas));
        }
        let broker = broker.upgrade()?;
        let unattended = opened.map(|opened| broker.config.clock.monotonic() - opened);
        let (mut machine, source) = (M::new(&broker.config.settings), self.partition.clone());
        let replayed = blocking(move || batches::replay(&source, &mut machine).map(|()| machine));
        Some(replayed.await.map_err(Obstacle::Unreadable).map(|mut machine| {
            machine.configure(&broker);
            Shard::start(&broker, self, machine, unattended.unwrap_or_default())
        }))
    }

    /// Waits until the whole log is committed, and says whether more could be. Above the high
    /// watermark lie records that an earlier leader has acknowledged, and others that may yet go.
    async fn await_replicas(&self) -> bool {
        if !self.partition.can_commit() {
            return false;
        }
        let mut committed = self.partition.appender_in(self.leader_epoch).drain();
        match tokio::time::timeout(PATIENCE, &mut committed).await {
            Ok(outcome) => outcome.is_ok(),
            Err(_) => {
                self.state.send_replace(State::Unavailable);
                committed.await.is_ok()
            }
        }
    }
}
