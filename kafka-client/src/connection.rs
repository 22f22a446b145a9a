//! One connection to one broker.

use std::fmt;
use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use kafka_proto::messages::{ApiVersionsRequest, ApiVersionsResponse};
use kafka_proto::{ApiKey, EncodeError, ErrorCode, Request, Response, Str, frame};
use security::Stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use crate::driver::{Driver, Outgoing, Waiter};
use crate::login::{Session, log_in};
use crate::{Config, Error, Result};

/// A pipelined connection, on which any request can be sent at any version.
///
/// Clones share the socket. It closes when the last of them is dropped and every request has been
/// answered. Once it has failed, every call returns the error that ended it.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    offer: Arc<ApiVersionsResponse>,
    /// Only where a login expires. Requests queue for it in turn, so they keep their order.
    session: Option<Arc<Mutex<Option<Session>>>>,
}

struct Shared {
    driver: Arc<Driver>,
    requests: mpsc::UnboundedSender<Outgoing>,
    in_flight: Arc<Semaphore>,
    next_correlation_id: AtomicI32,
    client_id: Option<Str>,
}

impl Connection {
    /// Connects to `HOST:PORT` with the default settings, and asks which versions it speaks.
    pub async fn open(address: impl fmt::Display) -> Result<Self> {
        Self::open_with(address, &Config::default()).await
    }

