//! The shared store: the nodes' leases, and the partition's state behind compare-and-swap.

use std::rc::Rc;

use cluster::store::Revision;
use cluster::{Member, NodeId, Nodes, PartitionState, Presence};

use super::oracle::Event;
use super::world::{Message, World};

/// The store as of one revision. A watch passes these on in order, but may skip some.
#[derive(Debug, Clone, Default)]
pub(super) struct View {
    pub(super) revision: Revision,
    pub(super) nodes: Nodes,
    pub(super) state: PartitionState,
    pub(super) state_revision: Revision,
}

#[derive(Debug)]
pub(super) struct Swap {
    pub(super) expected: Revision,
    pub(super) state: PartitionState,
    /// It holds an election that was allowed to lose records.
    pub(super) is_unclean: bool,
}

impl World {
    /// Asks for the state that a node knows to be replaced. The request may be slow or lost.
    pub(super) fn propose(&mut self, id: NodeId, state: PartitionState, is_unclean: bool) {
        let expected = self.run_of(id).view.state_revision;
        if self.reaches_store(id) {
            self.send(Message::Swap(id, Swap { expected, state, is_unclean }));
        }
    }

    pub(super) fn swap(&mut self, from: NodeId, swap: Swap) {
        if swap.expected != self.store.state_revision {
            return self.note(Event::StaleSwap);
        }
        trace!(self, "{from} swaps in {}", describe(&swap.state));
        let before = Rc::clone(&self.store);
        self.change(|view| (view.state, view.state_revision) = (swap.state, view.revision));
        if !self.reaches_store(from) || self.node(from).run.is_none() {
            self.note(Event::UnansweredSwap);
        }
        self.judge_swap(&before.state, swap.is_unclean);
    }

    /// Renews a lease, or takes a new one, unless a later run of the node has started.
    pub(super) fn renew(&mut self, member: Member, is_leaving: bool) {
        if self.node(member.node).incarnation != member.incarnation {
            return;
        }
        let presence = Presence { incarnation: member.incarnation, is_leaving };
        self.nodes[member.node as usize].renewed_at = self.now;
        if self.store.nodes.0.get(&member.node) != Some(&presence) {
            trace!(
                self,
                "{} registers{}",
                name(member),
                if is_leaving { " as leaving" } else { "" }
            );
            self.change(|view| _ = view.nodes.0.insert(member.node, presence));
        }
    }

    pub(super) fn end_lease(&mut self, id: NodeId) {
        if self.store.nodes.0.contains_key(&id) {
            trace!(self, "{id} loses its lease");
            self.change(|view| _ = view.nodes.0.remove(&id));
        }
    }

    pub(super) fn change(&mut self, edit: impl FnOnce(&mut View)) {
        let view = Rc::make_mut(&mut self.store);
        view.revision += 1;
        edit(view);
        self.ids().for_each(|id| self.tell(id));
    }

    /// Sends a node the news, if its watch is behind.
    pub(super) fn tell(&mut self, id: NodeId) {
        let Some(run) = &self.node(id).run else { return };
        if run.view.revision < self.store.revision && self.reaches_store(id) {
            self.send(Message::News(run.member, Rc::clone(&self.store)));
        }
    }

    pub(super) fn reaches_store(&self, id: NodeId) -> bool {
        self.node(id).cut_from_store_until <= self.now
    }
}

fn name(member: Member) -> String {
    format!("{}.{}", member.node, member.incarnation)
}

pub(super) fn describe(state: &PartitionState) -> String {
    let PartitionState { replicas, leader, epoch, isr, floor, sealed, claims, moving } = state;
    let isr: Vec<_> = isr.iter().copied().map(name).collect();
    let mut text = format!("epoch {epoch}, leader {leader:?}, in sync [{}]", isr.join(" "));
    text += &format!(" of {replicas:?}, floor {floor}");
    text.extend(claims.iter().map(|it| format!(", {} at {:?}", name(it.member), it.position)));
    text.extend(sealed.map(|position| format!(", sealed at {position:?}")));
    text.extend(moving.as_ref().map(|moving| format!(", {moving:?}")));
    text
}
