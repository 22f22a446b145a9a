//! What a test does to a broker directly, above all what its timers would do in time.

use std::sync::Arc;
use std::time::Duration;

use kafka_proto::ErrorCode;
use log_store::{Log, Reader};

use crate::{Broker, Partition, Refusal};

const MARKER_POLL: Duration = Duration::from_millis(1);
/// Markers for a partition in trouble are tried for ever.
const MARKER_PATIENCE: Duration = Duration::from_secs(30);

impl Broker {
    /// Does all that is due by the clock, after it has jumped: expires members and offsets, aborts
    /// transactions down to their markers, and cleans the logs.
    pub async fn catch_up_with_clock(self: &Arc<Self>) -> Result<(), Refusal> {
        // Any operation runs after the timeouts that are due, and ends when they are committed.
        for shard in self.groups.shards(self).await {
            shard?.run(|_, _| ()).await?;
        }
        let markers = async {
            while !self.list_transactions(|_, known| known.decision()).await?.is_empty() {
                tokio::time::sleep(MARKER_POLL).await;
            }
            Ok(())
        };
        let timed_out = Err(ErrorCode::REQUEST_TIMED_OUT);
        tokio::time::timeout(MARKER_PATIENCE, markers).await.unwrap_or(timed_out)?;
        self.blocking(|broker| broker.store.expire_producers()).await;
        self.apply_retention().await
    }

    /// Runs one pass of retention over every partition.
    pub async fn apply_retention(self: &Arc<Self>) -> Result<(), Refusal> {
        self.with_each_log(|log| log.apply_retention().map(drop)).await
    }

    /// Compacts every partition whose policy asks for it, up to its newest record and however
    /// little that saves.
    pub async fn compact(self: &Arc<Self>) -> Result<(), Refusal> {
        self.with_each_log(|log| {
            if log.config().cleanup_policy.compact {
                log.roll()?;
                log.compact()?;
            }
            Ok(())
        })
        .await
    }

    async fn with_each_log(
        self: &Arc<Self>,
        work: fn(&Log) -> log_store::Result<()>,
    ) -> Result<(), Refusal> {
        self.blocking(move |broker| {
            broker.store.logs().iter().try_for_each(|log| match work(log) {
                Err(log_store::Error::Deleted(_)) => Ok(()),
                outcome => Ok(outcome?),
            })
        })
        .await
    }
}

impl Partition {
    /// Reads what a `read_committed` consumer would, from the oldest record. It waits for the disk.
    ///
    /// # Panics
    ///
    /// In a cluster, unless the partition is [held here](Self::is_held_here).
    pub fn reader(&self) -> Reader {
        self.log().reader(self.log().offsets().start)
    }
}
