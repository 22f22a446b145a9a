//! The client's side of one connection, as a state machine that is told the time.

mod event;
mod heartbeat;
mod request;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Instant;

pub use event::{Event, LoggedOn, Request, SessionError};
use heartbeat::Heartbeat;
pub use request::{SessionConfig, Subscription};

use crate::{Command, Field, FrameWriter, Message, Options, ServerVersion};

// A command's id says what the command was, so a server that never answers costs no memory.
const OWN_ID_PREFIX: &str = "amphour.";
const LOGON_ID: &str = "amphour.logon";
const HEARTBEAT_ID: &str = "amphour.heartbeat";
const FLUSH_ID: &str = "amphour.flush";
const CONFIRM_ID: &str = "amphour.confirm";
const UNSUBSCRIBE_ID: &str = "amphour.unsubscribe";
const QUEUE_ACK_ID_PREFIX: &str = "amphour.ack.";

const CLIENT_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ":amphour");
const MAX_LOGON_ATTEMPTS: u8 = 3;

#[derive(Debug)]
enum State {
    LoggingOn { attempts: u8, deadline: Instant },
    LoggedOn { heartbeat: Option<Heartbeat> },
}

/// One connection to an AMPS server, without the socket.
///
/// The caller writes [`output`](Self::output) to the socket, passes each frame that arrives to
/// [`handle_frame`](Self::handle_frame), and calls [`handle_timeout`](Self::handle_timeout) at
/// [`poll_timeout`](Self::poll_timeout). After an error from either, it drops the connection and
/// the session with it.
pub struct Session {
    config: SessionConfig,
    state: State,
    reading_paused: bool,
    /// Each subscription's id, and whether the server has accepted it yet.
    subscriptions: BTreeMap<String, bool>,
    /// The highest sequence number used under this client name, by publishes and queue acks.
    last_sequence: u64,
    output: Vec<u8>,
    /// How much of `output` the socket has taken.
    written: usize,
}

impl Session {
    /// A session for a connection that has just opened. Its logon is already in the output.
    pub fn new(config: SessionConfig, now: Instant) -> Self {
        let mut session = Self {
            state: State::LoggingOn { attempts: 1, deadline: now + config.logon_timeout },
            config,
            reading_paused: false,
            subscriptions: BTreeMap::new(),
            last_sequence: 0,
            output: Vec::new(),
            written: 0,
        };
        session.write_logon();
        session
    }

    /// Whether the logon has been accepted.
    pub fn is_logged_on(&self) -> bool {
        matches!(self.state, State::LoggedOn { .. })
    }

    /// Bytes waiting to be written to the socket. A publisher should stop adding while it is long.
    pub fn output(&self) -> &[u8] {
        &self.output[self.written..]
    }

    /// Notes that the socket took the first `count` bytes of [`output`](Self::output).
    pub fn consume_output(&mut self, count: usize) {
        self.written = (self.written + count).min(self.output.len());
        // Waiting until half has gone keeps the cost of moving the rest in proportion.
        if self.written >= self.output.len() / 2 {
            self.output.drain(..std::mem::take(&mut self.written));
        }
    }

    /// Subscribes or queries. [`Event::Subscribed`] or [`Event::Refused`] answers.
    pub fn subscribe(&mut self, subscription: &Subscription) -> Result<(), SessionError> {
        let id = &subscription.id;
        if matches!(id.as_str(), "" | "all") || id.contains(',') || id.starts_with(OWN_ID_PREFIX) {
            return Err(SessionError::SubscriptionId(id.clone()));
        }
        subscription.write(self.writable()?);
        self.subscriptions.insert(id.clone(), false);
        Ok(())
    }

    /// Ends a subscription. Deliveries that are already on their way still arrive.
    pub fn unsubscribe(&mut self, id: &str) -> Result<(), SessionError> {
        FrameWriter::new(self.writable()?, Command::Unsubscribe)
            .text(Field::CommandId, UNSUBSCRIBE_ID)
            .text(Field::SubscriptionId, id)
            .text(Field::AckType, "processed")
            .finish(&[]);
        self.subscriptions.remove(id);
        Ok(())
    }

