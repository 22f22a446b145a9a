//! A store and its models, and the steps that move both.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use log_store::record::{Marker, Outcome};
use log_store::{Log, LogConfig, LogName, Offset, Result, Store, TopicId, ValidBatch};
use platform::{Clock, ManualClock, SimFileSystem};

use super::model::{Body, Entry, IDEMPOTENT, Model, NOBODY, TRANSACTIONAL, Violation};
use crate::support::{ROOT, START_MS, config, options, producer};

const TOPICS: [&str; 2] = ["events", "table"];
const TOPIC_ID: TopicId = TopicId::from_bytes([7; 16]);
const RETENTION_MS: i64 = 3_000;
/// More than compaction has room for, so that some passes stop short.
const KEYS: u8 = 9;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Append,
    EndTransaction,
    Sync,
    Roll,
    Checkpoint,
    Clean,
    DeleteBefore,
    Truncate,
    NewEpoch,
    Restart,
    Kill,
    Recreate,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub(super) action: Action,
    /// Decides the log and the details.
    pub(super) seed: u64,
}

impl Step {
    pub(super) fn random(seed: u64) -> Self {
        use Action::*;
        let mut rng = Rng::with_seed(seed);
        let action = match rng.u8(0..40) {
            0..14 => Append,
            14..19 => EndTransaction,
            19..23 => Sync,
            23 => Roll,
            24..26 => Checkpoint,
            26..32 => Clean,
            32 => DeleteBefore,
            33..35 => Truncate,
            35 => NewEpoch,
            36 => Restart,
            37..39 => Kill,
            _ if rng.bool() => Recreate,
            _ => Restart,
        };
        Self { action, seed: rng.u64(..) }
    }
}

pub(super) struct World {
    pub(super) fs: SimFileSystem,
    clock: Arc<ManualClock>,
    configs: [Arc<LogConfig>; 2],
    store: Option<Store>,
    models: [Model; 2],
    epoch: i32,
    rng: Rng,
    /// Readies the file system of each new process.
    on_start: Box<dyn Fn(&SimFileSystem)>,
}

impl World {
    pub(super) fn new(seed: u64, luck: u64, on_start: impl Fn(&SimFileSystem) + 'static) -> Self {
        let mut rng = Rng::with_seed(seed);
        let configs = ["delete", "compact"].map(|policy| {
            let mut config = config(&[("cleanup.policy", policy), ("delete.retention.ms", "500")]);
            config.retention_ms = RETENTION_MS;
            config.segment_bytes = rng.i32(500..1_200);
            config.index_interval_bytes = rng.i32(0..250);
            config.file_delete_delay_ms = rng.i64(0..2) * 1_000;
            config.preallocate = rng.u8(0..3) == 0;
            Arc::new(config)
        });
        let clock = Arc::new(ManualClock::new(START_MS));
        let fs = SimFileSystem::with_clock(luck, clock.clone());
        on_start(&fs);
        let models = [(); 2].map(|()| Model { may_be_absent: true, ..Model::default() });
        Self {
            fs,
            clock,
            configs,
            store: None,
            models,
            epoch: 0,
            rng,
            on_start: Box::new(on_start),
        }
    }

    /// Moves to the process that `crash` returns.
    pub(super) fn crash(&mut self, crash: fn(&SimFileSystem) -> SimFileSystem) {
        self.fs = crash(&self.fs);
        (self.on_start)(&self.fs);
        self.store = None;
    }

    /// Allows for the loss of what has been written and not synced.
    pub(super) fn forgive_unsynced(&mut self) {
        self.models.iter_mut().for_each(|model| model.written = 0);
    }

    /// Opens the store, creates its logs and brings them online, as far as any of that is needed.
    pub(super) fn start(&mut self) -> Result<()> {
        if self.store.is_none() {
            let mut options = options(&self.fs, &self.clock);
            options.max_open_segments = Some(3);
            options.cleaner_dedupe_buffer_size = 1;
            let config_for =
                |name: &LogName| Some(self.configs[usize::from(name.topic() == TOPICS[1])].clone());
            self.store = Some(Store::open_with(ROOT, options, config_for)?);
        }
        for (number, topic) in TOPICS.iter().enumerate() {
            match self.log(number) {
                Some(log) if log.check().is_err() => {
                    self.models[number].written = 0;
                    // Damage is never mended by this, so it cannot hide any.
                    log.recover()?;
                }
                None if self.models[number].may_be_absent => {
                    self.models[number] = Model { may_be_absent: true, ..Model::default() };
                    let config = self.configs[number].clone();
                    self.store.as_ref().unwrap().create(topic, [0], Some(TOPIC_ID), config)?;
                }
                _ => {}
            }
            self.models[number].may_be_absent = false;
        }
        Ok(())
    }

    fn log(&self, number: usize) -> Option<Log> {
        self.store.as_ref()?.get(&LogName::new(TOPICS[number], 0).unwrap())
    }

