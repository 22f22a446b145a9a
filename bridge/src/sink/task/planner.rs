//! The half of a task that deals with partitions: it numbers what is new, and stores the ledger.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::Run;
use super::refusals::{self, DeadLetters};
use super::survey::survey;
use crate::config::OnError;
use crate::partitions::{Cursor, Extent, PartitionId};
use crate::sink::SinkError;

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// The longest wait for records, and so for anything else that the planner has to do.
const PATIENCE: Duration = Duration::from_millis(250);
/// A lane is stored whole before each run of publishes. Large ones are therefore stored less often,
/// and number more offsets each time.
const SAVED_BYTES_A_SECOND: f64 = 262_144.0;
/// AMPS reports what it has persisted about once a second, so many batches have to be on their way.
const WINDOW_BATCHES: i64 = 256;
const MAX_WINDOW: i64 = 500_000;

pub(super) struct Planner<'a> {
    run: &'a Run<'a>,
    /// The task's share, as of the last survey.
    partitions: Vec<PartitionId>,
    window: i64,
    dead_letters: Option<DeadLetters>,
    next_survey: Instant,
    next_plan: Instant,
}

impl<'a> Planner<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Self {
        Self {
            run,
            partitions: Vec::new(),
            window: (run.config.max_batch as i64 * WINDOW_BATCHES).min(MAX_WINDOW),
            dead_letters: None,
            next_survey: Instant::now(),
            next_plan: Instant::now(),
        }
    }

    pub(super) async fn survey(&mut self) -> Result<(), SinkError> {
        self.partitions = survey(self.run).await?;
        self.run.wake_publisher.notify_one();
        self.next_survey = Instant::now() + SURVEY_INTERVAL;
        Ok(())
    }

    /// Goes on until the publisher has hung up.
    pub(super) async fn run(&mut self) -> Result<(), SinkError> {
        let run = self.run;
        while !run.ended.is_cancelled() {
            if run.book.ledger().is_urgent() {
                let size = run.book.save().await?;
                let pause = Duration::from_secs_f64((size as f64 / SAVED_BYTES_A_SECOND).min(1.0));
                self.next_plan = Instant::now() + pause;
            } else {
                // Another task may be in the middle of saving our changes with its own.
                run.book.fault().await.map_or(Ok(()), Err)?;
            }
            run.wake_publisher.notify_one();
            if run.config.on_error != OnError::Fail {
                refusals::pass_over(run, &mut self.dead_letters).await?;
            }
            if Instant::now() >= self.next_survey {
                self.survey().await?;
            }
            if let Some(offers) = run.ended.run_until_cancelled(self.gather()).await.transpose()?
                && run.may_plan()
            {
                run.book.ledger().plan(run.lane, &offers, self.window);
            }
        }
        Ok(())
    }

    /// Waits a little for records, and says how far each partition that has some may be numbered.
    async fn gather(&self) -> Result<Vec<(PartitionId, i64)>, SinkError> {
        let run = self.run;
        sleep_until(self.next_plan).await;
        let cursors = match run.may_plan() {
            true => run.book.ledger().wanted(run.lane, &self.partitions, self.window),
            false => Vec::new(),
        };
        let patience = if run.book.ledger().is_urgent() { Duration::ZERO } else { PATIENCE };
        if cursors.is_empty() {
            let _ = timeout(patience, run.wake_planner.notified()).await;
            return Ok(Vec::new());
        }
        let extents = run.consumer.watch(&cursors, patience).await?;
        let (mut offers, mut syncs) = (Vec::new(), Vec::new());
        for (Cursor { partition, offset, .. }, extent) in cursors.into_iter().zip(extents) {
            let Some(Extent { start, stable, end }) = extent else { continue };
            if offset > end {
                return Err(SinkError::BeyondEnd { partition, offset, end });
            }
            if let Some(lost) = run.book.ledger().trim(&partition, start) {
                run.report_removal(&partition, lost);
            }
            if stable > offset.max(start) {
                // After a power cut, other records could have these offsets and so these numbers.
                syncs.push(run.connector.context.partitions().durable(&partition, stable));
                offers.push((partition, stable));
            }
        }
        for sync in syncs {
            sync.await?;
        }
        Ok(offers)
    }

    /// Deals with the last refusals, and stores and shows the positions.
    pub(super) async fn close(&mut self) -> Result<(), SinkError> {
        let outcome = match self.run.config.on_error {
            OnError::Fail => refusals::fail(self.run).await,
            _ => refusals::pass_over(self.run, &mut self.dead_letters).await,
        };
        outcome.and(self.survey().await)
    }
}
