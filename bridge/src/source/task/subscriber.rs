//! The task's side of the conversation with AMPS, with no I/O.

use std::time::Instant;

use amps_proto::{
    Command, Event, MessageParser, Request, Session, SessionError, SowRecords, Subscription,
};

use crate::amps::Loss;
use crate::source::SourceError;
use crate::source::ledger::Ledger;
use crate::source::records::{Halt, Intake};
use crate::source::status::Report;

const NOT_FOUND: &str = "bookmark_not_found";

/// Why a frame has not been dealt with.
#[derive(Debug)]
pub(super) enum Interruption {
    Halt(Halt),
    Lost(Loss),
}

impl From<Halt> for Interruption {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<SessionError> for Interruption {
    fn from(error: SessionError) -> Self {
        Self::Lost(error.into())
    }
}

/// What is true of the present connection only.
#[derive(Debug, Default)]
pub(super) struct Connection {
    pub(super) is_subscribed: bool,
    /// Whether it has brought anything but duplicates.
    pub(super) brought_news: bool,
    /// Whether the server has answered the flush that followed our unsubscribe.
    pub(super) has_left: bool,
    in_snapshot: bool,
    /// How many records of a parked `sow` frame have been handled.
    sow_records_done: usize,
}

pub(super) struct Subscriber<'a> {
    request: Subscription,
    report: &'a Report,
    parser: MessageParser,
    pub(super) intake: Intake,
    pub(super) connection: Connection,
    /// A snapshot has ended, and the keys that it lacked are still to be deleted.
    pub(super) must_sweep: bool,
    /// Nothing more will come.
    pub(super) is_finished: bool,
    /// The task is ending, and listens only for the answers to its acks.
    pub(super) is_deaf: bool,
}

impl<'a> Subscriber<'a> {
    pub(super) fn new(request: Subscription, intake: Intake, report: &'a Report) -> Self {
        let connection = Connection::default();
        Self {
            request,
            report,
            parser: MessageParser::default(),
            intake,
            connection,
            must_sweep: false,
            is_finished: false,
            is_deaf: false,
        }
    }

    /// After [`Halt::Open`] or [`Halt::Checkpoint`], the same frame must be the next one offered.
    #[inline]
    pub(super) fn frame(
        &mut self,
        frame: &[u8],
        session: &mut Session,
        peer: &str,
        now: Instant,
    ) -> Result<(), Interruption> {
        // Nearly every frame is a publish, in which the session has no part. Going round it saves
        // copying the parsed header into an event and out again.
        let is_listening = !self.is_deaf && session.is_logged_on();
        if let Ok(message) = &self.parser.parse(frame)
            && message.command() == Command::Publish
            && is_listening
        {
            return Ok(self.intake.message(message)?);
        }
        self.other_frame(frame, is_listening, session, peer, now)
    }

    #[inline(never)]
    fn other_frame(
        &mut self,
        frame: &[u8],
        is_listening: bool,
        session: &mut Session,
        peer: &str,
        now: Instant,
    ) -> Result<(), Interruption> {
        match session.handle_frame(frame, now)? {
            // The logon is read even while no message may be handled.
            Event::Message(_) | Event::Sow(_) if !is_listening => {}
            Event::Message(message) => {
                self.intake.message(&message)?;
                if message.command() == Command::GroupEnd {
                    self.snapshot_ended();
                }
            }
            Event::Sow(records) => self.sow(records)?,
            other => self.answer(other, session, peer, now)?,
        }
        Ok(())
    }

    fn sow(&mut self, records: SowRecords<'_>) -> Result<(), Interruption> {
        for record in records.skip(self.connection.sow_records_done) {
            self.intake.message(&record.map_err(SessionError::from)?)?;
            self.connection.sow_records_done += 1;
        }
        self.connection.sow_records_done = 0;
        Ok(())
    }