    /// Keeps later queue acks above `sequence`, which an earlier connection has used.
    ///
    /// The logon's answer need not count what that connection still had on its way. The server
    /// would discard an ack with the same number, and its report of the first would seem to cover it.
    pub fn skip_through(&mut self, sequence: u64) {
        self.last_sequence = self.last_sequence.max(sequence);
    }

    /// Removes messages from a queue. `bookmarks` is a comma list, and `topic` is the one that they
    /// were delivered with. Returns the number that [`Event::Stored`] will cover.
    pub fn acknowledge(
        &mut self,
        topic: impl AsRef<[u8]>,
        bookmarks: impl AsRef<[u8]>,
    ) -> Result<u64, SessionError> {
        // A server may answer by command id, or by sequence number alone when it conflates its
        // `persisted` acks. Sending both lets either answer be understood.
        let sequence = self.last_sequence.saturating_add(1);
        FrameWriter::new(self.writable()?, Command::SowDelete)
            .text(Field::CommandId, format!("{QUEUE_ACK_ID_PREFIX}{sequence}"))
            .text(Field::Topic, topic)
            .text(Field::Bookmark, bookmarks)
            .number(Field::Sequence, sequence)
            .text(Field::AckType, "persisted")
            .finish(&[]);
        self.last_sequence = sequence;
        Ok(sequence)
    }

    /// Publishes a message, which [`Event::Stored`] will cover. A server with a transaction log
    /// discards it unless `sequence` is above every number that this client name has used.
    pub fn publish(&mut self, topic: &str, sequence: u64, body: &[u8]) -> Result<(), SessionError> {
        FrameWriter::new(self.writable()?, Command::Publish)
            .text(Field::Topic, topic)
            .number(Field::Sequence, sequence)
            .text(Field::AckType, "persisted")
            .finish(body);
        self.last_sequence = self.last_sequence.max(sequence);
        Ok(())
    }

    /// Asks for [`Event::Flushed`] once every earlier command is processed, though not yet durable.
    pub fn flush(&mut self) -> Result<(), SessionError> {
        FrameWriter::new(self.writable()?, Command::Flush)
            .text(Field::CommandId, FLUSH_ID)
            .text(Field::AckType, "completed")
            .finish(&[]);
        Ok(())
    }

    /// Asks for [`Event::AllStored`] once every earlier command is durable.
    pub fn confirm_stored(&mut self) -> Result<(), SessionError> {
        FrameWriter::new(self.writable()?, Command::Flush)
            .text(Field::CommandId, CONFIRM_ID)
            .text(Field::AckType, "persisted")
            .finish(&[]);
        Ok(())
    }

    /// Notes that the caller has stopped reading the socket. Beats still go out, and the server's
    /// silence is not held against it.
    pub fn pause_reading(&mut self) {
        self.reading_paused = true;
    }

    /// Notes that the caller reads again. If it had paused, the server's time starts afresh.
    pub fn resume_reading(&mut self, now: Instant) {
        if std::mem::take(&mut self.reading_paused) {
            self.bytes_arrived(now);
        }
    }

