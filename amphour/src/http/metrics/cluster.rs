//! The series of a node's part in a cluster. One node speaks for each partition, so they add up.

use std::fmt;
use std::sync::Arc;

use broker::cluster::Cluster;
use broker::{Broker, Redundancy, Topic};

use super::page::Page;

#[derive(Default)]
struct Totals {
    led: usize,
    held: usize,
    behind: usize,
    under_replicated: usize,
    under_min_isr: usize,
    leaderless: usize,
    follower_lag: i64,
}

impl Totals {
    fn of(broker: &Broker, topics: &[Arc<Topic>]) -> Self {
        let mut totals = Self::default();
        let each = topics.iter().flat_map(|it| it.partitions().iter().zip(broker.replication(it)));
        for (partition, replication) in each {
            let (is_led, redundancy) = (partition.is_led_here(), replication.redundancy);
            totals.led += usize::from(is_led);
            totals.held += usize::from(partition.is_held_here());
            totals.behind += usize::from(replication.is_behind_here);
            totals.under_replicated += usize::from(is_led && redundancy != Redundancy::Whole);
            totals.under_min_isr += usize::from(is_led && redundancy == Redundancy::UnderMinIsr);
            totals.leaderless += usize::from(redundancy == Redundancy::Leaderless);
            totals.follower_lag = totals.follower_lag.max(replication.follower_lag);
        }
        totals
    }
}

pub(super) fn write(
    page: &mut Page<'_>,
    broker: &Broker,
    cluster: &Cluster,
    topics: &[Arc<Topic>],
) -> fmt::Result {
    let (totals, is_controller) = (Totals::of(broker, topics), is_controller(cluster));
    page.gauge(
        "amphour_node_info",
        "Always 1. The label has the node's id.",
        [([("node", cluster.member().node.to_string().into())], 1u32)],
    )?;
    page.gauge(
        "amphour_max_follower_lag",
        "Offsets that the furthest behind of this node's followers lacks, in one partition.",
        [([], totals.follower_lag)],
    )?;
    let counts = [
        ("amphour_controller", "1 if this node is the controller.", is_controller.into()),
        (
            "amphour_etcd_in_touch",
            "1 while this node holds a lease and hears etcd's news.",
            cluster.is_in_touch().into(),
        ),
        ("amphour_nodes", "Nodes that hold a lease, as last heard.", cluster.nodes().len()),
        ("amphour_led_partitions", "Partitions that this node leads.", totals.led),
        ("amphour_held_partitions", "Partitions that it has a replica of.", totals.held),
        ("amphour_out_of_sync_replicas", "Its replicas that are not in sync.", totals.behind),
        (
            "amphour_under_replicated_partitions",
            "Partitions that it leads with a replica out of sync.",
            totals.under_replicated,
        ),
        (
            "amphour_under_min_isr_partitions",
            "Those with fewer in sync than min.insync.replicas.",
            totals.under_min_isr,
        ),
        (
            "amphour_leaderless_partitions",
            "Partitions that no node leads. Only the controller counts them.",
            if is_controller { totals.leaderless } else { 0 },
        ),
    ];
    counts.into_iter().try_for_each(|(name, help, count)| page.gauge(name, help, [([], count)]))
}

/// One that has lost etcd has probably been replaced, and cannot hear of it.
pub(super) fn is_controller(cluster: &Cluster) -> bool {
    cluster.is_in_touch() && cluster.controller() == Some(cluster.member())
}
