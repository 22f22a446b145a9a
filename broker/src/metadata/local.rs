//! A lone node's metadata: a compacted log, `__amphour_metadata-0`, with a record for each change.

use std::sync::Arc;

use kafka_proto::record::BatchBuilder;
use log_store::{Log, Rejection, ValidBatch};
use platform::Clock;

use super::{Change, MetadataStore};
use crate::Refusal;

#[derive(Debug)]
pub(super) struct LocalLog {
    pub(super) log: Log,
    pub(super) clock: Arc<dyn Clock>,
}

impl LocalLog {
    /// Makes the changes durable. `store` does not have them yet.
    pub(super) fn write(&self, store: &MetadataStore, changes: &[Change]) -> Result<(), Refusal> {
        let log = &self.log;
        // An earlier write failed to sync. It was refused, so nothing is lost by cutting it off.
        if log.check().is_err() {
            log.recover()?;
        }
        self.append(changes)?;
        let synced = log.sync().inspect_err(|_| {
            // A sync that could not even open a file cuts nothing, and the next one would make the
            // refused changes count from the next start on.
            if log.check().is_ok() {
                let present = changes.iter().map(|(key, _)| (key.clone(), store.get(key)));
                if let Err(refusal) = self.append(&present.collect::<Vec<_>>()) {
                    tracing::error!("a refused change may count after a restart: {refusal}");
                }
            }
        });
        // Where the other logs are replicated, no log commits by itself.
        log.advance_high_watermark(synced?);
        Ok(())
    }

    fn append(&self, changes: &[Change]) -> Result<(), Refusal> {
        let now_ms = self.clock.wall_ms();
        let mut builder = BatchBuilder::new();
        for (key, value) in changes {
            builder.push(now_ms, Some(key.as_bytes()), value.as_deref(), &[]);
        }
        let batch = builder.finish().map_err(Rejection::from)?;
        let batch = ValidBatch::new(batch, &self.log.config(), now_ms)?;
        self.log.append_batches(&[batch], 0).remove(0)?;
        Ok(())
    }
}
