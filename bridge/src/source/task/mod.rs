//! A task: recover, run, and after a failed write recover again.

mod checkpointer;
mod outflow;
mod run;
mod subscriber;
mod survey;

use std::pin::Pin;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::run::Run;
use super::connector::Connector;
use super::ledger::{Acks, Ledger, MirrorShare, Replay, Sequences};
use super::mode::{self, Mode};
use super::records::{Intake, Routes};
use super::status::Report;
use super::storage::{Checkpoint, Store, read_mirror, settle};
use super::{ConnectionState, SourceError};
use crate::amps::backoff;
use crate::config::{StartBookmark, Subscription};
use crate::partitions::PartitionError;

/// A failure after this long without one starts the count again.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

type Job<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// How a task ends when nothing is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Stopped,
    /// Its query, its range or its catching up is over.
    Finished,
}

#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub(super) id: u32,
    pub(super) connector: &'a Connector,
    pub(super) store: &'a Store,
    pub(super) report: &'a Report,
    pub(super) stop: &'a CancellationToken,
    /// Where a former task has to catch up to. See [`handover`](super::handover).
    pub(super) cut: Option<&'a Sequences>,
}

/// The whole life of task `id`. Gives the reason if it fails.
pub(super) async fn supervise(
    connector: &Connector,
    id: u32,
    stop: &CancellationToken,
) -> Option<SourceError> {
    let (report, clock) = (&connector.reports[id as usize], connector.context.clock());
    // Or a task that ends after a failed write would hold back the cleaner, and a queue's other tasks.
    let let_go = async || {
        if let Some(store) = connector.prepared() {
            let _ = Task { id, connector, store, report, stop, cut: None }.recover().await;
        }
    };
    let (mut failures, mut refusals) = (0, 0);
    loop {
        report.connection(ConnectionState::Recovering);
        let began = clock.monotonic();
        let error = match attempt(connector, id, stop).await {
            Ok(Outcome::Stopped) => return None,
            Ok(Outcome::Finished) => {
                report.connection(ConnectionState::Finished);
                stop.cancelled().await;
                return None;
            }
            Err(error) => error,
        };
        if clock.monotonic() - began >= HEALTHY_AFTER {
            (failures, refusals) = (0, 0);
        }
        match error {
            SourceError::Partitions(PartitionError::Unavailable(_)) => {}
            // The topic's settings may have changed since the last survey.
            SourceError::Partitions(PartitionError::Refused(_)) if refusals == 0 => refusals += 1,
            SourceError::Partitions(PartitionError::Refused(_)) => {
                let_go().await;
                return Some(error);
            }
            _ => return Some(error),
        }
        report.trouble(format_args!("{error} (retrying)"));
        report.connection(ConnectionState::Disconnected);
        let pause = tokio::time::sleep(backoff(failures));
        if stop.run_until_cancelled(pause).await.is_none() {
            let_go().await;
            return None;
        }
        failures += 1;
    }
}

async fn attempt(
    connector: &Connector,
    id: u32,
    stop: &CancellationToken,
) -> Result<Outcome, SourceError> {
    let report = &connector.reports[id as usize];
    match connector.prepare(report, stop).await? {
        Some(store) => Task { id, connector, store, report, stop, cut: None }.run().await,
        None => Ok(Outcome::Stopped),
    }
}

impl Task<'_> {
    pub(super) async fn run(self) -> Result<Outcome, SourceError> {
        let checkpoint = self.recover().await?;
        if checkpoint.mode == Mode::Mirror {
            read_mirror(self.store, self.id, &self.connector.mirror).await?;
        }
        Run::new(self, checkpoint).await?.finish().await
    }

    /// Finds out which of the task's last appends were stored.
    pub(super) async fn recover(self) -> Result<Checkpoint, SourceError> {
        let checkpoint = self.store.get(self.id).expect("preparing gives every task a checkpoint");
        let checkpoint = settle(self.store, checkpoint).await?;
        self.connector.held.lock().reconcile(self.id, checkpoint.deliveries()?.into_iter());
        self.report.update(|status| status.bookmark = checkpoint.position.handoff());
        Ok(checkpoint)
    }

    fn intake(self, checkpoint: &Checkpoint) -> Result<Intake, SourceError> {
        let Connector { config, held, mirror, .. } = self.connector;
        let ledger = match (checkpoint.mode, &config.subscription) {
            (Mode::Memory | Mode::Logged, Subscription::Bookmark(bookmark)) => {
                let mut position = checkpoint.position.clone();
                if bookmark.start != StartBookmark::MostRecent {
                    position.abandon_guarded_replay();
                }
                let (start, hold) =
                    (mode::start_text(&bookmark.start).into(), mode::conflation(config));
                let replay =
                    Replay::new(position, start, config.failover_rewind, hold, self.cut.cloned());
                Ledger::Replay(replay.into())
            }
            (Mode::Queue, Subscription::Queue(queue)) => Ledger::Queue(
                Acks::new(self.id, queue.clone(), &config.amps_topic, held.clone()).into(),
            ),
            (Mode::Mirror, _) => {
                Ledger::Mirror(MirrorShare::new(mirror.clone(), self.id, config.tasks))
            }
            _ => Ledger::None,
        };
        let routes = Routes::new(checkpoint.layout.clone(), config)?;
        let owner = checkpoint.mode.has_position_header().then(|| checkpoint.owner());
        Ok(Intake::new(config.clone(), self.id, routes, ledger, owner))
    }
}
