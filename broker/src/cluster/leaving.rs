//! Stopping without making clients wait for a lease to end.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::states::Placed;
use super::{Cluster, next_change, presence};
use crate::{Broker, Refusal};

/// How long followers get to fetch the last records, so that their producers need not resend.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(15);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

impl Broker {
    /// Gives up every partition that another node can take, and leaves the in-sync sets. Call it
    /// while still serving. From then on no records are taken. A lone node does nothing.
    pub async fn hand_over(&self) {
        let Some(cluster) = self.cluster() else { return };
        let handing = cluster.halted.run_until_cancelled(hand_over(self, cluster));
        let failure = match tokio::time::timeout(HAND_OVER_PATIENCE, handing).await {
            Ok(None | Some(Ok(()))) => return,
            Ok(Some(Err(refusal))) => refusal.to_string(),
            Err(_) => format!("it took over {HAND_OVER_PATIENCE:?}"),
        };
        tracing::warn!("cannot hand partitions over, so they move when the lease ends: {failure}");
    }
}

async fn hand_over(broker: &Broker, cluster: &Cluster) -> Result<(), Refusal> {
    cluster.is_leaving.store(true, Ordering::SeqCst);
    if let Some(lease) = cluster.lease() {
        cluster.swap(presence::registration(cluster, lease)).await?;
    }
    let held = || Placed::all(broker).filter(|placed| placed.partition().is_held_here());

    // Where we only follow, we go on copying until we have left, or the leader would wait for us.
    let others_lead =
        |placed: &Placed| placed.known().state.leader.is_some_and(|it| it != cluster.own.id);
    give_up(cluster, || held().filter(others_lead), false).await?;

    held().for_each(|placed| placed.partition().close_to_records());
    let is_drained = |placed: Placed| {
        let offsets = placed.partition().log().offsets();
        !placed.partition().is_led_here() || offsets.high_watermark == offsets.end
    };
    let drain = async {
        while !held().all(is_drained) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let _ = tokio::time::timeout(DRAIN_PATIENCE, drain).await;
    give_up(cluster, held, true).await
}

/// Only logs that are closed to records stay where they end, and so can seal their partitions.
async fn give_up<Partitions: Iterator<Item = Placed>>(
    cluster: &Cluster,
    partitions: impl Fn() -> Partitions,
    may_seal: bool,
) -> Result<(), Refusal> {
    let mut changes = cluster.changes();
    loop {
        let (nodes, mut steps) = (cluster.presence(), Vec::new());
        let draining: Vec<_> =
            partitions().map(|placed| (placed.partition().drained(), placed)).collect();
        for (drained, placed) in draining {
            if drained.await.is_err() {
                continue;
            }
            let (partition, known) = (placed.partition(), placed.known());
            let committed = partition.log().offsets().high_watermark;
            let next = known.state.handed_over(
                cluster.member(),
                partition.claimed_position(),
                committed,
                &nodes,
            );
            let next = next.filter(|next| may_seal || next.sealed.is_none());
            steps.extend(next.map(|next| placed.step(known, next)));
        }
        if steps.is_empty() {
            return Ok(());
        }
        if cluster.take(&steps).await?.contains(&false) {
            next_change(&mut changes, 10 * POLL_INTERVAL).await;
        }
    }
}

impl Cluster {
    /// Ends the tasks and the lease.
    pub(crate) async fn leave(&self) {
        let was_running = !self.halted.is_cancelled();
        self.halted.cancel();
        let lease = self.lease.lock().take().filter(|_| was_running);
        if let Some(tenure) = lease {
            // Otherwise it ends by itself.
            let _ = tokio::time::timeout(FAREWELL_PATIENCE, self.store.revoke(tenure.lease)).await;
        }
    }
}
