//! The connection to AMPS, through all its comings and goings.

use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::time::{Duration, Instant};

use amps_proto::{FrameBuffer, Session, SessionConfig, SessionError, Uri};
use security::Stream;

use super::failover::{Failover, Loss};
use super::socket;
use super::wire::Wire;
use crate::config::Tls;
use crate::partitions::Partitions;
use crate::source::{ConnectionState, Report};

/// A quiet connection that lasts this long was no failure.
const USEFUL_AFTER: Duration = Duration::from_secs(5);
const DOUBT_PAUSE: Duration = Duration::from_millis(100);

/// Where a line may lead.
#[derive(Clone, Copy)]
pub(crate) struct Servers<'a> {
    pub(crate) uris: &'a [Uri],
    pub(crate) tls: Option<&'a Tls>,
    pub(crate) heartbeat: Duration,
    /// They say whether the client name is still ours to use.
    pub(crate) partitions: &'a dyn Partitions,
}

impl Servers<'_> {
    /// A logon would evict a successor's. If there is one, the task is about to hear of it.
    async fn dial(self, uri: &Uri) -> io::Result<Stream> {
        while self.partitions.confirm().await.is_err() {
            tokio::time::sleep(DOUBT_PAUSE).await;
        }
        socket::connect(uri, self.tls).await
    }
}

/// A refusal that makes further attempts pointless.
pub(crate) struct LogonFailure {
    pub(crate) server: String,
    pub(crate) cause: SessionError,
}

/// An open connection.
pub(crate) struct Link {
    wire: Wire,
    pub(crate) session: Session,
    pub(crate) frames: FrameBuffer,
    /// A frame that has been taken from the buffer and has to be offered again.
    pub(crate) parked: Option<Vec<u8>>,
    /// The address that the name resolved to, so that a failover by DNS counts as one.
    pub(crate) peer: String,
    pub(crate) opened_at: Instant,
}

impl Link {
    /// Reads what the socket has. Says whether it had anything.
    pub(crate) fn read(&mut self, now: Instant) -> io::Result<bool> {
        match self.wire.read(self.frames.spare()) {
            Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            Ok(count) => {
                self.frames.filled(count);
                self.session.bytes_arrived(now);
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Writes what the socket takes.
    pub(crate) fn write(&mut self) {
        while !self.session.output().is_empty() {
            let count = match self.wire.write(self.session.output()) {
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Reading will meet the same fault, after the messages that arrived before it.
                Err(_) => self.session.output().len(),
            };
            self.session.consume_output(count);
        }
        self.wire.flush();
    }
}

enum State<'a> {
    Waiting { until: Instant },
    Dialing(Pin<Box<dyn Future<Output = io::Result<Stream>> + Send + 'a>>),
    Dialed(io::Result<Stream>),
    Up(Box<Link>),
    Closed,
}

pub(crate) struct Line<'a> {
    servers: Servers<'a>,
    client_name: String,
    report: &'a Report,
    failover: Failover,
    state: State<'a>,
}

impl<'a> Line<'a> {
    pub(crate) fn new(
        servers: Servers<'a>,
        client_name: String,
        report: &'a Report,
        now: Instant,
    ) -> Self {
        let mut failover = Failover::new(servers.uris.len());
        // A task gets a new line after each failed write, and its credentials are the same.
        if report.status().counters.connections > 0 {
            failover.logged_on();
        }
        Self { servers, client_name, report, failover, state: State::Waiting { until: now } }
    }

    fn uri(&self) -> &'a Uri {
        &self.servers.uris[self.failover.current()]
    }

    pub(crate) fn link(&mut self) -> Option<&mut Link> {
        if let State::Up(link) = &mut self.state { Some(link) } else { None }
    }

    /// Takes the next step towards a connection, if it is time for one.
    pub(crate) fn connect(&mut self, now: Instant) -> Result<(), Loss> {
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Waiting { until } if now >= until => {
                self.report.connection(ConnectionState::Connecting);
                self.report.update(|status| status.server = Some(self.uri().address()));
                State::Dialing(Box::pin(self.servers.dial(self.uri())))
            }
            State::Dialed(stream) => {
                let stream = stream?;
                let mut settings = SessionConfig::new(&self.client_name, self.uri());
                settings.heartbeat = self.servers.heartbeat;
                State::Up(Box::new(Link {
                    peer: stream.socket().peer_addr()?.to_string(),
                    wire: Wire::new(stream, self.uri().tls),
                    session: Session::new(settings, now),
                    frames: FrameBuffer::default(),
                    parked: None,
                    opened_at: now,
                }))
            }
            other => other,
        };
        Ok(())
    }

    /// Drops the connection and plans the next. `brought_news` is whether it delivered anything.
    pub(crate) fn lost(
        &mut self,
        loss: &Loss,
        brought_news: bool,
        now: Instant,
    ) -> Result<(), LogonFailure> {
        let (mut was_useful, server) = (brought_news, self.uri().address());
        let was_up = self.link().is_some();
        if let State::Up(link) = std::mem::replace(&mut self.state, State::Closed)
            && link.session.is_logged_on()
        {
            self.failover.logged_on();
            was_useful |= now - link.opened_at >= USEFUL_AFTER;
        }
        let delay = self.failover.lost(loss, was_useful).map_err(|(index, cause)| {
            LogonFailure { server: self.servers.uris[index].address(), cause }
        })?;
        self.state = State::Waiting { until: now + delay };
        self.report.connection(ConnectionState::Disconnected);
        let what = match loss {
            Loss::Io(error) if error.kind() == ErrorKind::InvalidData => {
                format!("no TLS with AMPS at {server}: {error}; check uri and the ssl.* keys")
            }
            Loss::Io(error) if was_up => format!("lost AMPS at {server}: {error}"),
            Loss::Io(error) => {
                format!("cannot connect to AMPS at {server}: {error}; is uri right?")
            }
            Loss::Session(error) => format!("{server}: {error}"),
            Loss::Busy(reason) => format!("{server} did not take the subscription: {reason}"),
            Loss::Overdue(limit) => {
                format!("{server} persisted nothing within publishFlushTimeout, {limit:?}")
            }
            Loss::Renew => return Ok(()),
        };
        self.report.trouble(format_args!("{what} (retrying)"));
        Ok(())
    }

    /// Drops the connection for good.
    pub(crate) fn close(&mut self) {
        self.state = State::Closed;
    }

    /// How long until the next attempt, while waiting for one.
    pub(crate) fn delay(&self, now: Instant) -> Option<Duration> {
        if let State::Waiting { until } = self.state { Some(until - now) } else { None }
    }

    /// Waits until there may be something to do.
    pub(crate) async fn ready(&mut self, wants_to_read: bool) {
        match &mut self.state {
            State::Dialing(dialing) => self.state = State::Dialed(dialing.await),
            State::Up(link) => {
                let wants_to_write = !link.session.output().is_empty();
                poll_fn(|cx| link.wire.poll_ready(cx, wants_to_read, wants_to_write)).await;
            }
            State::Waiting { .. } | State::Dialed(_) | State::Closed => pending().await,
        }
    }
}
