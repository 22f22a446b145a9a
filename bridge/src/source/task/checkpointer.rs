//! Takes a task's checkpoints, one at a time, while its messages keep flowing.
//!
//! Each goes through three stages. A survey looks at the topics. The task's state is then copied
//! and follows its batches through the outflow. When it comes out, they are synced and it is stored.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::{Duration, Instant};

use super::outflow::Outflow;
use super::survey::{Sighting, Survey};
use super::{Job, Task};
use crate::partitions::PartitionId;
use crate::source::SourceError;
use crate::source::ledger::Ledger;
use crate::source::mode::Mode;
use crate::source::records::{Intake, Shape};
use crate::source::storage::{Checkpoint, Stamp, Writing};

const INTERVAL: Duration = Duration::from_secs(2);
/// Bounds what a recovery has to read, and AMPS to send again, however fast messages come.
const MAX_MESSAGES: u64 = 200_000;

enum Stage<'a> {
    Idle,
    Surveying(Job<'a, Result<Vec<Sighting>, SourceError>>),
    Surveyed(Vec<Sighting>),
    /// With the number of noted batches that it accounts for.
    Following(Box<Checkpoint>, usize),
    Storing(Job<'a, Result<(), SourceError>>),
    /// The last checkpoint is stored.
    Closed,
}

pub(super) struct Checkpointer<'a> {
    task: Task<'a>,
    /// The last checkpoint taken. The next keeps whatever the task does not change.
    template: Checkpoint,
    stage: Stage<'a>,
    opened: BTreeMap<String, Shape>,
    wanted: Option<String>,
    /// No message may be handled until the next checkpoint is stored.
    gates_next: bool,
    /// The same, for the one under way.
    gates_present: bool,
    is_last: bool,
    due_at: Instant,
    messages: u64,
}

impl<'a> Checkpointer<'a> {
    /// The first checkpoint names the new writer, so nothing may be appended before it.
    pub(super) fn new(task: Task<'a>, template: Checkpoint, now: Instant) -> Self {
        Self {
            task,
            template,
            stage: Stage::Idle,
            opened: BTreeMap::new(),
            wanted: None,
            gates_next: true,
            gates_present: false,
            is_last: false,
            due_at: now,
            messages: 0,
        }
    }

    /// Whether messages have to wait.
    pub(super) fn is_gate_shut(&self) -> bool {
        self.gates_next || self.gates_present
    }

    /// Holds messages back until a new checkpoint is stored, with `topic` opened if there is one.
    pub(super) fn shut_gate(&mut self, topic: Option<String>) {
        (self.gates_next, self.wanted) = (true, topic);
    }

