//! A cluster's metadata: keys in the store, which reach each node through its mirror.
//!
//! Every change also writes one serial key, and expects it to be as it was when the change was
//! planned. So a change that was checked against the whole of the metadata is still right when it
//! lands, whichever node makes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::store::{Revision, Swap};
use kafka_proto::ErrorCode;
use tokio::runtime::Handle;

use super::Change;
use crate::Refusal;
use crate::cluster::{Cluster, META, META_SERIAL};

const CONTENTION_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(super) struct SharedKeys {
    pub(super) cluster: Arc<Cluster>,
    pub(super) runtime: Handle,
}

impl SharedKeys {
    /// Runs `attempt` on metadata that is up to date, until it has not been overtaken.
    pub(super) fn until_uncontended<T>(
        &self,
        mut attempt: impl FnMut(Revision) -> Option<Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let deadline = Instant::now() + CONTENTION_PATIENCE;
        while Instant::now() < deadline {
            if let Some(outcome) = attempt(self.wait(self.catch_up())?) {
                return outcome;
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(..10)));
        }
        Err(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "other brokers keep changing the metadata"))
    }

    async fn catch_up(&self) -> Result<Revision, Refusal> {
        let serial = self.cluster.store().get(META_SERIAL).await?.map_or(0, |entry| entry.revision);
        self.cluster.caught_up(serial).await?;
        self.cluster.settled().await.map(|()| serial)
    }

    /// Says whether nothing else had changed since `serial`. If so the changes are in effect.
    pub(super) fn write(&self, serial: Revision, changes: &[Change]) -> Result<bool, Refusal> {
        // The store takes each key once, and of two changes to a key the later counts.
        let last: std::collections::BTreeMap<_, _> = changes.iter().cloned().collect();
        let swap = Swap::expecting(META_SERIAL, serial).write(META_SERIAL, super::blank());
        let swap = last
            .into_iter()
            .fold(swap, |swap, (key, value)| swap.write(format!("{META}{key}"), value));
        let is_made = self.wait(self.cluster.swap(swap))?;
        // The change stands, however long its logs take here.
        let _ = self.wait(self.cluster.settled());
        Ok(is_made)
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        self.runtime.block_on(self.cluster.while_running(call))
    }
}
