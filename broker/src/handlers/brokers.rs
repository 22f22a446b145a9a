//! The brokers, as one client can reach them.

use kafka_proto::Str;

use super::Context;
use crate::Address;

/// A broker on the listener that the client came by.
pub(super) struct Reachable {
    pub(super) id: i32,
    pub(super) address: Address,
    pub(super) rack: Option<Str>,
}

impl Context<'_> {
    /// Those that are running, in order of id. This one is always among them.
    pub(super) fn brokers(&self) -> Vec<Reachable> {
        let nodes = self.broker.cluster().map(|cluster| cluster.nodes()).unwrap_or_default();
        let mut brokers = Vec::from_iter(nodes.iter().filter_map(|node| {
            let address = node.address(&self.session.listener)?.clone();
            Some(Reachable { id: node.id, address, rack: node.rack.as_deref().map(Str::from) })
        }));
        let id = self.broker.identity.node_id;
        if let Err(place) = brokers.binary_search_by_key(&id, |broker| broker.id) {
            let rack = self.broker.config.settings.rack().map(Str::from);
            brokers.insert(place, Reachable { id, address: self.session.advertised.clone(), rack });
        }
        brokers
    }

    /// Where admin clients are to send their changes. Any broker would do.
    pub(super) fn controller_among(&self, brokers: &[Reachable]) -> i32 {
        let controller = self.broker.cluster().and_then(|cluster| cluster.controller());
        let controller = controller.filter(|it| brokers.iter().any(|broker| broker.id == it.node));
        controller.map_or(self.broker.identity.node_id, |member| member.node)
    }
}