    /// Brings the next checkpoint nearer.
    pub(super) fn count(&mut self, messages: u64) {
        self.messages += messages;
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.stage, Stage::Closed)
    }

    /// Starts a survey if a checkpoint is due.
    pub(super) fn start_if_due<B>(
        &mut self,
        intake: &mut Intake,
        outflow: &Outflow<B>,
        now: Instant,
    ) {
        if !matches!(self.stage, Stage::Idle) {
            return;
        }
        let (is_urgent, is_guarded) = match &mut intake.ledger {
            Ledger::Replay(replay) => (replay.wants_checkpoint(), replay.is_guarded()),
            _ => (false, false),
        };
        if !(self.gates_next || is_urgent || now >= self.due_at || self.messages >= MAX_MESSAGES) {
            return;
        }
        self.gates_present = std::mem::take(&mut self.gates_next);
        (self.due_at, self.messages) = (now + INTERVAL, 0);
        let mut names: Vec<_> = intake.routes.topics().keys().cloned().collect();
        if self.template.mode == Mode::Mirror {
            // Whichever task ends its snapshot last deletes the keys that no task has claimed.
            names.extend(self.task.store.all().into_values().flat_map(|other| {
                let is_alike = other.layout.routing.transforms == intake.routes.transforms();
                other.layout.routing.topics.into_keys().filter(move |_| is_alike)
            }));
        }
        let with_shape = |name: String| (name.clone(), self.opened.get(&name).cloned());
        let survey = Survey {
            connector: self.task.connector,
            writer: outflow.writer(),
            topics: names.into_iter().map(with_shape).collect(),
            wanted: self.wanted.take(),
            is_guarded,
        };
        self.stage = Stage::Surveying(Box::pin(survey.run()));
    }

    /// Acts on a finished survey, if there is one, and says whether a topic has gained partitions.
    pub(super) fn apply_survey<B>(
        &mut self,
        intake: &mut Intake,
        outflow: &mut Outflow<B>,
    ) -> Option<bool> {
        let Stage::Surveyed(sightings) = &mut self.stage else { return None };
        let mut has_grown = false;
        for Sighting { name, shape, ends } in sightings.drain(..) {
            let Some(shape) = shape else {
                intake.routes.forget(&name);
                continue;
            };
            for (index, end) in (0..).zip(ends) {
                outflow.reached(PartitionId::new(&*name, index), end);
            }
            self.gates_present |= intake.open(&name, &shape);
            let partitions = shape.partitions;
            has_grown |=
                self.opened.insert(name, shape).is_some_and(|old| old.partitions < partitions);
        }
        Some(has_grown)
    }

    /// Says whether it is time for the last checkpoint, which needs no survey.
    pub(super) fn start_last(&mut self) -> bool {
        let is_time = matches!(self.stage, Stage::Idle);
        self.is_last |= is_time;
        is_time
    }

    /// Copies the state of a task that has appended all its batches. The caller puts a barrier
    /// behind them, and calls [`store`](Self::store) when it comes out.
    pub(super) fn take(&mut self, intake: &mut Intake) {
        let checkpoint = &mut self.template;
        match &mut intake.ledger {
            Ledger::Replay(replay) => {
                checkpoint.position = replay.snapshot();
                intake.routes.trim(|bookmark| checkpoint.position.covers(bookmark));
            }
            Ledger::Queue(_) => {
                let held = self.task.connector.held.lock();
                checkpoint.held = Stamp::from_iter(held.of_task(checkpoint.task).cloned()).text();
            }
            Ledger::None | Ledger::Mirror(_) => {}
        }
        checkpoint.layout = intake.routes.layout();
        self.stage =
            Stage::Following(checkpoint.clone().into(), self.task.store.noted(checkpoint.task));
    }

    /// Every batch that the checkpoint accounts for is committed, and no later one has come out.
    pub(super) fn store<B>(&mut self, outflow: &Outflow<B>) {
        let Stage::Following(mut checkpoint, noted) =
            std::mem::replace(&mut self.stage, Stage::Idle)
        else {
            unreachable!("a checkpoint's barrier is made only by taking one");
        };
        let (task, mode, producer) = (self.task, checkpoint.mode, outflow.producer());
        if mode == Mode::Mirror {
            self.template.producers.insert(producer.id);
            checkpoint.producers.insert(producer.id);
        }
        if mode.recovers_batches() && !self.is_last {
            let mut offsets = BTreeMap::<_, Vec<_>>::new();
            outflow
                .ends()
                .for_each(|(it, end)| offsets.entry(it.topic.to_string()).or_default().push(end));
            checkpoint.writing =
                Some(Writing { producer_id: producer.id, producer_epoch: producer.epoch, offsets });
        }
        let synced =
            mode.recovers_batches().then(|| outflow.sync_all(task.connector.context.partitions()));
        self.stage = Stage::Storing(Box::pin(async move {
            if let Some(synced) = synced {
                synced.await?;
            }
            let bookmark = checkpoint.position.handoff();
            task.store.save(*checkpoint, noted).await?;
            task.report.update(|status| status.bookmark = bookmark);
            Ok(())
        }));
    }

    /// Waits until the survey or the storing that is under way has ended. Nothing is lost if the
    /// wait is abandoned.
    pub(super) async fn next(&mut self) -> Result<(), SourceError> {
        let outcome = match &mut self.stage {
            Stage::Surveying(survey) => survey.await.map(Stage::Surveyed),
            Stage::Storing(storing) => storing.await.map(|()| {
                self.gates_present = false;
                if self.is_last { Stage::Closed } else { Stage::Idle }
            }),
            _ => pending().await,
        };
        self.stage = Stage::Idle;
        self.stage = outcome?;
        Ok(())
    }
}
