//! Writing records on a thread of their own, so that a blocked pipe holds up neither heartbeats
//! nor Ctrl-C. A record is marked for committing only once it is written.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use kafka_client::{Fetched, Marks, TopicPartition};
use rustix::fs::FileType;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::format::RecordFormat;
use crate::cli::Failure;

/// What one write takes. An interrupted one is not committed, so this much may be printed twice.
const CHUNK_BYTES: usize = 32 << 10;

/// How many fetches may wait for the thread.
const MAX_QUEUED: usize = 2;

/// How long a write in progress is waited for, before it is taken to be blocked.
const WRITE_GRACE: Duration = Duration::from_secs(1);

pub(super) enum Job {
    /// Nothing before this offset is ours to print.
    StartAt(i64),
    /// The partition's offsets may be used again, for other records.
    Forget,
    Print {
        fetched: Fetched,
        end: i64,
    },
}

struct Order {
    round: u64,
    partition: TopicPartition,
    job: Job,
}

struct State {
    /// Orders from an earlier round are dropped.
    round: u64,
    queued: usize,
    printed: u64,
    last_printed: Instant,
    has_ended: bool,
    failure: Option<Failure>,
}

pub(super) struct Printer {
    orders: mpsc::Sender<Order>,
    state: watch::Sender<State>,
}

impl Printer {
    pub(super) fn start(format: RecordFormat, limit: Option<u64>, marks: Option<Marks>) -> Self {
        let state = watch::Sender::new(State {
            round: 0,
            queued: 0,
            printed: 0,
            last_printed: Instant::now(),
            has_ended: limit == Some(0),
            failure: None,
        });
        let (orders, queue) = mpsc::channel();
        let writer = Writer {
            format,
            is_terminal: io::stdout().is_terminal(),
            left: limit.unwrap_or(u64::MAX),
            marks,
            state: state.clone(),
            positions: HashMap::new(),
            text: Vec::new(),
            records: 0,
        };
        std::thread::spawn(move || writer.run(&queue));
        Self { orders, state }
    }

    /// Wait for [`room`](Self::room) before each [`Job::Print`].
    pub(super) fn push(&self, partition: TopicPartition, job: Job) {
        self.state.send_modify(|state| state.queued += 1);
        let round = self.state.borrow().round;
        let _ = self.orders.send(Order { round, partition, job });
    }

    pub(super) async fn room(&self) {
        self.wait_for(|state| state.queued < MAX_QUEUED).await;
    }

    pub(super) async fn drained(&self) {
        self.wait_for(|state| state.queued == 0).await;
    }

    /// Drops what is queued, and gives a write in progress a moment to end and be marked.
    pub(super) async fn abandon(&self) {
        self.state.send_modify(|state| state.round += 1);
        let _ = tokio::time::timeout(WRITE_GRACE, self.drained()).await;
    }

    /// Waits until the limit is reached, or nothing more can be written.
    pub(super) async fn ended(&self) {
        tokio::select! {
            () = self.wait_for(|state| state.has_ended) => {}
            Some(()) = pipe_closed() => {
                let closed = io::Error::from(io::ErrorKind::BrokenPipe);
                self.state.send_modify(|state| _ = state.failure.get_or_insert(closed.into()));
            }
        }
    }

    /// Waits until there has been nothing to print for this long.
    pub(super) async fn idle_for(&self, patience: Option<Duration>) {
        let Some(patience) = patience else { return std::future::pending().await };
        loop {
            self.drained().await;
            let idle = self.state.borrow().last_printed.elapsed();
            if idle >= patience {
                return;
            }
            tokio::time::sleep(patience - idle).await;
        }
    }

    /// How many records were printed.
    pub(super) fn finish(self) -> Result<u64, Failure> {
        let mut outcome = Ok(0);
        self.state
            .send_modify(|state| outcome = state.failure.take().map_or(Ok(state.printed), Err));
        outcome
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}

/// Without this, `consume | head -1` would last until the next record failed to be written.
async fn pipe_closed() -> Option<()> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(io::stdout()).ok()?.st_mode);
    let output =
        io::stdout().as_fd().try_clone_to_owned().ok().filter(|_| kind == FileType::Fifo)?;
    // The checked form would make writes non-blocking, for whoever shares the pipe too.
    let pipe = pipe::Sender::from_owned_fd_unchecked(output).ok()?;
    pipe.ready(Interest::ERROR).await.map(drop).ok()
}

struct Writer {
    format: RecordFormat,
    is_terminal: bool,
    left: u64,
    marks: Option<Marks>,
    state: watch::Sender<State>,
    /// What has been written. A rebalance that hands a partition back does not repeat it, even if
    /// the write was blocked and so could not be committed.
    positions: HashMap<TopicPartition, i64>,
    text: Vec<u8>,
    /// How many are in `text`.
    records: u64,
}

impl Writer {
    fn run(mut self, queue: &mpsc::Receiver<Order>) {
        let mut scratch = Vec::new();
        for Order { round, partition, job } in queue {
            let outcome = match job {
                Job::Forget => {
                    self.positions.remove(&partition);
                    Ok(())
                }
                Job::StartAt(offset) => self.write(&partition, offset),
                Job::Print { fetched, end } => {
                    self.print(round, &partition, &fetched, end, &mut scratch)
                }
            };
            if outcome.is_err() {
                (self.left, self.records, self.text) = (0, 0, Vec::new());
            }
            self.state.send_modify(|state| {
                state.queued -= 1;
                state.has_ended = self.left == 0;
                state.failure = state.failure.take().or(outcome.err());
            });
        }
    }

    fn print(
        &mut self,
        round: u64,
        partition: &TopicPartition,
        fetched: &Fetched,
        end: i64,
        scratch: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let start = fetched.from_offset.max(self.positions.get(partition).copied().unwrap_or(0));
        if self.is_done(round) {
            return Ok(());
        }
        for batch in fetched.batches.iter().filter(|batch| !batch.header().attributes.is_control())
        {
            let damaged = |error| {
                let offset = batch.header().base_offset;
                anyhow::anyhow!("cannot read the batch at offset {offset} of {partition}: {error}")
            };
            for record in batch.records(scratch).map_err(damaged)? {
                let record = record.map_err(damaged)?;
                if !(start..end).contains(&record.offset) {
                    continue;
                }
                self.format.write(
                    &mut self.text,
                    partition,
                    batch.header(),
                    &record,
                    self.is_terminal,
                )?;
                self.records += 1;
                self.left -= 1;
                if self.left == 0 || self.text.len() >= CHUNK_BYTES {
                    self.write(partition, record.offset + 1)?;
                    if self.is_done(round) {
                        return Ok(());
                    }
                }
            }
        }
        // Markers and aborted records count as read, or the lag would never reach 0.
        self.write(partition, fetched.next_offset.min(end))
    }

    fn is_done(&self, round: u64) -> bool {
        self.left == 0 || self.state.borrow().round != round
    }

    /// Writes the text, after which all before `next_offset` is done.
    fn write(&mut self, partition: &TopicPartition, next_offset: i64) -> Result<(), Failure> {
        if self.records > 0 {
            let mut out = io::stdout().lock();
            out.write_all(&self.text).and_then(|()| out.flush()).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
            })?;
            self.text.clear();
            let records = std::mem::take(&mut self.records);
            self.state.send_modify(|state| {
                state.printed += records;
                state.last_printed = Instant::now();
            });
        }
        let position = self.positions.entry(partition.clone()).or_default();
        *position = next_offset.max(*position);
        if let Some(marks) = &self.marks {
            marks.set(partition, *position);
        }
        Ok(())
    }
}
