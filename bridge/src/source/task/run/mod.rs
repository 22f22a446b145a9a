//! The event loop of a task, from one recovery to the next.
//!
//! It never waits for one thing alone, so heartbeats go out whatever else has stalled.

mod ending;

use std::future::pending;
use std::time::{Duration, Instant};

use amps_proto::SessionError;

use self::ending::Phase;
use super::checkpointer::Checkpointer;
use super::outflow::Outflow;
use super::subscriber::{Interruption, Subscriber};
use super::{Job, Outcome, Task};
use crate::amps::{Line, Loss, Servers};
use crate::partitions::PartitionError;
use crate::source::ledger::{Ledger, Receipt};
use crate::source::mode::{self, Mode};
use crate::source::records::{Closed, Halt};
use crate::source::storage::Checkpoint;
use crate::source::{Counters, Guarantee, SourceError};

/// Deadlines are read from the injected clock, which cannot wake anyone, so the loop looks this often.
const TICK: Duration = Duration::from_millis(100);
/// The longest that a record waits in an open batch while the socket never runs dry.
const LINGER: Duration = Duration::from_millis(50);
const TOMBSTONES_AT_ONCE: usize = 20_000;

enum Barrier {
    Checkpoint,
    Acks(Vec<Receipt>),
}

/// How far the one sync for acks has got.
enum AckSync<'a> {
    None,
    Following,
    Syncing(Job<'a, Result<Vec<Receipt>, PartitionError>>),
}

pub(super) struct Run<'a> {
    task: Task<'a>,
    mode: Mode,
    line: Line<'a>,
    subscriber: Subscriber<'a>,
    outflow: Outflow<Barrier>,
    checkpointer: Checkpointer<'a>,
    ack_sync: AckSync<'a>,
    phase: Phase,
    flushed_at: Instant,
}

impl<'a> Run<'a> {
    /// Prepares to go on from a settled checkpoint.
    pub(super) async fn new(task: Task<'a>, checkpoint: Checkpoint) -> Result<Self, SourceError> {
        let (config, context) = (&task.connector.config, &task.connector.context);
        let request = mode::subscription(config, &checkpoint.share)?;
        let writer = context.partitions().writer(&task.store.writer_name(task.id)).await?;
        let now = context.clock().monotonic();
        let servers = Servers {
            uris: &config.uris,
            tls: config.tls.as_ref(),
            heartbeat: config.heartbeat_interval,
            partitions: context.partitions(),
        };
        Ok(Self {
            task,
            mode: checkpoint.mode,
            line: Line::new(servers, config.task_client_name(task.id), task.report, now),
            subscriber: Subscriber::new(request, task.intake(&checkpoint)?, task.report),
            outflow: Outflow::new(writer, config.max_buffers),
            checkpointer: Checkpointer::new(task, checkpoint, now),
            ack_sync: AckSync::None,
            phase: Phase::Running,
            flushed_at: now,
        })
    }

    /// After [`SourceError::Partitions`] the fate of some appends is unknown. Any other ending
    /// leaves a checkpoint that accounts for all of them.
    pub(super) async fn finish(mut self) -> Result<Outcome, SourceError> {
        while !self.checkpointer.is_closed() {
            let clock = self.task.connector.context.clock();
            let now = clock.monotonic();
            self.subscriber.intake.arrival_ms = clock.wall_ms();
            if self.advance(now) {
                // The broker's tasks share this thread, and a busy socket would never let them run.
                tokio::task::yield_now().await;
            }
            match self.wait(now).await {
                Err(error @ SourceError::Partitions(_)) => {
                    self.note_outage("a write failed");
                    return Err(error);
                }
                Err(error) => self.drain(Err(error)),
                Ok(()) => {}
            }
        }
        match self.phase {
            Phase::Draining { outcome, .. } => outcome,
            _ => unreachable!("only a draining task takes its last checkpoint"),
        }
    }

