//! One thread appends batches of 200-byte records to an embedded log, without syncing.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use commitlog::message::MessageBuf;
use commitlog::{CommitLog, LogOptions};
use kafka_proto::record::{Batch, BatchBuilder};
use log_store::{Log, Store};

use crate::figure::Figure;
use crate::setup::Setup;

const RECORD: [u8; 200] = [b'x'; 200];
const BATCH_SIZES: [usize; 2] = [100, 1000];
/// The contenders take turns, so that a change in the machine's speed falls on all of them.
const TURNS: u32 = 5;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    setup.repeat(|| round(setup.scratch()?.path(), setup.size(100_000, 1_000_000)))
}

fn round(dir: &Path, records: usize) -> Result<Vec<Figure>> {
    let dir = dir.join("turn");
    let mut figures = Vec::new();
    for batch_size in BATCH_SIZES {
        let load = Load::new(batch_size, records / batch_size)?;
        let contenders = [Load::write, Load::append_batch, Load::append, Load::commitlog];
        let mut times = contenders.map(|_| Vec::new());
        for _ in 0..TURNS {
            for (contender, times) in contenders.iter().zip(&mut times) {
                fs::create_dir(&dir)?;
                times.push(contender(&load, &dir)?);
                fs::remove_dir_all(&dir)?;
            }
        }
        let [write, append_batch, append, commitlog] = times.map(|mut times| {
            times.sort_unstable();
            records as f64 / times[times.len() / 2].as_secs_f64()
        });
        let figure = |name: &str, ours, peer| {
            Figure::rate(format!("embedded-{batch_size}-{name}"), ours, "records a second")
                .against(peer)
        };
        figures.extend([
            figure("batch-vs-write", append_batch, write),
            figure("records-vs-write", append, write),
            figure("records-vs-commitlog", append, commitlog),
        ]);
    }
    Ok(figures)
}

/// Each method stores the load in an empty directory, and gives the time that the appends took.
struct Load {
    records: Vec<[u8; RECORD.len()]>,
    /// The same records, encoded.
    batch: Batch,
    batches: usize,
}

impl Load {
    fn new(batch_size: usize, batches: usize) -> Result<Self> {
        let (records, mut builder) = (vec![RECORD; batch_size], BatchBuilder::new());
        records.iter().for_each(|record| builder.push(1_700_000_000_000, None, Some(record), &[]));
        Ok(Self { records, batch: builder.finish()?, batches })
    }

    fn write(&self, dir: &Path) -> Result<Duration> {
        let mut file = File::create(dir.join("plain"))?;
        self.time(|| Ok(file.write_all(self.batch.as_bytes())?))
    }

    fn append_batch(&self, dir: &Path) -> Result<Duration> {
        self.time_log(dir, |log| log.append_batch(self.batch.clone()).map(drop))
    }

    fn append(&self, dir: &Path) -> Result<Duration> {
        self.time_log(dir, |log| log.append(&self.records).map(drop))
    }

    fn commitlog(&self, dir: &Path) -> Result<Duration> {
        let (mut log, mut buffer) = (CommitLog::new(LogOptions::new(dir))?, MessageBuf::default());
        let time = self.time(|| {
            buffer.clear();
            for record in &self.records {
                buffer.push(record).map_err(|error| anyhow!("{error:?}"))?;
            }
            Ok(log.append(&mut buffer).map(drop)?)
        })?;
        ensure!(log.next_offset() == (self.records.len() * self.batches) as u64);
        Ok(time)
    }

    fn time_log(
        &self,
        dir: &Path,
        append: impl Fn(&Log) -> log_store::Result<()>,
    ) -> Result<Duration> {
        let log = Store::open(dir)?.log("bench")?;
        let time = self.time(|| Ok(append(&log)?))?;
        ensure!(log.offsets().end == (self.records.len() * self.batches) as i64);
        ensure!(log.size()? == (self.batch.as_bytes().len() * self.batches) as u64);
        // Or closing would sync it, and the next contender would meet a busy disk.
        log.store().delete(std::slice::from_ref(&log))?;
        Ok(time)
    }

    fn time(&self, mut store_batch: impl FnMut() -> Result<()>) -> Result<Duration> {
        let started = Instant::now();
        (0..self.batches).try_for_each(|_| store_batch())?;
        Ok(started.elapsed())
    }
}