    /// Counts part of a frame as a sign of life, so that a large one may take its time.
    #[inline]
    pub fn bytes_arrived(&mut self, now: Instant) {
        if let State::LoggedOn { heartbeat: Some(heartbeat) } = &mut self.state {
            heartbeat.heard(now);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has work to do.
    pub fn poll_timeout(&self) -> Option<Instant> {
        match &self.state {
            State::LoggingOn { deadline, .. } => Some(*deadline),
            State::LoggedOn { heartbeat } => {
                heartbeat.as_ref().map(|heartbeat| match self.reading_paused {
                    true => heartbeat.next_beat(),
                    false => heartbeat.next_beat().min(heartbeat.silence_deadline()),
                })
            }
        }
    }

    /// Sends a beat if one is due, and fails if the server has been silent too long. Calling it
    /// early does no harm.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), SessionError> {
        match &mut self.state {
            State::LoggingOn { deadline, .. } if now >= *deadline => {
                return Err(SessionError::LogonTimeout(self.config.logon_timeout));
            }
            State::LoggedOn { heartbeat: Some(heartbeat) } => {
                if !self.reading_paused && now >= heartbeat.silence_deadline() {
                    return Err(SessionError::Silent(heartbeat.patience()));
                }
                // Unsent bytes will show life as well as a beat would, and beats must not pile up
                // behind a blocked socket.
                if heartbeat.take_beat(now) && self.written == self.output.len() {
                    FrameWriter::new(&mut self.output, Command::Heartbeat)
                        .text(Field::Options, "beat")
                        .finish(&[]);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Interprets one frame, given without its length prefix.
    #[inline]
    pub fn handle_frame<'a>(
        &mut self,
        frame: &'a [u8],
        now: Instant,
    ) -> Result<Event<'a>, SessionError> {
        self.bytes_arrived(now);
        let message = Message::parse(frame)?;
        Ok(match message.command() {
            Command::Publish
            | Command::DeltaPublish
            | Command::Oof
            | Command::GroupBegin
            | Command::GroupEnd => Event::Message(message),
            Command::Sow => Event::Sow(message.into_records()),
            Command::Ack if self.is_logged_on() => self.handle_ack(&message),
            Command::Ack => self.handle_logon_ack(&message, now)?,
            // The server's heartbeats go unanswered: a peer that echoes beats would start a loop.
            _ => Event::Nothing,
        })
    }

    /// The logon is the only command outstanding, so any ack is its answer.
    fn handle_logon_ack(
        &mut self,
        ack: &Message<'_>,
        now: Instant,
    ) -> Result<Event<'static>, SessionError> {
        match (ack.text(Field::Status).as_deref(), &mut self.state) {
            (Some("failure"), _) => {
                let client_name = self.config.client_name.clone();
                Err(SessionError::LogonRefused { client_name, reason: reason(ack) })
            }
            (Some("retry"), State::LoggingOn { attempts, .. })
                if *attempts < MAX_LOGON_ATTEMPTS =>
            {
                *attempts += 1;
                if let Some(user) = ack.text(Field::UserId) {
                    self.config.user = Some(user.into_owned());
                }
                self.write_logon();
                Ok(Event::Nothing)
            }
            (Some("retry"), _) => Err(SessionError::LogonRetries),
            (Some("success"), _) => {
                self.last_sequence = ack.number(Field::Sequence).unwrap_or(0);
                self.start_heartbeats(now);
                Ok(Event::LoggedOn(LoggedOn {
                    version: ServerVersion::new(ack.text(Field::Version).unwrap_or_default()),
                    last_sequence: self.last_sequence,
                    publisher: ack.bookmark().map(|bookmark| bookmark.publisher),
                }))
            }
            _ => Ok(Event::Nothing),
        }
    }

    fn handle_ack(&mut self, ack: &Message<'_>) -> Event<'static> {
        let request = self.request_of(ack);
        let kind = ack.text(Field::AckType).unwrap_or(Cow::Borrowed("processed"));
        if ack.text(Field::Status).as_deref() == Some("failure") {
            // A server may repeat a refusal in each ack that the subscription asked for. By then its
            // id is unknown, or belongs to a second attempt that has had no answer of its own.
            match &request {
                Request::Subscription(id) if kind != "processed" && !self.subscriptions[id] => {
                    return Event::Nothing;
                }
                Request::Other
                    if ack.route().is_some_and(|id| !id.starts_with(OWN_ID_PREFIX.as_bytes())) =>
                {
                    return Event::Nothing;
                }
                Request::Subscription(id) => drop(self.subscriptions.remove(id)),
                Request::Heartbeat => self.state = State::LoggedOn { heartbeat: None },
                _ => {}
            }
            return Event::Refused { request, reason: reason(ack) };
        }
        let bookmark = ack.text(Field::Bookmark).map(Cow::into_owned);
        match (request, &*kind, bookmark) {
            (Request::Subscription(id), "processed", _) => {
                let options = ack.text(Field::Options).and_then(|text| Options::parse(&text).ok());
                let max_backlog =
                    options.and_then(|options| options.get("max_backlog")?.parse().ok());
                self.subscriptions.insert(id.clone(), true);
                Event::Subscribed { id, max_backlog }
            }
            (Request::Subscription(id), "completed", bookmark) => Event::Completed { id, bookmark },
            (Request::Subscription(id), "persisted", Some(bookmark)) => {
                Event::Persisted { id, bookmark }
            }
            (Request::QueueAck(sequence) | Request::Publish(sequence), "persisted", _) => {
                Event::Stored { sequence }
            }
            (Request::Confirmation, "persisted", _) => Event::AllStored,
            (Request::Other, "completed", _) if ack.is_for(FLUSH_ID) => Event::Flushed,
            _ => Event::Nothing,
        }
    }

    fn request_of(&self, ack: &Message<'_>) -> Request {
        let command_id = ack.text(Field::CommandId).unwrap_or_default();
        if let Some(own) =
            command_id.strip_prefix(QUEUE_ACK_ID_PREFIX).and_then(|number| number.parse().ok())
        {
            return Request::QueueAck(own);
        }
        if command_id.starts_with(OWN_ID_PREFIX) {
            return match &*command_id {
                HEARTBEAT_ID => Request::Heartbeat,
                CONFIRM_ID => Request::Confirmation,
                _ => Request::Other,
            };
        }
        let subscription =
            self.subscriptions.keys().find(|id| **id == command_id || ack.is_for(id));
        match (subscription, ack.number(Field::Sequence)) {
            (Some(id), _) => Request::Subscription(id.clone()),
            (None, Some(sequence)) if ack.route().is_none() => Request::Publish(sequence),
            _ => Request::Other,
        }
    }

    fn writable(&mut self) -> Result<&mut Vec<u8>, SessionError> {
        if self.is_logged_on() { Ok(&mut self.output) } else { Err(SessionError::NotLoggedOn) }
    }

    fn write_logon(&mut self) {
        let config = &self.config;
        FrameWriter::new(&mut self.output, Command::Logon)
            .text(Field::CommandId, LOGON_ID)
            .text(Field::ClientName, &config.client_name)
            .optional(Field::UserId, config.user.as_ref())
            .optional(Field::Password, config.password.as_ref().map(|password| password.expose()))
            .optional(Field::MessageType, config.message_type.as_ref())
            .optional(
                Field::Options,
                (!config.options.is_empty()).then(|| config.options.to_string()),
            )
            .text(Field::AckType, "processed")
            .text(Field::Version, CLIENT_VERSION)
            .finish(&[]);
    }

    fn start_heartbeats(&mut self, now: Instant) {
        let heartbeat = Heartbeat::start(self.config.heartbeat, now);
        if let Some(heartbeat) = &heartbeat {
            FrameWriter::new(&mut self.output, Command::Heartbeat)
                .text(Field::CommandId, HEARTBEAT_ID)
                .text(Field::Options, format!("start,{}", heartbeat.interval().as_secs()))
                .text(Field::AckType, "processed")
                .finish(&[]);
        }
        self.state = State::LoggedOn { heartbeat };
    }
}

/// Leaves out the output, which holds the password until the logon has been written.
impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { config, state, subscriptions, .. } = self;
        f.debug_struct("Session")
            .field("config", config)
            .field("state", state)
            .field("subscriptions", subscriptions)
            .finish_non_exhaustive()
    }
}

fn reason(ack: &Message<'_>) -> String {
    ack.text(Field::Reason).unwrap_or(Cow::Borrowed("no reason given")).into_owned()
}
