use std::collections::{BTreeMap, BTreeSet};

use cluster::{NodeId, Site, place};

/// Nodes from 0, one for each letter, which is its rack. A dash is no rack.
fn sites(racks: &str) -> Vec<Site> {
    let site = |(node, rack): (NodeId, char)| Site {
        node,
        rack: (rack != '-').then(|| rack.to_string()),
        is_up: true,
    };
    (0..).zip(racks.chars()).map(site).collect()
}

fn dealt(sites: &[Site], partitions: usize, factor: usize) -> Vec<Vec<NodeId>> {
    (7..7 + partitions).map(|turn| place(sites, turn, factor, &[]).unwrap()).collect()
}

/// How much more often the commonest of `count` nodes occurs than the rarest.
fn spread(count: usize, nodes: impl IntoIterator<Item = NodeId>) -> usize {
    let mut counts = BTreeMap::<NodeId, usize>::new();
    nodes.into_iter().for_each(|node| *counts.entry(node).or_default() += 1);
    assert_eq!(counts.len(), count);
    counts.values().max().unwrap() - counts.values().min().unwrap()
}

#[test]
fn leaders_and_replicas_are_dealt_evenly() {
    for racks in ["---", "-----", "-------", "abcabc", "aabbcc", "aaabbbccc", "aaabbb"] {
        for factor in 1..=3 {
            let count = racks.len();
            let dealt = dealt(&sites(racks), 10 * count * (count - 1), factor);
            assert_eq!(spread(count, dealt.iter().map(|replicas| replicas[0])), 0);
            assert!(dealt.iter().all(|it| BTreeSet::from_iter(it).len() == factor));
            assert_eq!(spread(count, dealt.concat()), 0, "{factor} replicas on {racks}");
        }
    }
}

#[test]
fn a_failed_leader_s_partitions_are_shared_among_the_rest() {
    let dealt = dealt(&sites("-----"), 100, 3);
    assert_eq!(spread(4, dealt.iter().filter(|it| it[0] == 0).map(|it| it[1])), 0);
}

#[test]
fn replicas_go_to_as_many_racks_as_there_are() {
    for (racks, expected) in [("aaaabc", 3), ("aabbccdd", 3), ("aaab", 2)] {
        for replicas in dealt(&sites(racks), 60, 3) {
            let used: BTreeSet<_> =
                replicas.iter().map(|&node| racks.as_bytes()[node as usize]).collect();
            assert_eq!(used.len(), expected, "{replicas:?} on {racks}");
        }
    }
}

#[test]
fn a_node_that_is_down_is_the_last_resort_and_never_leads() {
    let mut sites = sites("---");
    sites[0].is_up = false;
    assert!(dealt(&sites, 12, 2).iter().all(|replicas| !replicas.contains(&0)));
    assert!(dealt(&sites, 12, 3).iter().all(|replicas| replicas[2] == 0));
    assert_eq!(place(&sites, 0, 4, &[]), None);
    assert_eq!(place(&sites[..1], 0, 1, &[]), None);
}

#[test]
fn a_partition_that_grows_keeps_its_replicas_first() {
    for turn in 0..12 {
        let replicas = place(&sites("aabb"), turn, 2, &[1]).unwrap();
        assert!(matches!(replicas[..], [1, 2 | 3]), "{replicas:?}");
    }
}
