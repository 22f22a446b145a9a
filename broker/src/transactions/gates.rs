//! Keeping a transaction's batches ahead of its markers.
//!
//! A batch that was found to belong to an open transaction, and then reached its partition after
//! the marker, would open a transaction that nobody ends. So each transactional id has a gate. A
//! writer is inside from before it asks the coordinator until its batch is queued, and markers are
//! written with the gate shut.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_proto::Str;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// The gates that are in use, each with its number of users.
#[derive(Debug, Clone, Default)]
pub(super) struct Gates(Arc<Mutex<HashMap<Str, (Gate, usize)>>>);

type Gate = Arc<RwLock<()>>;

/// While this is held, no marker is written for its transactional id.
pub(crate) type Permit = Held<OwnedRwLockReadGuard<()>>;

pub(crate) struct Held<Guard> {
    // Dropped in this order, so that a gate is never forgotten while it is held.
    _guard: Guard,
    _user: User,
}

struct User {
    gates: Gates,
    id: Str,
}

impl Gates {
    /// Waits while markers are being written.
    pub(super) async fn enter(&self, id: &Str) -> Permit {
        let (gate, user) = self.gate(id);
        Held { _guard: gate.read_owned().await, _user: user }
    }

    /// Waits for those inside, and for whoever else has it shut.
    pub(super) async fn shut(&self, id: &Str) -> Held<OwnedRwLockWriteGuard<()>> {
        let (gate, user) = self.gate(id);
        Held { _guard: gate.write_owned().await, _user: user }
    }

    fn gate(&self, id: &Str) -> (Gate, User) {
        let mut gates = self.0.lock();
        let (gate, users) = gates.entry(id.clone()).or_default();
        *users += 1;
        (Arc::clone(gate), User { gates: self.clone(), id: id.clone() })
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let mut gates = self.gates.0.lock();
        match gates.get_mut(&self.id) {
            Some((_, users @ 2..)) => *users -= 1,
            _ => drop(gates.remove(&self.id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(Waker::noop()))
    }

    #[tokio::test]
    async fn a_gate_shuts_after_those_inside_and_before_those_who_come_later() {
        let (gates, id) = (Gates::default(), Str::from("a"));
        let inside = gates.enter(&id).await;
        let (mut shutting, mut late) = (pin!(gates.shut(&id)), pin!(gates.enter(&id)));
        assert!(poll(shutting.as_mut()).is_pending() && poll(late.as_mut()).is_pending());
        assert!(poll(pin!(gates.shut(&"b".into()))).is_ready());

        drop(inside);
        let shut = shutting.await;
        assert!(poll(late.as_mut()).is_pending());
        drop(shut);
        drop(late.await);
        assert!(gates.0.lock().is_empty());
    }
}