    /// Connects to `HOST:PORT`, asks which versions it speaks, and logs in.
    pub async fn open_with(address: impl fmt::Display, config: &Config) -> Result<Self> {
        let address = Str::from(address.to_string());
        let dialled = tokio::select! {
            biased;
            cause = config.departure(&address) => Ok(Err(cause)),
            dialled = tokio::time::timeout(config.connect_timeout, dial(&address, config)) => dialled,
        };
        let opened = match dialled.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(stream) => Self::over(stream, &address, config).await,
            Err(cause) => Err(Error::Connect { address, cause: cause.into() }),
        };
        // In TLS 1.3 a server's verdict on our certificate comes after the handshake.
        opened.map_err(|error| match error {
            Error::Connect { address, cause } | Error::Disconnected { address, cause }
                if config.security.tls.is_some() && cause.kind() == io::ErrorKind::InvalidData =>
            {
                Error::Tls { address, cause }
            }
            other => other,
        })
    }

    /// Takes over a stream that is already open, and encrypted if it is to be. It asks which
    /// versions the broker speaks, and logs in. `address` names the broker in errors.
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        address: &str,
        config: &Config,
    ) -> Result<Self> {
        let driver = Arc::new(Driver {
            address: address.into(),
            request_timeout: config.request_timeout,
            max_response_bytes: config.max_response_bytes,
            failure: OnceLock::new(),
        });
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(Arc::clone(&driver).run(stream, queue, config.departure(&driver.address)));
        let shared = Arc::new(Shared {
            driver,
            requests,
            in_flight: Semaphore::new(config.max_in_flight.clamp(1, Semaphore::MAX_PERMITS)).into(),
            next_correlation_id: AtomicI32::new(0),
            client_id: config.client_id.clone(),
        });
        let mut connection = Self { shared, offer: Arc::default(), session: None };
        connection.negotiate().await?;
        if let Some(login) = &config.security.login {
            let session = log_in(&connection, login).await?;
            connection.session = session.is_some().then(|| Mutex::new(session).into());
        }
        Ok(connection)
    }

    async fn negotiate(&mut self) -> Result<()> {
        let request = ApiVersionsRequest::default()
            .client_software_name("amphour")
            .client_software_version(env!("CARGO_PKG_VERSION"));
        self.offer = self.call_at(*ApiKey::ApiVersions.versions().end(), &request).await?.into();
        if self.offer.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // The refusal lists the broker's versions of ApiVersions, unless it is older than 2.4.
            let version = self.version(ApiKey::ApiVersions).unwrap_or(0);
            self.offer = self.call_at(version, &request).await?.into();
        }
        Error::check(self.offer.error_code, None, || format!("cannot talk to {}", self.address()))
    }

    /// The broker's address.
    pub fn address(&self) -> &str {
        &self.shared.driver.address
    }

    /// The APIs and features that the broker offered when the connection was opened.
    pub fn api_versions(&self) -> &ApiVersionsResponse {
        &self.offer
    }

    /// The newest version of `api` that both sides speak.
    pub fn version(&self, api: ApiKey) -> Result<i16> {
        let ours = api.versions();
        let theirs = self.offer.api_keys.iter().find(|offer| offer.api_key == api.code());
        theirs
            .map(|theirs| {
                (theirs.min_version.max(*ours.start()), theirs.max_version.min(*ours.end()))
            })
            .and_then(|(oldest, newest)| (oldest <= newest).then_some(newest))
            .ok_or(Error::Unsupported(api))
    }

    /// Whether the connection has failed.
    pub fn is_closed(&self) -> bool {
        self.shared.driver.failure.get().is_some() || self.shared.requests.is_closed()
    }

    /// Waits until the connection fails, and says how.
    pub async fn closed(&self) -> Error {
        self.shared.requests.closed().await;
        self.shared.driver.failure()
    }

    /// Sends a request at the newest common version and waits for the answer.
    ///
    /// Error codes inside the answer are left for the caller to judge.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response> {
        self.call_at(self.version(R::KEY)?, request).await
    }

    /// Sends a request at this version, offered or not, and waits for the answer.
    pub async fn call_at<R: Request>(&self, version: i16, request: &R) -> Result<R::Response> {
        self.send(version, request).await?.await
    }

    /// Queues a request behind those sent before it, without waiting for their answers or its own.
    ///
    /// Waits only while [`Config::max_in_flight`] requests are unanswered.
    pub async fn send<R: Request>(
        &self,
        version: i16,
        request: &R,
    ) -> Result<Pending<R::Response>> {
        let _turn = self.logged_in().await?;
        Ok(self.pending(version, self.enqueue(version, request, true).await?))
    }

    /// Writes a request that the broker will not answer, such as a Produce with `acks` 0.
    pub async fn send_unanswered<R: Request>(&self, version: i16, request: &R) -> Result<()> {
        let turn = self.logged_in().await?;
        let written = self.enqueue(version, request, false).await?;
        drop(turn);
        written.await.map(drop).map_err(|_| self.shared.driver.failure())
    }

    /// A call that does not look whether the login is due, because it is part of one.
    pub(crate) async fn call_unchecked<R: Request>(
        &self,
        version: i16,
        request: &R,
    ) -> Result<R::Response> {
        self.pending(version, self.enqueue(version, request, true).await?).await
    }

    /// Logs in again if that is due. No other login begins while the guard is held.
    async fn logged_in(&self) -> Result<Option<OwnedMutexGuard<Option<Session>>>> {
        let Some(session) = &self.session else { return Ok(None) };
        let mut session = Arc::clone(session).lock_owned().await;
        if let Some(failure) = self.shared.driver.failure.get() {
            return Err(failure.clone());
        }
        let Some(due) = session.take_if(|session| session.renew_at <= Instant::now()) else {
            return Ok(Some(session));
        };
        // A task, since a caller who gave up half way would leave the broker in mid-login.
        let connection = self.clone();
        let renewal = tokio::spawn(async move {
            let renewed = log_in(&connection, &due.login).await;
            *session = renewed.map_err(|error| connection.shared.driver.fail(error))?;
            Ok(Some(session))
        });
        renewal.await.unwrap_or_else(|_| Err(self.shared.driver.failure()))
    }

    fn pending<R>(&self, version: i16, reply: oneshot::Receiver<Bytes>) -> Pending<R> {
        Pending { reply, version, driver: Arc::clone(&self.shared.driver), response: PhantomData }
    }

    async fn enqueue<R: Request>(
        &self,
        version: i16,
        request: &R,
        is_answered: bool,
    ) -> Result<oneshot::Receiver<Bytes>> {
        let Shared { driver, requests, in_flight, next_correlation_id, client_id } = &*self.shared;
        let permit = Arc::clone(in_flight).acquire_owned().await.map_err(|_| driver.failure())?;
        let correlation_id = next_correlation_id.fetch_add(1, Ordering::Relaxed);
        let mut out = BytesMut::with_capacity(256);
        let holes = frame::encode_request(
            &mut out,
            correlation_id,
            version,
            client_id.as_deref(),
            request,
        )?;
        if !holes.is_empty() {
            return Err(EncodeError::ExternalRecords.into());
        }
        let (reply, receiver) = oneshot::channel();
        let waiter = Waiter { correlation_id, reply, _in_flight: permit };
        let outgoing = Outgoing { frame: out.freeze(), waiter, is_answered };
        requests.send(outgoing).map_err(|_| driver.failure())?;
        Ok(receiver)
    }
}

async fn dial(address: &str, config: &Config) -> io::Result<Stream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = &config.security.tls else { return Ok(socket.into()) };
    let host = address.rsplit_once(':').map_or(address, |(host, _port)| host);
    tls.connect(host, socket).await.map_err(|cause| match cause.kind() {
        // A broker that is going down does this too, so it is worth another try.
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            io::Error::other("it hung up in the TLS handshake, as a listener without TLS would")
        }
        _ => cause,
    })
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// The answer to a request that is on its way. Dropping this does not cancel the request.
#[must_use = "await this to learn how the request went"]
pub struct Pending<R> {
    reply: oneshot::Receiver<Bytes>,
    version: i16,
    driver: Arc<Driver>,
    response: PhantomData<fn() -> R>,
}

impl<R: Response> Future for Pending<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let frame =
            ready!(Pin::new(&mut self.reply).poll(cx)).map_err(|_| self.driver.failure())?;
        Poll::Ready(Ok(frame::decode_response(frame, self.version)?))
    }
}

impl<R: Response> fmt::Debug for Pending<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pending({} v{})", R::KEY, self.version)
    }
}
