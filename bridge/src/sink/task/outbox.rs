//! Reads the numbered offsets in order, and turns their records into publishes.

use std::future::pending;
use std::ops::Range;
use std::pin::Pin;
use std::time::Duration;

use amps_proto::Session;
use kafka_proto::record::{Batch, BatchError};
use tokio::time::{Sleep, sleep};

use super::Run;
use crate::partitions::{PartitionError, Reply, Stretch};
use crate::sink::SinkError;
use crate::sink::flight::Flight;
use crate::sink::ledger::Work;
use crate::source::Counters;

/// No batch is added to a connection's output while it has this much.
const OUTPUT_BYTES: usize = 256 << 10;
/// The bounds of a read, which asks for a kibibyte for each offset that it wants.
const READ_KIB: (i64, i64) = (16, 1024);
const RETRY_DELAY: Duration = Duration::from_millis(200);

enum Read {
    Idle,
    Reading(Work, Reply<Stretch>),
    Resting(Pin<Box<Sleep>>),
    Done(Chunk),
}

/// Offsets that have been read, and those of their batches that are still to be sent.
struct Chunk {
    work: Work,
    amps_topic: String,
    batches: std::vec::IntoIter<Batch>,
}

/// One chunk is being sent while the next is being read.
pub(super) struct Outbox<'a> {
    run: &'a Run<'a>,
    sending: Option<Chunk>,
    read: Read,
    /// The number that follows the last chunk.
    read_up_to: i64,
    scratch: Vec<u8>,
}

impl<'a> Outbox<'a> {
    /// Starts at the first span with a number from `sequence` on.
    pub(super) fn new(run: &'a Run<'a>, sequence: i64) -> Self {
        Self { run, sending: None, read: Read::Idle, read_up_to: sequence, scratch: Vec::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.sending.is_none() && matches!(self.read, Read::Idle)
    }

    /// Adds publishes to the session's output. Says whether it stopped only for want of room.
    pub(super) fn fill(
        &mut self,
        session: &mut Session,
        flight: &mut Flight,
        counters: &mut Counters,
    ) -> Result<bool, SinkError> {
        loop {
            self.start_reading();
            let Some(chunk) = &mut self.sending else { return Ok(false) };
            if session.output().len() >= OUTPUT_BYTES {
                return Ok(true);
            }
            let (work, Some(batch)) = (&chunk.work, chunk.batches.next()) else {
                flight.advance_to(chunk.work.sequence_of(chunk.work.end));
                self.sending = None;
                continue;
            };
            let damaged = |why: BatchError| SinkError::Damaged {
                partition: work.from.partition.clone(),
                offset: batch.header().base_offset,
                why: why.to_string(),
            };
            let mut sent: Range<i64> = 0..0;
            let published = batch.records(&mut self.scratch).and_then(|records| {
                for record in records {
                    let record = record?;
                    if !(work.from.offset..work.end).contains(&record.offset) {
                        continue;
                    }
                    let Some(body) = record.value else {
                        counters.tombstones += 1;
                        continue;
                    };
                    let number = work.sequence_of(record.offset);
                    session
                        .publish(&chunk.amps_topic, number as u64, body)
                        .expect("a flight begins with the logon");
                    if number != sent.end {
                        flight.sent(std::mem::replace(&mut sent, number..number));
                    }
                    sent.end += 1;
                    if number <= flight.held {
                        counters.in_doubt += 1;
                    } else {
                        counters.messages += 1;
                        counters.bytes += body.len() as u64;
                    }
                }
                Ok(())
            });
            flight.advance_to(sent.end);
            flight.sent(sent);
            published.map_err(damaged)?;
            let end = batch.header().next_offset().clamp(work.from.offset, work.end);
            flight.advance_to(work.sequence_of(end));
        }
    }

    fn start_reading(&mut self) {
        if self.sending.is_none() && matches!(self.read, Read::Done(_)) {
            let Read::Done(chunk) = std::mem::replace(&mut self.read, Read::Idle) else { return };
            self.sending = Some(chunk);
        }
        if let Read::Idle = self.read
            && let Some(work) = self.run.book.ledger().work(self.run.lane, self.read_up_to)
        {
            let kib = (work.end - work.from.offset).clamp(READ_KIB.0, READ_KIB.1);
            let reply = self.run.consumer.read(&work.from, (kib as usize) << 10);
            self.read = Read::Reading(work, reply);
        }
    }

    /// Waits until [`fill`](Self::fill) has more to do. It may be dropped halfway.
    pub(super) async fn arrival(&mut self) -> Result<(), SinkError> {
        let why = match &mut self.read {
            Read::Idle | Read::Done(_) => pending().await,
            Read::Resting(rest) => {
                rest.await;
                self.read = Read::Idle;
                return Ok(());
            }
            Read::Reading(work, reply) => match reply.await {
                Ok(stretch) if stretch.offsets.end > work.from.offset => {
                    let work = work.clone();
                    self.accept(work, stretch);
                    return Ok(());
                }
                Ok(_) => format!("{} ends before offset {}", work.from.partition, work.from.offset),
                Err(PartitionError::Unavailable(why)) => why,
                Err(error) => {
                    self.read = Read::Idle;
                    return Err(error.into());
                }
            },
        };
        self.run.report.trouble(format_args!("{why} (retrying)"));
        self.read = Read::Resting(Box::pin(sleep(RETRY_DELAY)));
        Ok(())
    }

    fn accept(&mut self, mut work: Work, Stretch { offsets, mut batches }: Stretch) {
        let Run { config, connector, .. } = self.run;
        let partition = &work.from.partition;
        work.end = work.end.min(offsets.end);
        if offsets.start > work.from.offset {
            self.run.report_removal(partition, work.from.offset..offsets.start.min(work.end));
        }
        batches.retain(|batch| batch.header().base_offset < work.end);
        if !batches.is_empty() {
            connector.read.lock().insert(partition.topic.clone());
        }
        self.read_up_to = work.sequence_of(work.end);
        let amps_topic = config.route(&partition.topic);
        self.read = Read::Done(Chunk { work, amps_topic, batches: batches.into_iter() });
    }
}
