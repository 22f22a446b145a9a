//! Writing records to a topic: in batches, in order, and once.

mod buffer;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use kafka_proto::messages::produce::{ACKS_ALL, ACKS_LEADER, ACKS_NONE};
use kafka_proto::record::{Compression, Header};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::{Client, Error, Result};
use buffer::Buffer;
use sender::Sender;

/// When a record counts as stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(i16)]
pub enum Acks {
    /// Once it is written to the socket.
    None = ACKS_NONE,
    /// Once the leader has it.
    Leader = ACKS_LEADER,
    /// Once every in-sync replica has it.
    #[default]
    All = ACKS_ALL,
}

/// The settings of a [`Producer`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProducerConfig {
    /// When a record counts as stored.
    pub acks: Acks,
    /// Whether batches are numbered, so that the broker drops one that a retry sends twice.
    pub idempotent: bool,
    /// How batches are packed.
    pub compression: Compression,
    /// The largest batch, before compression. It shrinks by itself if the topic takes less.
    pub batch_bytes: usize,
    /// How much may await storing before [`Producer::send`] waits. Over 32 MiB is not used.
    pub buffer_bytes: usize,
    /// How long a batch that is not full waits for more records.
    pub linger: Duration,
}

impl Default for ProducerConfig {
    fn default() -> Self {
        Self {
            acks: Acks::All,
            idempotent: true,
            compression: Compression::None,
            batch_bytes: 1_000_000,
            buffer_bytes: 8 << 20,
            linger: Duration::ZERO,
        }
    }
}

/// How far a [`Producer`] has got. Records are counted in the order that they were sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many are known to be stored.
    pub stored: u64,
    /// How many of those come before the first that is not.
    pub stored_in_a_row: u64,
}

/// Writes to one topic. Keys go to the partitions that Java's producer would choose.
///
/// Each partition has one batch in flight, while the next fills up. So a lone record leaves at
/// once, a flood leaves in large batches, and a retry cannot change the order. The first failure
/// that retries do not mend stops the producer. Dropping it abandons what is not yet stored.
#[derive(Debug)]
pub struct Producer {
    shared: Arc<Shared>,
    sender: JoinHandle<()>,
}

#[derive(Debug)]
struct Shared {
    buffer: Mutex<Buffer>,
    /// Tells the sender that the buffer has records, has a full batch, or is waited for.
    work: Notify,
    /// Tells those who wait that the sender has changed the buffer.
    progress: watch::Sender<()>,
}

impl Producer {
    /// Gets ready to write to `topic`, which the broker creates if its settings allow.
    pub async fn start(client: &Client, topic: &str, config: ProducerConfig) -> Result<Self> {
        let sender = Sender::start(client, topic, config).await?;
        Ok(Self { shared: sender.shared(), sender: tokio::spawn(sender.run()) })
    }

    /// Queues a record, after waiting for room.
    pub async fn send(
        &self,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Result<()> {
        loop {
            {
                let mut buffer = self.shared.buffer.lock();
                if buffer.has_room() && buffer.failure.is_none() {
                    if buffer.push(timestamp_ms, key, value, headers) {
                        self.shared.work.notify_one();
                    }
                    return Ok(());
                }
            }
            self.hurry_until(Buffer::has_room).await?;
        }
    }

    /// Waits until all that was sent is stored.
    pub async fn flush(&self) -> Result<()> {
        self.hurry_until(Buffer::is_empty).await
    }

    /// Waits until the producer stops, and says why it did.
    pub async fn failed(&self) -> Error {
        self.wait_until(|_| false).await.expect_err("only a failure ends this wait")
    }

    /// How far it has got.
    pub fn progress(&self) -> Progress {
        self.shared.buffer.lock().progress()
    }

    async fn hurry_until(&self, condition: fn(&Buffer) -> bool) -> Result<()> {
        self.shared.buffer.lock().hurry();
        self.shared.work.notify_one();
        self.wait_until(condition).await
    }

    async fn wait_until(&self, condition: fn(&Buffer) -> bool) -> Result<()> {
        let mut progress = self.shared.progress.subscribe();
        loop {
            {
                let buffer = self.shared.buffer.lock();
                match &buffer.failure {
                    Some(error) => return Err(error.clone()),
                    None if condition(&buffer) => return Ok(()),
                    None => {}
                }
            }
            let _ = progress.changed().await;
        }
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.sender.abort();
    }
}
