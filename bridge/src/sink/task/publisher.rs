//! The half of a task that deals with AMPS: it sends what is numbered, and hears what became of it.

use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use amps_proto::{Event, Request, SessionError};

use super::Run;
use super::outbox::Outbox;
use super::refusals::Refusal;
use crate::amps::{Line, Loss, Servers};
use crate::config::OnError;
use crate::sink::flight::{Flight, Verdict};
use crate::sink::ledger::Greeting;
use crate::sink::{MAX_SEQUENCE, SinkError};
use crate::source::{Counters, Guarantee};

/// Deadlines are read from the injected clock, which cannot wake anyone, so the loop looks this often.
const TICK: Duration = Duration::from_millis(100);
/// How long an ending task waits for the answers to its last publishes.
const PARTING: Duration = Duration::from_secs(5);

enum Trouble {
    Lost(Loss),
    Fatal(SinkError),
}

impl<T: Into<Loss>> From<T> for Trouble {
    fn from(loss: T) -> Self {
        Self::Lost(loss.into())
    }
}

/// A connection that is logged on.
struct Connection<'a> {
    flight: Flight,
    outbox: Outbox<'a>,
    /// When it last had nothing to wait for, or heard of something persisted.
    progressed_at: Instant,
    /// The flight's frontier then.
    frontier: i64,
    /// Whether the server has persisted anything.
    was_useful: bool,
}

pub(super) struct Publisher<'a> {
    run: &'a Run<'a>,
    line: Line<'a>,
    connection: Option<Connection<'a>>,
    counters: Counters,
    /// Set once the run is ending.
    leave_by: Option<Instant>,
}