    async fn wait(&mut self, now: Instant) -> Result<(), SourceError> {
        let wants_to_read = self.wants_to_read();
        let may_dial = !self.checkpointer.is_gate_shut();
        let nap = match self.subscriber.must_sweep && self.can_append() {
            true => Duration::ZERO,
            false => {
                self.line.delay(now).filter(|_| may_dial).map_or(TICK, |delay| delay.min(TICK))
            }
        };
        let ack_sync = async {
            if let AckSync::Syncing(sync) = &mut self.ack_sync {
                sync.await
            } else {
                pending().await
            }
        };
        tokio::select! {
            biased;
            () = self.task.stop.cancelled(), if matches!(self.phase, Phase::Running) => self.leave(now),
            ended = self.checkpointer.next() => ended?,
            synced = ack_sync => {
                self.ack_sync = AckSync::None;
                if let Ledger::Queue(acks) = &mut self.subscriber.intake.ledger {
                    acks.synced(synced?);
                }
            }
            barrier = self.outflow.next() => match barrier? {
                Some(Barrier::Checkpoint) => self.checkpointer.store(&self.outflow),
                Some(Barrier::Acks(receipts)) => {
                    let synced = self.outflow.sync_new(self.task.connector.context.partitions());
                    self.ack_sync = AckSync::Syncing(Box::pin(async { synced.await.map(|()| receipts) }));
                }
                None => {}
            },
            () = self.line.ready(wants_to_read) => {}
            () = tokio::time::sleep(nap) => {}
        }
        Ok(())
    }

    /// Does all that can be done without waiting. Says whether it read from the socket.
    fn advance(&mut self, now: Instant) -> bool {
        if let Some(has_grown) =
            self.checkpointer.apply_survey(&mut self.subscriber.intake, &mut self.outflow)
        {
            self.take_checkpoint(now);
            // Keys have moved, and only a new snapshot puts each in its new partition.
            if has_grown && self.mode == Mode::Mirror && matches!(self.phase, Phase::Running) {
                self.lost(&Loss::Renew, now);
            }
        }
        self.sweep(now);
        let has_read = self.receive(now);
        let is_idle = has_read == Some(false);
        let is_draining = matches!(self.phase, Phase::Draining { .. });
        let is_quiet = is_idle || is_draining || self.line.link().is_none();

        // While earlier batches are being committed, a new one would only queue behind them. It
        // costs less, and arrives no later, if it goes on growing until they are.
        if is_quiet && !self.outflow.has_batches()
            || self.can_append() && now - self.flushed_at >= LINGER
        {
            self.flush(now);
        }
        match &mut self.subscriber.intake.ledger {
            Ledger::Replay(replay) if is_idle => replay.idle(now),
            Ledger::Queue(acks) if is_idle => acks.idle(now),
            _ => {}
        }
        self.publish();
        if let Err(loss) = self.speak(is_quiet, now) {
            self.lost(&loss, now);
        }
        self.wind_down(now);
        if !matches!(self.phase, Phase::Draining { .. }) {
            self.checkpointer.start_if_due(&mut self.subscriber.intake, &self.outflow, now);
        }
        has_read == Some(true)
    }

    fn can_append(&self) -> bool {
        !self.checkpointer.is_gate_shut() && self.outflow.room() > 0
    }

    /// When partitions fall behind, the socket is left alone and TCP slows the server down.
    fn wants_to_read(&mut self) -> bool {
        let Subscriber { must_sweep, is_finished, is_deaf, .. } = self.subscriber;
        let is_logging_on = self.line.link().is_some_and(|link| !link.session.is_logged_on());
        is_deaf || is_logging_on || self.can_append() && !must_sweep && !is_finished
    }

    /// Handles what has arrived. Says whether the socket had more, if it was asked.
    fn receive(&mut self, now: Instant) -> Option<bool> {
        let received = self.try_receive(now);
        self.submit();
        match received {
            Ok(has_read) => return has_read,
            Err(Interruption::Lost(loss)) => self.lost(&loss, now),
            Err(Interruption::Halt(Halt::Open(topic))) => self.checkpointer.shut_gate(Some(topic)),
            Err(Interruption::Halt(Halt::Checkpoint)) => self.checkpointer.shut_gate(None),
            Err(Interruption::Halt(Halt::Fail(error))) => self.drain(Err(*error)),
        }
        None
    }

    fn try_receive(&mut self, now: Instant) -> Result<Option<bool>, Interruption> {
        if !self.checkpointer.is_gate_shut() {
            self.line.connect(now).map_err(Interruption::Lost)?;
        }
        if !self.handle_frames(now)? {
            return Ok(None);
        }
        let Some(link) = self.line.link() else { return Ok(None) };
        let has_read = link.read(now).map_err(|error| Interruption::Lost(error.into()))?;
        self.handle_frames(now)?;
        Ok(Some(has_read))
    }

    /// Says whether it has handled every whole frame, and could take more.
    fn handle_frames(&mut self, now: Instant) -> Result<bool, Interruption> {
        while self.wants_to_read() {
            let Some(link) = self.line.link() else { break };
            let subscriber = &mut self.subscriber;
            let parked = link.parked.take();
            let frame = match &parked {
                Some(frame) => frame,
                None => match link.frames.next_frame().map_err(SessionError::from)? {
                    Some(frame) => frame,
                    None => return Ok(true),
                },
            };
            if let Err(interruption) = subscriber.frame(frame, &mut link.session, &link.peer, now) {
                if let Interruption::Halt(Halt::Open(_) | Halt::Checkpoint) = interruption {
                    link.parked = Some(frame.to_vec());
                }
                return Err(interruption);
            }
            if subscriber.intake.batcher.closed() > 0 {
                self.submit();
            }
        }
        Ok(false)
    }

