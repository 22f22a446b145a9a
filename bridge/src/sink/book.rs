//! A connector's ledger, and the right to store it.

use std::sync::Arc;

use kafka_proto::record::BatchBuilder;
use parking_lot::{Mutex, MutexGuard};

use super::SinkError;
use super::ledger::{Entries, Key, Ledger};
use crate::partitions::{PartitionError, Writer};
use crate::positions;
use crate::source::Context;

pub(super) struct Book {
    context: Context,
    connector: String,
    ledger: Mutex<Ledger>,
    /// Held throughout a save. After one that fails or is dropped, nobody knows what is stored, and
    /// the book has to be opened afresh.
    writer: tokio::sync::Mutex<Result<Arc<dyn Writer>, PartitionError>>,
}

impl Book {
    /// Takes a connector's ledger over from whoever stored it last.
    pub(super) async fn open(context: &Context, connector: &str) -> Result<Self, SinkError> {
        Self::open_with(context, connector, Ledger::decode).await
    }

    /// Like [`open`](Self::open), but a ledger that cannot be read is taken for an empty one.
    pub(super) async fn open_to_reset(context: &Context, name: &str) -> Result<Self, SinkError> {
        let decode =
            |it: &Entries| Ok(Ledger::decode(it).unwrap_or_else(|_| Ledger::replacing(it)));
        Self::open_with(context, name, decode).await
    }

    async fn open_with(
        context: &Context,
        connector: &str,
        decode: impl FnOnce(&Entries) -> Result<Ledger, String>,
    ) -> Result<Self, SinkError> {
        let writer = positions::take_over(context.partitions(), connector).await?;
        let ledger = decode(&entries(context, connector).await?).map_err(SinkError::Unreadable)?;
        let (context, connector) = (context.clone(), connector.to_owned());
        Ok(Self { context, connector, ledger: ledger.into(), writer: Ok(writer).into() })
    }

    /// The stored ledger, without disturbing the connector's tasks.
    pub(super) async fn peek(context: &Context, connector: &str) -> Result<Ledger, SinkError> {
        Ledger::decode(&entries(context, connector).await?).map_err(SinkError::Unreadable)
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// Why it can no longer be saved.
    pub(super) async fn fault(&self) -> Option<PartitionError> {
        self.writer.lock().await.as_ref().err().cloned()
    }

    pub(super) fn is_fenced(&self) -> bool {
        self.writer.try_lock().is_ok_and(|writer| matches!(*writer, Err(PartitionError::Fenced(_))))
    }

    /// Durably stores every change so far, whichever task made it. Says how many bytes that took.
    pub(super) async fn save(&self) -> Result<usize, PartitionError> {
        let mut slot = self.writer.lock().await;
        let writer = slot.clone()?;
        let (changes, mut batch) = (self.ledger().take_changes(), BatchBuilder::new());
        let now_ms = self.context.clock().wall_ms();
        for (key, value) in &changes.values {
            batch.push(now_ms, Some(&key.to_json(&self.connector)), value.as_deref(), &[]);
        }
        if batch.is_empty() {
            return Ok(0);
        }
        let size = batch.size();
        *slot = Err(PartitionError::Unavailable("a write of the position was cut short".into()));
        let written = positions::write(self.context.partitions(), &*writer, batch).await;
        *slot = written.clone().map(|()| writer);
        written?;
        self.ledger().saved(changes);
        Ok(size)
    }
}

async fn entries(context: &Context, connector: &str) -> Result<Entries, SinkError> {
    let mut entries = Entries::new();
    positions::read(context.partitions(), |key, value| {
        if let Some(key) = Key::from_json(key, connector) {
            match value {
                Some(value) => entries.insert(key, value.to_vec()),
                None => entries.remove(&key),
            };
        }
    })
    .await?;
    Ok(entries)
}
