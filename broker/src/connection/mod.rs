//! One client's connection.
//!
//! Replies leave in the order of their requests, and each request sees the effects of those before
//! it, as in Kafka. Within that rule Produce requests overlap: the next is queued while the last
//! waits for its commit, so that a single producer's batches can share a sync. Any other request
//! runs alone.

mod inbox;
mod outbox;
mod pipeline;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_proto::frame::RequestHeader;
use kafka_proto::{ApiKey, DecodeError, EncodeError, Str};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::inbox::Inbox;
pub(crate) use self::outbox::{Outbox, Ranges};
use self::pipeline::Pipeline;
use crate::handlers::{self, Context, FetchSessions};
use crate::topics::TopicCache;
use crate::{Address, Broker, Refusal};

/// Stands in for a timeout that is switched off.
const A_LONG_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

const ANONYMOUS: &str = "User:ANONYMOUS";

/// What handlers know about the connection that a request came on.
pub(crate) struct Session {
    /// Where the client is.
    pub(crate) peer: SocketAddr,
    /// Who the client has proved to be, such as `User:alice`, or else [`ANONYMOUS`].
    pub(crate) principal: Str,
    /// Where this client can reach this broker.
    pub(crate) advertised: Address,
    /// The client has gone or the broker is stopping, so a request that is waiting should answer.
    pub(crate) closing: CancellationToken,
    pub(crate) fetches: FetchSessions,
    pub(crate) topics: TopicCache,
}

/// Why the broker ends a connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("{0}; is it a Kafka client, and set to PLAINTEXT?")]
    Malformed(#[from] DecodeError),
    #[error("{0} requests are not supported")]
    Unsupported(ApiKey),
    #[error("its reply cannot be encoded: {0}")]
    Unencodable(#[from] EncodeError),
    #[error("a batch sent with acks=0 was refused, and there is no other way to say so: {0}")]
    SilentRefusal(Refusal),
    #[error("a test's fault asks for it")]
    Injected,
}

pub(crate) async fn serve(
    broker: Arc<Broker>,
    socket: TcpStream,
    peer: SocketAddr,
    advertised: Option<Address>,
    closing: CancellationToken,
) {
    let metrics = Arc::clone(&broker.metrics);
    let (_connected, mut is_kafka_client) = (metrics.connected(), false);
    let outcome = async {
        socket.set_nodelay(true)?;
        let advertised = advertised.map_or_else(|| socket.local_addr().map(Address::from), Ok)?;
        let mut connection = Connection::new(
            broker,
            socket,
            Session {
                peer,
                principal: ANONYMOUS.into(),
                advertised,
                closing,
                fetches: FetchSessions::default(),
                topics: TopicCache::default(),
            },
        );
        let outcome = connection.run().await;
        is_kafka_client = connection.is_kafka_client;
        // However it ended, the requests before that point get their replies.
        outcome.and(connection.finish_produces().await)
    };
    match outcome.await {
        Ok(()) => {}
        Err(Hangup::Socket(error)) => tracing::debug!("lost the connection from {peer}: {error}"),
        Err(reason @ Hangup::Injected) => tracing::debug!("hung up on {peer}: {reason}"),
        Err(reason) => {
            metrics.hung_up();
            match is_kafka_client {
                true => tracing::warn!("closed the connection from {peer}: {reason}"),
                false => tracing::debug!("closed the connection from {peer}: {reason}"),
            }
        }
    }
}

struct Connection {
    broker: Arc<Broker>,
    session: Session,
    socket: Arc<TcpStream>,
    inbox: Inbox,
    produces: Pipeline,
    outbox: Outbox,
    max_idle: Duration,
    /// It has sent a request that made sense, which no port scan does.
    is_kafka_client: bool,
}

impl Connection {
    fn new(broker: Arc<Broker>, socket: TcpStream, session: Session) -> Self {
        let settings = &broker.config.settings;
        let max_idle = u64::try_from(settings.connections_max_idle_ms).ok().filter(|&ms| ms > 0);
        Self {
            inbox: Inbox::new(settings.max_request_bytes),
            max_idle: max_idle.map_or(A_LONG_TIME, Duration::from_millis).min(A_LONG_TIME),
            produces: Pipeline::default(),
            outbox: Outbox::default(),
            is_kafka_client: false,
            socket: Arc::new(socket),
            session,
            broker,
        }
    }

    async fn run(&mut self) -> Result<(), Hangup> {
        let mut closing = pin!(self.session.closing.clone().cancelled_owned());
        let mut idle = pin!(tokio::time::sleep(self.max_idle));
        loop {
            while self.produces.has_room()
                && let Some(frame) = self.inbox.next_frame()?
            {
                self.begin(frame).await?;
            }
            // Moving a timer to a later time costs no more than a store.
            idle.as_mut().reset(Instant::now() + self.max_idle);
            tokio::select! {
                biased;
                () = &mut closing => return Ok(()),
                done = self.produces.reply(&mut self.outbox, &self.broker.metrics), if !self.produces.is_empty() => {
                    done?;
                    self.flush().await?;
                }
                more = self.inbox.fill(&self.socket), if self.produces.has_room() => if !more? {
                    return Ok(());
                },
                () = &mut idle, if self.produces.is_empty() => return Ok(()),
            }
        }
    }

    async fn begin(&mut self, frame: Bytes) -> Result<(), Hangup> {
        let began = std::time::Instant::now();
        let (header, mut body) = RequestHeader::decode(frame)?;
        if let Some(interceptor) = &self.broker.config.interceptor
            && let Some(plan) = interceptor.inspect(&self.broker, &header, &body)
        {
            self.finish_produces().await?;
            let cx =
                Context { broker: &self.broker, session: &self.session, header: header.clone() };
            // Boxed, so that no connection carries room for it.
            let Some(rest) = Box::pin(plan.carry_out(&cx, body, &mut self.outbox)).await? else {
                self.broker.metrics.answered(
                    header.api_key,
                    began.elapsed(),
                    self.outbox.latest_error,
                );
                return self.flush().await;
            };
            body = rest;
        }
        if header.api_key != ApiKey::Produce {
            self.finish_produces().await?;
        }
        let cx = Context { broker: &self.broker, session: &self.session, header };
        if cx.header.api_key == ApiKey::Produce {
            self.produces.push(handlers::begin_produce(&cx, &body).await?, body.len(), began);
            self.is_kafka_client = true;
            return Ok(());
        }
        let watch_client = async {
            self.inbox.closed(&self.socket).await;
            self.session.closing.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            answered = handlers::answer(&cx, body, &mut self.outbox) => answered?,
            () = watch_client => {}
        }
        self.is_kafka_client = true;
        self.broker.metrics.answered(cx.header.api_key, began.elapsed(), self.outbox.latest_error);
        self.flush().await
    }

    async fn finish_produces(&mut self) -> Result<(), Hangup> {
        while !self.produces.is_empty() {
            self.produces.reply(&mut self.outbox, &self.broker.metrics).await?;
        }
        self.flush().await
    }

    async fn flush(&mut self) -> Result<(), Hangup> {
        self.outbox.flush(&self.socket, self.max_idle).await
    }
}
