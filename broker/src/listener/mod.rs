//! Accepting connections.

mod admission;
mod security;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use kafka_proto::Str;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::admission::Admission;
pub(crate) use self::admission::Ticket;
pub use self::security::ListenerSecurity;
pub(crate) use self::security::{Sasl, Tls};
use crate::threads::Lanes;
use crate::{Address, Broker, OpenError, blocking, connection};

/// How long connections get at shutdown to send the replies that they owe.
const GRACE: Duration = Duration::from_secs(5);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);
/// How long a connection takes to close, if its lane is not busy.
const CLOSING_TIME: Duration = Duration::from_millis(10);

/// A socket that Kafka clients connect to. A clone keeps the port from one broker to the next.
#[derive(Debug, Clone)]
pub struct Listener {
    socket: Arc<TcpListener>,
    entrance: Arc<Entrance>,
}

/// What a connection takes from its listener.
#[derive(Debug, Clone)]
pub(crate) struct Entrance {
    pub(crate) name: Str,
    pub(crate) advertised: Option<Address>,
    pub(crate) security: ListenerSecurity,
}

impl Listener {
    /// Clients are told to come back to `advertised`, or without it to the address that they
    /// reached, which is right whatever the socket is bound to.
    pub fn new(socket: TcpListener, advertised: Option<Address>) -> Self {
        let entrance =
            Entrance { name: Str::default(), advertised, security: ListenerSecurity::default() };
        Self { socket: Arc::new(socket), entrance: Arc::new(entrance) }
    }

    /// The same under a name. In a cluster, its clients are sent to the other nodes' listeners of
    /// that name.
    pub fn named(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.entrance).name = name.into();
        self
    }

    /// The same with TLS, a login or both.
    pub fn secured(mut self, security: ListenerSecurity) -> Self {
        Arc::make_mut(&mut self.entrance).security = security;
        self
    }
}

impl Broker {
    /// Starts the logs' maintenance, and gives a future that answers clients until `stop`
    /// resolves. It then lets each connection finish the requests that it has begun.
    pub fn serve<Stop: Future<Output = ()>>(
        self: &Arc<Self>,
        listener: Listener,
        stop: Stop,
    ) -> Result<impl Future<Output = ()> + use<Stop>, OpenError> {
        self.serve_all(vec![listener], stop)
    }

    /// Like [`serve`](Self::serve), on several listeners.
    pub fn serve_all<Stop: Future<Output = ()>>(
        self: &Arc<Self>,
        listeners: Vec<Listener>,
        stop: Stop,
    ) -> Result<impl Future<Output = ()> + use<Stop>, OpenError> {
        let (broker, maintenance) = (Arc::clone(self), self.store.start_maintenance()?);
        Ok(async move {
            let needs_users = |listener: &Listener| listener.entrance.security.needs_stored_users();
            if listeners.iter().any(needs_users) && broker.users().is_empty() {
                tracing::warn!(
                    "there are no users yet to log in by SASL; add one with `amphour users`"
                );
            }
            if !broker.has_authorizer() && !broker.acls.is_empty() {
                tracing::warn!(
                    "the data directory has ACLs, but they are not enforced; set \
                     authorizer.class.name"
                );
            }
            broker.start_coordinators();
            let recovery = broker.transactions.recover(&broker);
            tokio::join!(recovery, broker.answer_clients(listeners, stop));
            blocking(move || drop(maintenance)).await;
        })
    }

    async fn answer_clients(
        self: &Arc<Self>,
        listeners: Vec<Listener>,
        stop: impl Future<Output = ()>,
    ) {
        let stopping = CancellationToken::new();
        let (mut lanes, mut connections) = (Lanes::new(self.config.lanes), JoinSet::new());
        tokio::select! {
            () = self.accept(listeners, &mut lanes, &mut connections, &stopping) => {}
            () = stop => {}
        }
        stopping.cancel();
        let finished = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(GRACE, finished).await.is_err() {
            connections.shutdown().await;
        }
    }

    async fn accept(
        self: &Arc<Self>,
        mut listeners: Vec<Listener>,
        lanes: &mut Lanes,
        connections: &mut JoinSet<()>,
        stopping: &CancellationToken,
    ) {
        let admission = Admission::default();
        loop {
            let (entrance, accepted) = tokio::select! {
                accepted = accept_any(&mut listeners) => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted {
                Ok((socket, peer)) => {
                    let closing = stopping.child_token();
                    let ticket = match admission.admit(&self.config, peer, closing, Instant::now())
                    {
                        Ok(ticket) => ticket,
                        Err(full) => {
                            self.metrics.refused();
                            tracing::warn!("refused a connection from {}: {full}", peer.ip());
                            continue;
                        }
                    };
                    let serve =
                        |socket| connection::serve(Arc::clone(self), socket, entrance, ticket);
                    if let Err(error) = lanes.assign(socket, connections, serve) {
                        tracing::debug!("lost the connection from {peer}: {error}");
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most often the process is out of descriptors, and trying at once would spin.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    let made_way = admission.make_way(Instant::now());
                    tokio::time::sleep(if made_way { CLOSING_TIME } else { ACCEPT_BACKOFF }).await;
                }
            }
        }
    }
}

/// The next connection, and the way that it came.
async fn accept_any(
    listeners: &mut [Listener],
) -> (Arc<Entrance>, io::Result<(TcpStream, SocketAddr)>) {
    std::future::poll_fn(|cx| {
        for _ in 0..listeners.len() {
            // They take turns, so that a busy one starves no other.
            listeners.rotate_left(1);
            if let Poll::Ready(accepted) = listeners[0].socket.poll_accept(cx) {
                return Poll::Ready((Arc::clone(&listeners[0].entrance), accepted));
            }
        }
        Poll::Pending
    })
    .await
}