    /// Sends acks and heartbeats, and notices a silent server.
    fn speak(&mut self, is_quiet: bool, now: Instant) -> Result<(), Loss> {
        if let (Ledger::Queue(acks), AckSync::None) =
            (&mut self.subscriber.intake.ledger, &self.ack_sync)
            && let Some(receipts) = acks.due_for_sync(is_quiet, now)
        {
            self.flush(now);
            self.outflow.barrier(Barrier::Acks(receipts));
            self.ack_sync = AckSync::Following;
        }
        let is_reading = self.wants_to_read();
        let Some(link) = self.line.link() else { return Ok(()) };
        if let Ledger::Queue(acks) = &mut self.subscriber.intake.ledger
            && link.session.is_logged_on()
        {
            if acks.missed_a_delivery() {
                return Err(Loss::Renew);
            }
            acks.send(&mut link.session, now)?;
        }
        if is_reading {
            link.session.resume_reading(now)
        } else {
            link.session.pause_reading()
        }
        link.session.handle_timeout(now)?;
        link.write();
        Ok(())
    }

    /// Appends the batches that have closed.
    fn submit(&mut self) {
        for Closed { partition, batch, stamp } in self.subscriber.intake.batcher.take() {
            self.task.connector.wrote_to(&partition.topic);
            if self.mode == Mode::Memory {
                self.task.store.note_batch(
                    self.task.id,
                    self.outflow.producer(),
                    partition.clone(),
                    stamp,
                );
            }
            self.outflow.append(partition, batch);
        }
    }

    fn flush(&mut self, now: Instant) {
        self.subscriber.intake.batcher.flush();
        self.submit();
        self.flushed_at = now;
    }

    fn take_checkpoint(&mut self, now: Instant) {
        self.flush(now);
        self.checkpointer.take(&mut self.subscriber.intake);
        self.outflow.barrier(Barrier::Checkpoint);
    }

    /// Deletes some of the keys that the last snapshot lacked.
    fn sweep(&mut self, now: Instant) {
        let (true, Ledger::Mirror(mirror)) =
            (self.subscriber.must_sweep && self.can_append(), &self.subscriber.intake.ledger)
        else {
            return;
        };
        let (mirror, topics) = (mirror.clone(), self.subscriber.intake.routes.topics().clone());
        self.subscriber.must_sweep = mirror.sweep(
            TOMBSTONES_AT_ONCE,
            |it| topics.get(&*it.topic).is_some_and(|shape| it.index < shape.partitions.get()),
            |stale| {
                stale
                    .iter()
                    .for_each(|(partition, key)| self.subscriber.intake.tombstone(partition, key));
                self.flush(now);
            },
        );
    }

    /// Passes what the intake has counted on to the status.
    fn publish(&mut self) {
        let intake = &mut self.subscriber.intake;
        let counters = std::mem::take(&mut intake.counters);
        if counters == Counters::default() {
            return;
        }
        let news = counters.messages + counters.filtered + counters.skipped;
        self.subscriber.connection.brought_news |= news > 0;
        self.checkpointer.count(news + counters.duplicates);
        if let Some(why) = intake.last_skipped.take() {
            self.task.report.trouble(format_args!("passed over a message: {why}"));
        }
        self.task.report.update(|status| {
            status.counters += counters;
            status.last_message_ms = Some(intake.arrival_ms);
            if intake.ledger.is_at_least_once() {
                status.guarantee = Guarantee::AtLeastOnce;
            }
        });
    }

    fn lost(&mut self, loss: &Loss, now: Instant) {
        self.publish();
        self.note_outage("the connection was lost");
        let connection = self.subscriber.disconnected();
        match self.phase {
            Phase::Running => {
                if let Err(error) = self.line.lost(loss, connection.brought_news, now) {
                    self.drain(Err(error.into()));
                }
            }
            Phase::Leaving { .. } | Phase::Draining { .. } => self.line.close(),
        }
    }

    fn note_outage(&self, why: &str) {
        if self.mode == Mode::Plain && self.subscriber.connection.is_subscribed {
            self.task.report.possible_gap(format_args!(
                "{why}, and without a bookmark AMPS keeps nothing for a client that is away"
            ));
        }
    }
}
