//! The connection to AMPS, through all its comings and goings.

use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::{Duration, Instant};

use amps_proto::{FrameBuffer, Session, SessionConfig, Uri};
use tokio::net::TcpStream;

use super::Job;
use super::failover::{Failover, Loss};
use crate::config::SourceConfig;
use crate::source::status::Report;
use crate::source::{ConnectionState, SourceError, socket};

/// A quiet connection that lasts this long was no failure.
const USEFUL_AFTER: Duration = Duration::from_secs(5);

/// An open connection.
pub(super) struct Link {
    stream: TcpStream,
    pub(super) session: Session,
    pub(super) frames: FrameBuffer,
    /// A frame that has been taken from the buffer and has to be offered again.
    pub(super) parked: Option<Vec<u8>>,
    /// The address that the name resolved to, so that a failover by DNS counts as one.
    pub(super) peer: String,
    pub(super) opened_at: Instant,
}

impl Link {
    /// Reads what the socket has. Says whether it had anything.
    pub(super) fn read(&mut self, now: Instant) -> io::Result<bool> {
        match self.stream.try_read(self.frames.spare()) {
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
    pub(super) fn write(&mut self) {
        while !self.session.output().is_empty() {
            let count = match self.stream.try_write(self.session.output()) {
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Reading will meet the same fault, after the messages that arrived before it.
                Err(_) => self.session.output().len(),
            };
            self.session.consume_output(count);
        }
    }
}

enum State<'a> {
    Waiting { until: Instant },
    Dialing(Job<'a, io::Result<TcpStream>>),
    Dialed(io::Result<TcpStream>),
    Up(Box<Link>),
    Closed,
}

pub(super) struct Line<'a> {
    config: &'a SourceConfig,
    client_name: String,
    report: &'a Report,
    failover: Failover,
    state: State<'a>,
}

impl<'a> Line<'a> {
    pub(super) fn new(
        config: &'a SourceConfig,
        task: u32,
        report: &'a Report,
        now: Instant,
    ) -> Self {
        let mut failover = Failover::new(config.uris.len());
        // A task gets a new line after each failed write, and its credentials are the same.
        if report.status().counters.connections > 0 {
            failover.logged_on();
        }
        Self {
            config,
            client_name: config.task_client_name(task),
            report,
            failover,
            state: State::Waiting { until: now },
        }
    }

    fn uri(&self) -> &'a Uri {
        &self.config.uris[self.failover.current()]
    }

    pub(super) fn link(&mut self) -> Option<&mut Link> {
        if let State::Up(link) = &mut self.state { Some(link) } else { None }
    }

    /// Takes the next step towards a connection, if it is time for one.
    pub(super) fn connect(&mut self, now: Instant) -> Result<(), Loss> {
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Waiting { until } if now >= until => {
                self.report.connection(ConnectionState::Connecting);
                self.report.update(|status| status.server = Some(self.uri().address()));
                State::Dialing(Box::pin(socket::connect(self.uri())))
            }
            State::Dialed(stream) => {
                let stream = stream?;
                let mut settings = SessionConfig::new(&self.client_name, self.uri());
                settings.heartbeat = self.config.heartbeat_interval;
                State::Up(Box::new(Link {
                    peer: stream.peer_addr()?.to_string(),
                    stream,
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
    pub(super) fn lost(
        &mut self,
        loss: &Loss,
        brought_news: bool,
        now: Instant,
    ) -> Result<(), SourceError> {
        let (mut was_useful, server) = (brought_news, self.uri().address());
        let was_up = self.link().is_some();
        if let State::Up(link) = std::mem::replace(&mut self.state, State::Closed)
            && link.session.is_logged_on()
        {
            self.failover.logged_on();
            was_useful |= now - link.opened_at >= USEFUL_AFTER;
        }
        let delay = self.failover.lost(loss, was_useful).map_err(|(index, cause)| {
            SourceError::Logon { server: self.config.uris[index].address(), cause }
        })?;
        self.state = State::Waiting { until: now + delay };
        self.report.connection(ConnectionState::Disconnected);
        let what = match loss {
            Loss::Io(error) if was_up => format!("lost AMPS at {server}: {error}"),
            Loss::Io(error) => {
                format!("cannot connect to AMPS at {server}: {error}; is uri right?")
            }
            Loss::Session(error) => format!("{server}: {error}"),
            Loss::Busy(reason) => format!("{server} did not take the subscription: {reason}"),
            Loss::Renew => return Ok(()),
        };
        self.report.trouble(format_args!("{what} (retrying)"));
        Ok(())
    }

    /// Drops the connection for good.
    pub(super) fn close(&mut self) {
        self.state = State::Closed;
    }

    /// How long until the next attempt, while waiting for one.
    pub(super) fn delay(&self, now: Instant) -> Option<Duration> {
        if let State::Waiting { until } = self.state { Some(until - now) } else { None }
    }

    /// Waits until there may be something to do.
    pub(super) async fn ready(&mut self, wants_to_read: bool) {
        match &mut self.state {
            State::Dialing(dialing) => self.state = State::Dialed(dialing.await),
            State::Up(link) => {
                let wants_to_write = !link.session.output().is_empty();
                poll_fn(|context| {
                    let is_ready = wants_to_read && link.stream.poll_read_ready(context).is_ready()
                        || wants_to_write && link.stream.poll_write_ready(context).is_ready();
                    if is_ready { Poll::Ready(()) } else { Poll::Pending }
                })
                .await;
            }
            State::Waiting { .. } | State::Dialed(_) | State::Closed => pending().await,
        }
    }
}
