//! Which node is to run which connector. No I/O.
//!
//! Nobody hands connectors out. Each node works out the same queue for a connector that has no
//! owner, and takes it when its turn comes, so one that is slow or unable holds nothing up.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Peer;

/// The node that runs a connector, or last did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Owner {
    version: u8,
    pub(super) node: i32,
    incarnation: i64,
    /// It has stopped the tasks, and wants another node to take them.
    pub(super) has_left: bool,
}

impl Owner {
    pub(super) fn new(peer: &Peer, has_left: bool) -> Self {
        Self { version: 1, node: peer.node, incarnation: peer.incarnation, has_left }
    }

    pub(super) fn encode(self) -> Bytes {
        serde_json::to_vec(&self).expect("an owner is a few numbers").into()
    }

    pub(super) fn decode(value: &[u8]) -> Option<Self> {
        serde_json::from_slice(value).ok()
    }

    /// Whether this run of a node has the connector.
    pub(super) fn is(self, peer: &Peer) -> bool {
        !self.has_left && self.was(peer)
    }

    fn was(self, peer: &Peer) -> bool {
        (self.node, self.incarnation) == (peer.node, peer.incarnation)
    }
}

/// A connector, as far as its assignment goes.
pub(super) struct Post {
    pub(super) owner: Option<Owner>,
    /// One that is paused or stopped is no work.
    pub(super) is_work: bool,
}

pub(super) struct Plan<'a> {
    /// For each connector that has no living owner, the nodes in the order of their turns.
    pub(super) queues: BTreeMap<&'a str, Vec<i32>>,
    /// How many connectors each node runs, once those have been taken.
    loads: BTreeMap<i32, usize>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(posts: &'a BTreeMap<String, Post>, nodes: &[Peer]) -> Self {
        let staying = || nodes.iter().filter(|peer| !peer.is_leaving);
        let mut loads: BTreeMap<_, _> = staying().map(|peer| (peer.node, 0)).collect();
        let mut vacant = Vec::new();
        for (name, post) in posts {
            match nodes.iter().find(|peer| post.owner.is_some_and(|owner| owner.is(peer))) {
                Some(peer) => {
                    loads.entry(peer.node).and_modify(|load| *load += post.weight());
                }
                None => vacant.push((name.as_str(), post)),
            }
        }
        let mut queues = BTreeMap::new();
        for (name, post) in vacant {
            let mut queue = Vec::from_iter(staying());
            queue.sort_by_key(|peer| {
                let gave_it_up = post.owner.is_some_and(|owner| owner.was(peer));
                (gave_it_up, loads[&peer.node], peer.node)
            });
            if let Some(first) = queue.first() {
                loads.entry(first.node).and_modify(|load| *load += post.weight());
            }
            queues.insert(name, queue.into_iter().map(|peer| peer.node).collect());
        }
        Self { queues, loads }
    }

    /// Whether the work would be more even if this node gave a connector up.
    pub(super) fn is_overloaded(&self, node: i32) -> bool {
        let least = self.loads.values().min().unwrap_or(&0);
        self.queues.is_empty() && self.loads.get(&node).is_some_and(|load| *load > least + 1)
    }
}

impl Post {
    fn weight(&self) -> usize {
        self.is_work.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes() -> Vec<Peer> {
        (1..=3).map(|node| Peer::new(node, 10, "")).collect()
    }

    /// Connectors named `a`, `b` and so on.
    fn posts(owners: &[Option<Owner>]) -> BTreeMap<String, Post> {
        let post = |(name, &owner)| (String::from(name), Post { owner, is_work: true });
        ('a'..).zip(owners).map(post).collect()
    }

    fn on(node: i32) -> Option<Owner> {
        Some(Owner::new(&Peer::new(node, 10, ""), false))
    }

    fn firsts(plan: &Plan<'_>) -> Vec<i32> {
        plan.queues.values().map(|queue| queue[0]).collect()
    }

    #[test]
    fn connectors_without_an_owner_go_to_the_nodes_with_least_to_do() {
        let posts = posts(&[on(1), on(1), None, None, None, None]);
        assert_eq!(firsts(&Plan::new(&posts, &nodes())), [2, 3, 2, 3]);
    }

    #[test]
    fn a_connector_is_vacant_if_its_node_is_gone_or_has_started_again() {
        let (posts, mut nodes) = (posts(&[on(1), on(2), on(4)]), nodes());
        nodes[1].incarnation += 1;
        assert_eq!(Vec::from_iter(Plan::new(&posts, &nodes).queues.into_keys()), ["b", "c"]);
    }

    #[test]
    fn a_node_that_gave_a_connector_up_comes_last_and_one_that_is_leaving_not_at_all() {
        let mut nodes = nodes();
        nodes[2].is_leaving = true;
        let posts = posts(&[Some(Owner::new(&nodes[0], true)), on(2), on(3)]);
        assert_eq!(Plan::new(&posts, &nodes).queues, [("a", vec![2, 1])].into());
    }

    #[test]
    fn only_a_node_with_two_more_than_another_is_overloaded() {
        let is_overloaded = |posts| Plan::new(&posts, &nodes()).is_overloaded(1);
        assert!(is_overloaded(posts(&[on(1), on(1), on(2)])));
        assert!(!is_overloaded(posts(&[on(1), on(1), on(2), on(3)])));
        assert!(!is_overloaded(posts(&[on(1), on(1), on(1), None])), "one is on its way");
        let mut paused = posts(&[on(1), on(1)]);
        paused.get_mut("a").unwrap().is_work = false;
        assert!(!is_overloaded(paused));
    }

    #[test]
    fn format_1_is_written_and_read() {
        let stored = br#"{"version":1,"node":2,"incarnation":10,"has_left":false}"#;
        assert_eq!((Owner::decode(stored), on(2).unwrap().encode()), (on(2), stored[..].into()));
    }
}
