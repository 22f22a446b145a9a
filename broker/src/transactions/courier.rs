//! Carrying requests about transactions to other nodes.
//!
//! A broker answers a connection's requests in turn, so each connection here has one in flight, and
//! whatever gathers meanwhile shares the next. Each kind of request has connections of its own, and
//! none is answered by way of another, so they cannot wait for one another in a circle.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kafka_client::Connection;
use kafka_proto::{ErrorCode, Request};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Broker;
use crate::cluster::{Cluster, Member};

const CONNECTIONS_PER_NODE: usize = 4;
const PARCELS_PER_REQUEST: usize = 256;

/// One entry of a request that can have many.
pub(super) trait Parcel: Send + Sized + 'static {
    type Request: Request + Send + Sync;
    type Receipt: Send + 'static;

    fn pack(parcels: Vec<Self>) -> Self::Request;

    /// The entries of the answer, in the order of the request's.
    fn unpack(
        response: <Self::Request as Request>::Response,
    ) -> Result<Vec<Self::Receipt>, ErrorCode>;
}

/// Why a parcel has no receipt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Undelivered {
    /// It has had no effect, and will have none.
    Returned,
    /// It may have arrived, or may still.
    Lost,
}

type Waiting<P> = (P, oneshot::Sender<Result<<P as Parcel>::Receipt, Undelivered>>);

pub(super) struct Courier<P: Parcel>(Arc<Mutex<HashMap<i32, Route<P>>>>);

struct Route<P: Parcel> {
    /// Each has a caller waiting on it, so the callers bound it.
    waiting: VecDeque<Waiting<P>>,
    /// Each with the run of the node that it leads to.
    idle: Vec<(Member, Connection)>,
    trips: usize,
}

impl<P: Parcel> Courier<P> {
    pub(super) async fn send(
        &self,
        broker: &Broker,
        node: i32,
        parcel: P,
    ) -> Result<P::Receipt, Undelivered> {
        let cluster = broker.cluster().ok_or(Undelivered::Returned)?;
        let (to, receipt) = oneshot::channel();
        let starts_trip = self.on_route(node, |route| {
            route.waiting.push_back((parcel, to));
            let has_room = route.trips < CONNECTIONS_PER_NODE;
            route.trips += usize::from(has_room);
            has_room
        });
        if starts_trip {
            let (this, shared) = (Self(Arc::clone(&self.0)), Arc::clone(cluster));
            let patience = 2 * broker.config.settings.commit_time();
            cluster.spawn(async move { this.shuttle(&shared, node, patience).await });
        }
        let receipt = cluster.while_running(async { Ok(receipt.await) }).await;
        receipt.ok().and_then(Result::ok).unwrap_or(Err(Undelivered::Lost))
    }

    async fn shuttle(&self, cluster: &Cluster, node: i32, patience: Duration) {
        while let Some(load) = self.on_route(node, Route::next_load) {
            let (parcels, senders): (Vec<_>, Vec<_>) = load.into_iter().unzip();
            let (mut failure, mut changes) = (Undelivered::Returned, cluster.changes());
            let running = || cluster.node(node).map(|node| node.member());
            let member = running();
            let trip = async {
                let connection = self.connection(cluster, member?).await?;
                failure = Undelivered::Lost;
                let response = connection.call(&P::pack(parcels)).await.ok()?;
                let idle = (member?, connection);
                self.on_route(node, |route| route.idle.push(idle));
                let refused = |code: &ErrorCode| {
                    tracing::warn!("node {node} refuses {}: {code}", P::Request::KEY);
                    failure = Undelivered::Returned;
                };
                P::unpack(response).inspect_err(refused).ok()
            };
            let receipts = tokio::select! {
                receipts = trip => receipts,
                _ = changes.wait_for(|_| running() != member) => None,
                () = tokio::time::sleep(patience) => None,
            };
            let mut receipts = receipts.into_iter().flatten();
            senders.into_iter().for_each(|to| drop(to.send(receipts.next().ok_or(failure))));
        }
    }

    async fn connection(&self, cluster: &Cluster, to: Member) -> Option<Connection> {
        let idle = self.on_route(to.node, |route| {
            route.idle.retain(|(member, connection)| *member == to && !connection.is_closed());
            route.idle.pop()
        });
        if let Some((_, connection)) = idle {
            return Some(connection);
        }
        let opened = cluster.connect(to.node).await;
        opened.inspect_err(|why| tracing::debug!("cannot send {}: {why}", P::Request::KEY)).ok()
    }

    fn on_route<T>(&self, node: i32, work: impl FnOnce(&mut Route<P>) -> T) -> T {
        let new = || Route { waiting: VecDeque::new(), idle: Vec::new(), trips: 0 };
        work(self.0.lock().entry(node).or_insert_with(new))
    }
}

impl<P: Parcel> Route<P> {
    /// `None` ends the caller's trips.
    fn next_load(&mut self) -> Option<Vec<Waiting<P>>> {
        self.waiting.retain(|(_, to)| !to.is_closed());
        let count = self.waiting.len().min(PARCELS_PER_REQUEST);
        self.trips -= usize::from(count == 0);
        (count > 0).then(|| self.waiting.drain(..count).collect())
    }
}

impl<P: Parcel> Default for Courier<P> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<P: Parcel> fmt::Debug for Courier<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Courier").field(&P::Request::KEY).finish()
    }
}