    #[cold]
    fn answer(
        &mut self,
        event: Event<'_>,
        session: &mut Session,
        peer: &str,
        now: Instant,
    ) -> Result<(), Interruption> {
        match (event, &mut self.intake.ledger) {
            (Event::Stored { sequence }, Ledger::Queue(acks)) => acks.confirmed(sequence),
            (
                Event::Refused {
                    request: Request::QueueAck(sequence) | Request::Publish(sequence),
                    reason,
                },
                Ledger::Queue(acks),
            ) => {
                acks.refused(sequence, now);
                self.report.trouble(format_args!(
                    "AMPS refused an acknowledgement: {reason}; the user needs to be entitled to \
                     delete from the queue (retrying)"
                ));
            }
            _ if self.is_deaf => {}
            (Event::LoggedOn(server), ledger) => {
                let mut request = self.request.clone();
                match ledger {
                    Ledger::Replay(replay) => {
                        request.bookmark = Some(replay.request(peer, self.intake.arrival_ms));
                        if server.version.has_bookmark_not_found()
                            && !request.options.has(NOT_FOUND)
                        {
                            request.options.set(NOT_FOUND, "fail");
                        }
                    }
                    Ledger::Mirror(mirror) => mirror.begin_snapshot(),
                    Ledger::None | Ledger::Queue(_) => {}
                }
                self.connection.in_snapshot =
                    !matches!(request.command, Command::Subscribe | Command::DeltaSubscribe);
                let unusable =
                    |why| Halt::from(SourceError::Settings(format!("subscriptionId: {why}")));
                session.subscribe(&request).map_err(unusable)?;
            }
            (Event::Subscribed { max_backlog, .. }, ledger) => {
                match ledger {
                    Ledger::Replay(replay) => replay.accepted(),
                    Ledger::Queue(acks) => acks.subscribed(max_backlog, now),
                    Ledger::None | Ledger::Mirror(_) => {}
                }
                self.connection.is_subscribed = true;
                self.report.connected(format_args!("subscribed at {}", peer));
            }
            (Event::Completed { bookmark, .. }, Ledger::Replay(replay)) => {
                bookmark.into_iter().for_each(|bookmark| replay.reached(bookmark));
                self.is_finished = replay.completed();
            }
            (Event::Completed { .. }, _) => self.snapshot_ended(),
            (Event::Persisted { bookmark, .. }, Ledger::Replay(replay)) => {
                replay.persisted(bookmark)
            }
            (Event::Flushed, _) => self.connection.has_left = true,
            (Event::Refused { request: Request::Subscription(_), reason }, _) => {
                return Err(self.refused(reason));
            }
            (Event::Refused { request: Request::Heartbeat, reason }, _) => {
                self.report.trouble(format_args!(
                    "AMPS refused heartbeats ({reason}), so a silent server will go unnoticed"
                ))
            }
            _ => {}
        }
        Ok(())
    }

    fn snapshot_ended(&mut self) {
        if std::mem::take(&mut self.connection.in_snapshot) {
            if let Ledger::Mirror(mirror) = &mut self.intake.ledger {
                mirror.end_snapshot();
                self.must_sweep = true;
            }
            self.is_finished = self.request.command == Command::Sow;
        }
    }

    /// The reasons are not documented, so they are matched loosely. One that is not recognised
    /// fails the task, which loses nothing.
    fn refused(&mut self, reason: String) -> Interruption {
        let says = |words: &[&str]| words.iter().any(|it| reason.to_ascii_lowercase().contains(it));
        if says(&["in use", "already exists"]) {
            return Interruption::Lost(Loss::Busy(reason));
        }
        if says(&["bookmark", "not found"])
            && let Ledger::Replay(replay) = &mut self.intake.ledger
            && replay.lost_place()
        {
            self.report.possible_gap(format_args!(
                "AMPS does not have the bookmark to resume from ({reason}), so the task goes on from \
                 the oldest message in its transaction log"
            ));
            // Each ack that was asked for may repeat the refusal, and only a new connection is sure
            // to tell those from an answer to the next request.
            return Interruption::Lost(Loss::Renew);
        }
        let Subscription { topic, filter, options, .. } = &self.request;
        let advice = match filter {
            Some(filter) if says(&["filter"]) => {
                format!("correct filter or taskFilter, which gave {filter}")
            }
            _ if says(&["regex"]) => {
                "correct ampsTopic, or add non_regex_topic to options if it is no pattern".into()
            }
            _ if says(&["topic"]) => {
                "check ampsTopic: a bookmark needs a topic in the transaction \
                                      log, and a sow command one with a SOW"
                    .into()
            }
            _ if says(&["entitled"]) => {
                "ask the AMPS administrator to let this user read it".into()
            }
            _ if says(&["bookmark"]) => "correct bookmark".into(),
            _ => format!("check command, filter and options (sent as {:?})", options.to_string()),
        };
        Halt::from(SourceError::Subscription { topic: topic.clone(), reason, advice }).into()
    }

    /// Asks the server to deliver no more, and to say when the last delivery has been sent.
    pub(super) fn leave(&mut self, session: &mut Session) -> Result<(), SessionError> {
        session.unsubscribe(&self.request.id)?;
        session.flush()
    }

    /// Ends what belonged to the connection, and gives it back.
    pub(super) fn disconnected(&mut self) -> Connection {
        if let Ledger::Queue(acks) = &mut self.intake.ledger {
            acks.disconnected();
        }
        std::mem::take(&mut self.connection)
    }
}
