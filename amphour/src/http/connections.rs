//! Accepting and serving HTTP connections, within limits on their number and their time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use platform::{FileSystem, OsFileSystem};
use security::Stream;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::guard::{Guard, Identity, Peer};

/// How long requests in progress get to finish, so that a stalled client cannot hold up an exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);
const LINGER: Duration = Duration::from_secs(2);
const MAX_HEADER_BYTES: usize = 64 << 10;

struct Shared {
    guard: Guard,
    routes: Router,
    closing: CancellationToken,
    /// What ends each connection on which nobody has been admitted yet, oldest first. They give way
    /// to new ones, so that those who cannot log in cannot take every place either.
    strangers: Mutex<BTreeMap<u64, CancellationToken>>,
}

/// Gives `routes` the requests that `guard` admits, until `closing`.
pub(super) async fn serve(
    socket: TcpListener,
    guard: Guard,
    routes: Router,
    closing: CancellationToken,
) {
    let shared = Arc::new(Shared { guard, routes, closing, strangers: Mutex::default() });
    let mut connections = JoinSet::new();
    shared.closing.run_until_cancelled(accept(socket, &shared, &mut connections)).await;
    let finished = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
        connections.shutdown().await;
    }
}

async fn accept(listener: TcpListener, shared: &Arc<Shared>, connections: &mut JoinSet<()>) {
    // The log and Kafka's connections are promised most of the descriptors.
    let share = usize::try_from(OsFileSystem::new().descriptor_limit() / 16).unwrap_or(usize::MAX);
    let limit = shared.guard.settings.max_connections.min(share.max(4));
    for number in 0.. {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            // Most often the process is out of descriptors, and trying at once would spin.
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= limit {
            tracing::warn!(
                "the HTTP port is at its limit of {limit} connections, which is \
                 http.max.connections or a sixteenth of `ulimit -n`"
            );
            let Some((_, oldest)) = shared.strangers.lock().pop_first() else {
                turn_away(socket, &shared.guard);
                continue;
            };
            oldest.cancel();
            connections.join_next().await;
        }
        let (shared, evicted) = (Arc::clone(shared), CancellationToken::new());
        shared.strangers.lock().insert(number, evicted.clone());
        connections.spawn(async move {
            let served = evicted.run_until_cancelled(shared.converse(socket, peer, number)).await;
            shared.strangers.lock().remove(&number);
            if let Some(Err(error)) = served {
                tracing::debug!("lost the HTTP connection from {peer}: {error}");
            }
        });
    }
}

/// With TLS it says nothing, since that would take a handshake.
fn turn_away(socket: TcpStream, guard: &Guard) {
    const BODY: &str = r#"{"error_code":503,"message":"the port is at http.max.connections"}"#;
    if let (None, Ok(mut socket)) = (&guard.settings.tls, socket.into_std()) {
        let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
                    content-type: application/json";
        let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{BODY}", BODY.len());
        let _ = socket.write_all(reply.as_bytes());
    }
}

impl Shared {
    async fn converse(
        &self,
        socket: TcpStream,
        address: SocketAddr,
        number: u64,
    ) -> io::Result<()> {
        let timeout = self.guard.settings.timeout;
        socket.set_nodelay(true)?;
        let stream = match &self.guard.settings.tls {
            Some(tls) => {
                let handshake = tokio::time::timeout(timeout, tls.accept(socket));
                let Some(shaken) = self.closing.run_until_cancelled(handshake).await else {
                    return Ok(());
                };
                shaken??
            }
            None => Stream::from(socket),
        };
        let peer = &Peer { address, subject: stream.peer_subject()? };
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(timeout));
        let mut stream = Box::pin(stream);

        let answer = service_fn(move |request: Request<Incoming>| async move {
            let (mut head, body) = request.into_parts();
            let caller = match self.guard.admit(&head, peer).await {
                Ok(caller) => caller,
                Err(refusal) => return Ok::<_, Infallible>(refusal.into_response()),
            };
            if caller.identity != Identity::Stranger {
                self.strangers.lock().remove(&number);
            }
            head.extensions.insert(caller);
            self.routes.clone().call(Request::from_parts(head, body)).await
        });
        let mut connection = Box::pin(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(timeout)
                .max_buf_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(&mut stream), answer),
        );
        let ended = match self.closing.run_until_cancelled(&mut connection).await {
            Some(ended) => ended,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.as_mut().await
            }
        };
        drop(connection);
        ended.map_err(io::Error::other)?;
        // A client that is still sending a refused body would meet a reset, and not the refusal.
        let mut nowhere = tokio::io::sink();
        let rest = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut nowhere));
        self.closing.run_until_cancelled(rest).await;
        Ok(())
    }
}
