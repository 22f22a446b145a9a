//! HTTP to one member of etcd.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::net::sockopt;
use security::Stream;
use security::tls::Connector;
use serde::de::DeserializeOwned;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use crate::config::Url;
use crate::failure::{Failure, Kind};
use crate::messages::Request;

pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_IDLE_CONNECTIONS: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type Connection = SendRequest<Full<Bytes>>;

/// A request in JSON, ready for any member.
#[derive(Clone)]
pub(crate) struct Encoded {
    path: &'static str,
    timeout: Duration,
    body: Bytes,
}

impl Encoded {
    pub(crate) fn new<R: Request>(request: &R) -> Self {
        let body = serde_json::to_vec(request).expect("our requests have only strings as keys");
        Self { path: R::PATH, timeout: R::TIMEOUT, body: body.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) url: Url,
    tls: Option<Connector>,
    idle: Mutex<Vec<Connection>>,
}

impl Member {
    pub(crate) fn new(url: Url, tls: Option<Connector>) -> Self {
        Self { url, tls, idle: Mutex::default() }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: &Encoded,
        token: Option<&HeaderValue>,
    ) -> Result<T, Failure> {
        let mut connection = self.connection().await?;
        let exchange = async {
            let (head, body) = self.send(&mut connection, request, token).await?.into_parts();
            let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
            Ok((head.status, body.map_err(|error| self.broken(&*error))?.to_bytes()))
        };
        let (status, body) = self.in_time(request, exchange).await?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        drop(idle);
        self.decode(status, &body)
    }

    /// Makes a request whose answer goes on for as long as the connection is kept.
    pub(crate) async fn stream(
        &self,
        request: &Encoded,
        token: Option<&HeaderValue>,
    ) -> Result<(Connection, Response<Incoming>), Failure> {
        let mut connection = self.connection().await?;
        let response = self.in_time(request, self.send(&mut connection, request, token)).await?;
        Ok((connection, response))
    }

    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        status: StatusCode,
        body: &[u8],
    ) -> Result<T, Failure> {
        let answer = serde_json::from_slice(body).ok().filter(|_| status.is_success());
        answer.ok_or_else(|| Failure::in_body(&self.url, status, body))
    }

    /// Connecting a UDP socket sends nothing, and has the kernel choose a route.
    pub(crate) async fn local_addresses(&self) -> Vec<IpAddr> {
        let found = lookup_host(self.url.address()).await.into_iter().flatten();
        let routes = found.filter_map(|remote| {
            let any: IpAddr = match remote.is_ipv4() {
                true => Ipv4Addr::UNSPECIFIED.into(),
                false => Ipv6Addr::UNSPECIFIED.into(),
            };
            let socket = UdpSocket::bind((any, 0)).ok()?;
            socket.connect(remote).and_then(|()| socket.local_addr()).ok()
        });
        routes.map(|local| local.ip()).collect()
    }

    pub(crate) fn broken(&self, error: &(dyn Error + 'static)) -> Failure {
        let mut cause = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let is_tls = cause.downcast_ref().map(io::Error::kind) == Some(ErrorKind::InvalidData);
        let is_foreign = error.downcast_ref().is_some_and(hyper::Error::is_parse);
        let (kind, advice) = match () {
            () if cause.is::<LengthLimitError>() => (Kind::Oversized, " in its answer"),
            () if is_tls => (Kind::Unfit, "; check the etcd.ssl.* settings"),
            () if is_foreign => (Kind::Unfit, "; is that etcd's client port, and has it TLS?"),
            () if self.tls.is_none() => (Kind::Unknown, " (if it has TLS, write https://)"),
            () => (Kind::Unknown, ""),
        };
        Failure::new(kind, &self.url, format_args!("{cause}{advice}"))
    }

    /// They are likely to be in the same state as one that has failed.
    pub(crate) fn drop_connections(&self) {
        self.idle.lock().clear();
    }

    async fn in_time<T>(
        &self,
        request: &Encoded,
        exchange: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout(request.timeout, exchange).await.unwrap_or_else(|_| {
            let cause = format_args!("no answer in {:?}", request.timeout);
            Err(Failure::new(Kind::Unknown, &self.url, cause))
        })
    }

    async fn send(
        &self,
        connection: &mut Connection,
        request: &Encoded,
        token: Option<&HeaderValue>,
    ) -> Result<Response<Incoming>, Failure> {
        let mut head = hyper::Request::post(request.path)
            .header(HOST, self.url.address())
            .header(CONTENT_TYPE, "application/json")
            // A member that has no leader then says so at once, and ends its watches.
            .header("grpc-metadata-hasleader", "true");
        if let Some(token) = token {
            head = head.header(AUTHORIZATION, token);
        }
        let request = head.body(Full::new(request.body.clone())).map_err(|e| self.broken(&e))?;
        connection.send_request(request).await.map_err(|error| self.broken(&error))
    }

    async fn connection(&self) -> Result<Connection, Failure> {
        let reused_or_new = async {
            while let Some(mut connection) = self.take_idle() {
                if connection.ready().await.is_ok() {
                    return Ok(connection);
                }
            }
            self.connect().await
        };
        let connected = timeout(CONNECT_TIMEOUT, reused_or_new).await;
        connected.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())).map_err(|error| {
            match error.kind() {
                ErrorKind::InvalidData => self.broken(&error),
                _ => Failure::new(Kind::Untouched, &self.url, format!("cannot connect: {error}")),
            }
        })
    }

    fn take_idle(&self) -> Option<Connection> {
        self.idle.lock().pop()
    }

    async fn connect(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect(self.url.address()).await?;
        socket.set_nodelay(true)?;
        // A watch sends nothing, so it would never learn that a firewall has forgotten it.
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, Duration::from_secs(2))?;
        sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(1))?;
        sockopt::set_tcp_keepcnt(&socket, 3)?;
        let stream: Stream = match &self.tls {
            Some(tls) => tls.connect(&self.url.host, socket).await?,
            None => socket.into(),
        };
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (connection, driver) = handshake.map_err(io::Error::other)?;
        tokio::spawn(driver);
        Ok(connection)
    }
}
