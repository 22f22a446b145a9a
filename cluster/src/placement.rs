//! Choosing the nodes for new partitions.

use crate::NodeId;

/// A node that could hold a replica.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Site {
    /// The node.
    pub node: NodeId,
    /// `broker.rack`.
    pub rack: Option<String>,
    /// Whether it is running. One that is not gets a replica only if there are too few others.
    pub is_up: bool,
}

/// The replicas of the partition that has this turn, its preferred leader first, or `None` if
/// there are too few sites or none is up. `kept` are the replicas that it has already.
///
/// Successive turns deal the leaders evenly, and give each leader different heirs, so that a node
/// that fails shares its load among the rest. Replicas go to different racks as far as they can.
pub fn place(sites: &[Site], turn: usize, factor: usize, kept: &[NodeId]) -> Option<Vec<NodeId>> {
    let (mut up, down): (Vec<_>, Vec<_>) = sites.iter().partition(|site| site.is_up);
    let count = Some(up.len()).filter(|&count| count > 0)?;
    // The racks take turns. Otherwise the first node of each would follow all of the rack before.
    up.sort_by_cached_key(|site| {
        let is_before = |other: &&Site| other.rack == site.rack && other.node < site.node;
        (sites.iter().filter(|other| other.is_up).filter(is_before).count(), &site.rack)
    });
    up.rotate_left(turn % count);
    if count > 1 {
        up[1..].rotate_left(turn / count % (count - 1));
    }
    let rack_of = |node: &NodeId| sites.iter().find(|site| site.node == *node)?.rack.as_ref();
    let mut replicas = kept.to_vec();
    while replicas.len() < factor {
        let neighbours = |site: &Site| {
            replicas
                .iter()
                .filter_map(rack_of)
                .filter(|&rack| site.rack.as_ref() == Some(rack))
                .count()
        };
        let free = up.iter().chain(&down).filter(|site| !replicas.contains(&site.node));
        let best = free.min_by_key(|site| (!site.is_up, neighbours(site)))?;
        replicas.push(best.node);
    }
    Some(replicas)
}
