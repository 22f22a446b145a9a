//! What this node's replicas have to say: leaders of their followers, and all of their own logs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::Claim;
use tokio::sync::mpsc;

use super::states::{Placed, Step};
use super::{Cluster, next_change};
use crate::Broker;

const TICK: Duration = Duration::from_millis(250);

pub(super) async fn run(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    // Ticks also time producers out, so they must not wait for the store.
    let (proposals, mut proposed) = mpsc::channel::<Vec<Step>>(1);
    let tick = async {
        let max_lag = Duration::from_millis(broker.config.settings.replica_lag_ms);
        loop {
            tokio::time::sleep(TICK).await;
            let (nodes, now) = (cluster.presence(), Instant::now());
            let steps = Placed::all(&broker).filter_map(|placed| {
                let (known, next) = placed.partition().tick(&nodes, max_lag, now)?;
                Some(placed.step(known, next))
            });
            // What is dropped here is proposed again.
            let _ = proposals.try_send(steps.collect());
        }
    };
    let propose = async {
        while let Some(steps) = proposed.recv().await {
            match cluster.take(&steps).await {
                Ok(made) => report_laggards(&cluster, &steps, &made),
                Err(refusal) => tracing::debug!("cannot change who is in sync: {refusal}"),
            }
        }
    };
    tokio::join!(tick, propose, claim(&broker, &cluster));
}

fn report_laggards(cluster: &Cluster, steps: &[Step], made: &[bool]) {
    let made = steps.iter().zip(made).filter(|(_, made)| **made);
    let mut dropped = made.flat_map(|(step, _)| step.dropped().map(move |node| (node, step)));
    let Some((node, step)) = dropped.next() else { return };
    let more = Some(dropped.count()).filter(|&more| more > 0);
    let more = more.map(|more| format!(", and so are {more} more replicas")).unwrap_or_default();
    let cause = if node == cluster.own.id { "its disk has failed or is full" } else { "it lags" };
    tracing::warn!("node {node} is out of sync in {}{more}: {cause}", step.placed);
}

/// Tells the controller where our logs end, for the partitions that have no leader.
async fn claim(broker: &Broker, cluster: &Cluster) {
    let (member, mut changes) = (cluster.member(), cluster.changes());
    loop {
        let asked = Placed::all(broker).filter(|placed| placed.partition().can_follow());
        let asked = asked.map(|placed| (placed.known(), placed));
        let asked: Vec<_> = asked
            .filter(|(known, _)| known.revision > 0 && known.state.awaits_claim(member))
            .map(|(known, placed)| (known, placed.partition().drained(), placed))
            .collect();
        let mut steps = Vec::new();
        for (known, drained, placed) in asked {
            if drained.await.is_ok() {
                let claim = Claim { member, position: placed.partition().claimed_position() };
                steps.extend(
                    known.state.with_claim(claim).map(|next| placed.step(known.clone(), next)),
                );
            }
        }
        if let Err(refusal) = cluster.take(&steps).await {
            tracing::debug!("cannot say where our logs end: {refusal}");
        }
        next_change(&mut changes, 4 * TICK).await;
    }
}