impl<'a> Publisher<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Self {
        let config = run.config;
        let (uris, tls, heartbeat) =
            (&*config.uris, config.tls.as_ref(), config.heartbeat_interval);
        let servers =
            Servers { uris, tls, heartbeat, partitions: run.connector.context.partitions() };
        let line = Line::new(servers, run.lane.to_owned(), run.report, run.now());
        Self { run, line, connection: None, counters: Counters::default(), leave_by: None }
    }

    pub(super) async fn run(mut self) -> Result<(), SinkError> {
        let outcome = self.serve().await;
        self.hang_up();
        outcome
    }

    async fn serve(&mut self) -> Result<(), SinkError> {
        let run = self.run;
        loop {
            let now = run.now();
            let is_busy = match self.advance(now) {
                Ok(is_busy) => is_busy,
                Err(Trouble::Fatal(error)) => return Err(error),
                Err(Trouble::Lost(loss)) => {
                    let was_useful = self.hang_up();
                    self.line.lost(&loss, was_useful, now)?;
                    false
                }
            };
            if self.is_over(now) {
                return Ok(());
            }
            // The broker's tasks share this thread, and a busy socket would never let them run.
            tokio::task::yield_now().await;
            let nap = self.line.delay(now).map_or(TICK, |delay| delay.min(TICK));
            let arrival = async {
                match &mut self.connection {
                    Some(connection) => connection.outbox.arrival().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                arrived = arrival => arrived?,
                () = self.line.ready(true) => {}
                () = std::future::ready(()), if is_busy => {}
                () = run.ending.cancelled(), if self.leave_by.is_none() => {}
                () = run.wake_publisher.notified() => {}
                () = tokio::time::sleep(nap) => {}
            }
        }
    }

    fn is_over(&self, now: Instant) -> bool {
        let is_settled = || self.run.book.ledger().busy_lanes().all(|lane| lane != self.run.lane);
        match self.leave_by {
            Some(deadline) => self.connection.is_none() || now >= deadline || is_settled(),
            None => self.run.is_former && is_settled(),
        }
    }

    /// Does all that can be done without waiting. Says whether it could go on at once.
    fn advance(&mut self, now: Instant) -> Result<bool, Trouble> {
        let run = self.run;
        self.line.connect(now)?;
        self.listen(now)?;
        if self.leave_by.is_none() && run.ending.is_cancelled() {
            self.leave_by = Some(now + PARTING);
            self.recall_unsent();
        }
        let Some(link) = self.line.link() else { return Ok(false) };
        let mut has_more = false;
        if let Some(connection) = &mut self.connection {
            let Connection { flight, outbox, progressed_at, frontier, .. } = connection;
            if !flight.is_waiting() || flight.frontier() > *frontier {
                *progressed_at = now;
            }
            let filled = outbox.fill(&mut link.session, flight, &mut self.counters);
            has_more = filled.map_err(Trouble::Fatal)?;
            if outbox.is_idle() && flight.take_question() {
                link.session.confirm_stored()?;
            }
            if std::mem::replace(frontier, flight.frontier()) < *frontier {
                run.book.ledger().settle(run.lane, *frontier, flight.persisted);
                run.wake_planner.notify_one();
            }
            if let Some(limit) = run.config.flush_timeout.filter(|&it| now - *progressed_at >= it) {
                return Err(Loss::Overdue(limit).into());
            }
        }
        link.session.handle_timeout(now)?;
        link.write();
        let has_room = link.session.output().is_empty();
        self.report_counters();
        Ok(has_more && has_room)
    }

    fn listen(&mut self, now: Instant) -> Result<(), Trouble> {
        let Some(link) = self.line.link() else { return Ok(()) };
        link.read(now)?;
        while let Some(link) = self.line.link()
            && let Some(frame) = link.frames.next_frame().map_err(SessionError::from)?
        {
            match (link.session.handle_frame(frame, now)?, &mut self.connection) {
                (Event::LoggedOn(server), _) => {
                    self.greet(server.last_sequence, now).map_err(Trouble::Fatal)?;
                }
                (Event::Stored { sequence }, Some(connection)) => {
                    connection.flight.stored(sequence.try_into().unwrap_or(i64::MAX));
                    connection.was_useful = true;
                }
                (Event::AllStored, Some(connection)) => connection.flight.confirmed(),
                (Event::Refused { request: Request::Publish(sequence), reason }, _) => {
                    self.refused(sequence.try_into().ok(), reason).map_err(Trouble::Fatal)?;
                }
                (Event::Refused { request: Request::Other, reason }, _) => {
                    self.refused(None, reason).map_err(Trouble::Fatal)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn greet(&mut self, held: u64, now: Instant) -> Result<(), SinkError> {
        let Run { report, lane, .. } = *self.run;
        let held = (i64::try_from(held).ok().filter(|&held| held <= MAX_SEQUENCE))
            .ok_or_else(|| SinkError::NumbersSpent { client: lane.to_owned(), held })?;
        let Greeting { fresh_from, renumbered, in_doubt, lacks } =
            self.run.book.ledger().greet(lane, held);
        let server = report.status().server.unwrap_or_default();
        report.connected(format_args!("publishing as {lane} at {server}"));
        if renumbered > 0 {
            report.warn(format_args!(
                "another client has published as {lane}, so {renumbered} offsets that were on their \
                 way get new sequence numbers, and some may reach AMPS twice"
            ));
        }
        if !in_doubt.is_empty() {
            let ranges =
                in_doubt.iter().map(|(at, it)| format!("{at} {}-{}", it.start, it.end - 1));
            // It is kept out of the status, where it would hide why the connection was lost.
            tracing::warn!(
                "connector {}, task {}: the answers for these offsets were lost, so they are sent \
                 again, for AMPS to drop or to refuse anew: {}",
                self.run.config.name,
                self.run.id,
                ranges.collect::<Vec<_>>().join(", ")
            );
        }
        if let Some(persisted) = lacks {
            report.possible_gap(format_args!(
                "{server} has the sequence numbers of {lane} up to {held}, but {persisted} was \
                 reported persisted. The topic is not in its transaction log, or the log was \
                 rebuilt, or the server is behind an asynchronous replica"
            ));
        }
        report.update(|status| match held {
            0 if lacks.is_some() => status.guarantee = Guarantee::AtLeastOnce,
            0 => {}
            _ => status.guarantee = Guarantee::ExactlyOnce,
        });
        self.connection = Some(Connection {
            flight: Flight::new(held, fresh_from),
            outbox: Outbox::new(self.run, 0),
            progressed_at: now,
            frontier: 0,
            was_useful: false,
        });
        self.run.is_logged_on.store(true, Ordering::Relaxed);
        self.run.wake_planner.notify_one();
        Ok(())
    }

    fn refused(&mut self, number: Option<i64>, mut reason: String) -> Result<(), SinkError> {
        let run = self.run;
        let judged = self.connection.as_mut().zip(number);
        match judged.map_or(Verdict::Stray, |(it, number)| it.flight.failed(number, &reason)) {
            Verdict::Duplicate => {
                self.counters.duplicates += 1;
                return Ok(());
            }
            Verdict::Stray => {
                let which = number.map_or("a publish".into(), |it| format!("publish number {it}"));
                let what = format!(
                    "AMPS refused {which} of {}, and which record that was cannot be told: {}",
                    run.lane,
                    platform::escaped(&reason)
                );
                if run.config.on_error == OnError::Fail {
                    // The next `persisted` ack would pass over it, so none is waited for.
                    return Err(SinkError::Refused(what));
                }
                self.counters.skipped += 1;
                run.report.warn(what);
                return Ok(());
            }
            Verdict::NumberTaken => reason += ", so another client is using this client name",
            Verdict::Refused => {}
        }
        let Some(record) = number.and_then(|it| run.book.ledger().refuse(run.lane, it)) else {
            run.report.warn(format_args!(
                "AMPS refused a record whose position has since been moved, or whose topic has \
                 been deleted: {}",
                platform::escaped(&reason)
            ));
            return Ok(());
        };
        run.refusals.lock().push_back(Refusal::new(record, &reason));
        run.wake_planner.notify_one();
        if run.config.on_error == OnError::Fail {
            run.ending.cancel();
        }
        Ok(())
    }

    /// Frees the offsets that nobody has sent. They may then go to another task, and a record that
    /// was refused gets its next turn before them.
    fn recall_unsent(&mut self) {
        if let Some(Connection { flight, outbox, .. }) = &mut self.connection {
            self.run.book.ledger().recall_from(self.run.lane, flight.unsent_from());
            *outbox = Outbox::new(self.run, flight.cursor());
        }
    }

    /// Says whether the connection did some good.
    fn hang_up(&mut self) -> bool {
        self.run.is_logged_on.store(false, Ordering::Relaxed);
        self.recall_unsent();
        self.report_counters();
        self.connection.take().is_some_and(|Connection { flight, was_useful, .. }| {
            self.run.book.ledger().settle(self.run.lane, flight.frontier(), flight.persisted);
            was_useful
        })
    }

    fn report_counters(&mut self) {
        let counters = std::mem::take(&mut self.counters);
        if counters != Counters::default() {
            let now_ms = self.run.connector.context.clock().wall_ms();
            self.run.report.update(|status| {
                status.counters += counters;
                status.last_message_ms = Some(now_ms);
            });
        }
    }
}