    /// Compares each log with its model.
    pub(super) fn settle(&mut self) -> Result<(), Violation> {
        for (number, topic) in TOPICS.iter().enumerate() {
            let log = self.log(number).ok_or(format!("{topic} is gone"))?;
            let settled = self.models[number].settle(&log, self.rng.usize(1..700));
            settled.map_err(|violation| format!("{topic}: {violation}"))?;
            if log.topic_id() != Some(TOPIC_ID) {
                return Err(format!("{topic} has lost its id"));
            }
        }
        Ok(())
    }

    pub(super) fn take(&mut self, step: Step) -> Result<()> {
        let mut rng = Rng::with_seed(step.seed);
        self.clock.advance(Duration::from_millis(rng.u64(0..600)));
        let number = rng.usize(0..TOPICS.len());
        let (log, now_ms) = (self.log(number).unwrap(), self.clock.wall_ms());
        let (model, store) = (&mut self.models[number], log.store());
        let offsets = log.offsets();
        match step.action {
            Action::Append => {
                let batches = (0..rng.usize(1..6)).map(|_| {
                    let base = add_records(model, &mut rng, self.epoch, now_ms);
                    log.validate(model.batch(base)).unwrap()
                });
                let results = log.append_batches(&batches.collect::<Vec<_>>(), self.epoch);
                for appended in results {
                    model.written = appended?.last_offset + 1;
                }
                assert_eq!(model.written, model.end());
            }
            Action::EndTransaction => {
                let outcome = if rng.bool() { Outcome::Commit } else { Outcome::Abort };
                let (batch_base, body, epoch) = (model.end(), Body::Marker(outcome), self.epoch);
                model.entries.push(Entry {
                    batch_base,
                    epoch,
                    producer_id: TRANSACTIONAL,
                    timestamp: now_ms,
                    body,
                });
                let marker = Marker { outcome, coordinator_epoch: 0 };
                let marker = ValidBatch::marker(marker, producer(TRANSACTIONAL, 0), now_ms);
                model.written = log.append_batches(&[marker], epoch).remove(0)?.last_offset + 1;
            }
            Action::Sync => {
                model.synced = log.sync()?;
                assert_eq!(model.synced, model.end());
            }
            Action::Roll => log.roll()?,
            Action::Checkpoint => store.checkpoint()?,
            Action::Clean if number == 0 => {
                let is_young =
                    |&offset: &Offset| now_ms - model.at(offset).timestamp <= RETENTION_MS;
                let first_young = (model.highest_start..model.end()).find(is_young);
                model.highest_start = first_young.unwrap_or(model.end());
                log.apply_retention()?;
                (model.lowest_start, model.highest_start) =
                    (log.offsets().start, log.offsets().start);
            }
            Action::Clean => {
                let before = model.compacted;
                model.relied_on = offsets.end;
                model.compacted = before.max(offsets.last_stable);
                model.compacted = before.max(log.compact()?.map_or(0, |compacted| compacted.end));
            }
            Action::DeleteBefore => {
                let start = rng.i64(offsets.start..=offsets.start.midpoint(offsets.end));
                model.highest_start = model.highest_start.max(start);
                model.lowest_start = log.delete_before(start)?;
            }
            Action::Truncate => {
                let lowest = model.relied_on.max(model.highest_start).max(offsets.end - 12);
                let offset = rng.i64(lowest.min(offsets.end)..=offsets.end);
                let end =
                    model.entries.get(offset as usize).map_or(offset, |entry| entry.batch_base);
                if end >= model.relied_on {
                    for bound in [&mut model.synced, &mut model.written, &mut model.lowest_start] {
                        *bound = end.min(*bound);
                    }
                    assert_eq!(log.truncate(offset)?, end);
                    model.entries.truncate(end as usize);
                    model.highest_start = model.highest_start.min(end);
                }
            }
            Action::NewEpoch => {
                self.epoch += 1;
                log.begin_epoch(self.epoch)?;
            }
            Action::Restart => {
                self.store = None;
                store.close().inspect_err(|_| self.forgive_unsynced())?;
            }
            Action::Kill => self.crash(SimFileSystem::kill),
            Action::Recreate => {
                model.may_be_absent = true;
                store.delete(std::slice::from_ref(&log))?;
                *model = Model { may_be_absent: true, ..Model::default() };
            }
        }
        // What the log says is synced must stay, whichever step synced it.
        if log.check().is_ok() {
            self.models[number].synced = self.models[number].synced.max(log.offsets().synced);
        }
        self.start()
    }
}

/// Adds one batch's worth, and returns its base offset.
fn add_records(model: &mut Model, rng: &mut Rng, epoch: i32, now_ms: i64) -> Offset {
    let batch_base = model.end();
    let producer_id = [NOBODY, NOBODY, IDEMPOTENT, IDEMPOTENT, TRANSACTIONAL][rng.usize(0..5)];
    for _ in 0..rng.usize(1..4) {
        let value = (rng.u8(0..5) > 0).then(|| rng.u64(..).to_be_bytes().repeat(rng.usize(0..8)));
        let body = Body::Data { key: rng.u8(0..KEYS), value };
        let timestamp = now_ms - rng.i64(0..800);
        model.entries.push(Entry { batch_base, epoch, producer_id, timestamp, body });
    }
    batch_base
}
