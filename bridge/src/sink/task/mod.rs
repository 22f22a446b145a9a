//! A task: a planner that numbers offsets, and a publisher that sends them.
//!
//! They run side by side, so that heartbeats go out and acks are read while the disk stalls, and
//! the group's offsets stay fresh while AMPS is away.

mod outbox;
mod planner;
mod publisher;
mod refusals;
mod survey;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::planner::Planner;
use self::publisher::Publisher;
use self::refusals::Refusal;
use super::book::Book;
use super::{Connector, SinkError};
use crate::amps::backoff;
use crate::config::SinkConfig;
use crate::partitions::{Consumer, PartitionError};
use crate::source::{ConnectionState, Report};

/// A failure after this long without one starts the count again.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

/// What a planner and a publisher share, from one opening of the book to the next.
struct Run<'a> {
    id: u32,
    connector: &'a Connector,
    config: &'a SinkConfig,
    report: &'a Report,
    book: &'a Book,
    consumer: &'a dyn Consumer,
    /// The client name.
    lane: &'a str,
    /// Whether the name is from earlier settings, and only has its spans to finish.
    is_former: bool,
    is_logged_on: AtomicBool,
    refusals: Mutex<VecDeque<Refusal>>,
    wake_planner: Notify,
    wake_publisher: Notify,
    /// Nothing more is to be numbered.
    ending: CancellationToken,
    /// The publisher has hung up.
    ended: CancellationToken,
}

impl Run<'_> {
    /// Numbers must start above those that the server has, which only a logon tells.
    fn may_plan(&self) -> bool {
        !self.is_former && !self.ending.is_cancelled() && self.is_logged_on.load(Ordering::Relaxed)
    }

    fn now(&self) -> Instant {
        self.connector.context.clock().monotonic()
    }

    async fn finish(&self) -> Result<(), SinkError> {
        // The refusals of a run that broke off were never dealt with.
        self.book.ledger().retry_refused(self.lane);
        let mut planner = Planner::new(self);
        planner.survey().await?;
        let publish = async {
            let _ends = self.ended.drop_guard_ref();
            Ok(Publisher::new(self).run().await)
        };
        let (published, ()) = tokio::try_join!(publish, planner.run())?;
        planner.close().await.and(published)
    }
}

/// The whole life of task `id`. Gives the reason if it fails.
pub(super) async fn supervise(
    connector: &Connector,
    id: u32,
    stop: &CancellationToken,
) -> Option<SinkError> {
    let (report, clock) = (&connector.reports[id as usize], connector.context.clock());
    let consumer = connector.context.partitions().consumer(&connector.config.group);
    let mut failures = 0;
    while !stop.is_cancelled() {
        report.connection(ConnectionState::Recovering);
        let began = clock.monotonic();
        match attempt(connector, id, &consumer, stop).await {
            Ok(()) => continue,
            Err(SinkError::Partitions(PartitionError::Unavailable(why))) => {
                report.trouble(format_args!("{why} (retrying)"));
            }
            Err(error) => return Some(error),
        }
        if clock.monotonic() - began >= HEALTHY_AFTER {
            failures = 0;
        }
        report.connection(ConnectionState::Disconnected);
        stop.run_until_cancelled(tokio::time::sleep(backoff(failures))).await;
        failures += 1;
    }
    None
}

/// Runs one lane until it is finished or told to stop.
async fn attempt(
    connector: &Connector,
    id: u32,
    consumer: &Arc<dyn Consumer>,
    stop: &CancellationToken,
) -> Result<(), SinkError> {
    let (config, book) = (&connector.config, connector.book().await?);
    // Only the name that a number was given under can tell whether AMPS has had it.
    let is_current = |lane: &str| (0..config.tasks).any(|it| config.task_client_name(it) == lane);
    let former = book.ledger().busy_lanes().find(|it| id == 0 && !is_current(it)).map(String::from);
    let run = Run {
        id,
        connector,
        config,
        report: &connector.reports[id as usize],
        book: &book,
        consumer: &**consumer,
        is_former: former.is_some(),
        lane: &former.unwrap_or_else(|| config.task_client_name(id)),
        is_logged_on: AtomicBool::new(false),
        refusals: Mutex::default(),
        wake_planner: Notify::new(),
        wake_publisher: Notify::new(),
        ending: stop.child_token(),
        ended: CancellationToken::new(),
    };
    let outcome = run.finish().await;
    // Or a former lane would keep their partitions from the tasks that have them now.
    book.ledger().retry_refused(run.lane);
    outcome
}
