//! A bookmark subscription's place in the transaction log.

use std::time::Duration;

use amps_proto::{Bookmark, Boundary, Field, Options, Place, Replay, Timestamp};

use super::journal::Journal;
use super::outbox::{Outbox, Reply};
use super::pace::Pace;
use super::selector::Selector;
use super::topic::Opened;
use super::view::View;
use super::{Now, OUTPUT_CHUNK_BYTES, Refusal};

/// The most messages looked at in one turn, so that a filter which passes none of a long log does
/// not hold up other clients.
const SCAN_BUDGET: u64 = 4096;

/// Where a range ends: once both are reached. The time may lie in the future.
#[derive(Debug, Clone, Copy)]
struct End {
    position: u64,
    time: Timestamp,
}

/// Messages are pulled through it only as the client reads, so a replay never makes a client slow.
#[derive(Debug)]
pub(super) struct Cursor {
    position: u64,
    /// Where the log ended when the subscription began.
    caught_up_at: u64,
    end: Option<End>,
    completed: bool,
    fully_durable: bool,
    pub(super) paused: bool,
    pace: Option<Pace>,
    reply: Reply,
    last_persisted: Duration,
}

impl Cursor {
    pub(super) fn new(
        replay: &Replay,
        options: &Options,
        journal: &Journal,
        reply: Reply,
        now: Now,
    ) -> Result<Self, Refusal> {
        let if_not_found = match options.get("bookmark_not_found") {
            None | Some("now") => Ok(journal.end()),
            Some("epoch") => Ok(journal.start()),
            Some("fail") => Err("invalid bookmark"),
            Some(_) => return Err("invalid options"),
        };
        let pace = Pace::from_options(options)?;
        if options.has("live")
            && (pace.is_some() || options.has("pause") || options.has("fully_durable"))
        {
            return Err("invalid options");
        }
        Ok(Self {
            position: start_position(&replay.start, journal).map_or(if_not_found, Ok)?,
            caught_up_at: journal.end(),
            end: replay.end.as_ref().map(|end| end_of(end, journal)),
            completed: false,
            fully_durable: options.has("fully_durable"),
            paused: options.has("pause"),
            pace,
            reply,
            last_persisted: now.uptime,
        })
    }

    /// Delivers some more of the log, of which replicas hold everything before `replicated`. Says
    /// whether there is more to do at once.
    pub(super) fn advance(
        &mut self,
        (selector, view): (&mut Selector, &mut View),
        (journal, replicated): (&Journal, u64),
        now: Timestamp,
        out: &mut Outbox,
    ) -> bool {
        if self.paused || self.completed && self.end.is_some() {
            return false;
        }
        self.position = self.position.max(journal.start());
        let visible = if self.fully_durable { replicated } else { journal.end() };
        for _ in 0..SCAN_BUDGET {
            let next = journal.get(self.position);
            let is_past = |end: End| {
                self.position >= end.position && next.map_or(now, |next| next.time) >= end.time
            };
            if self.end.is_some_and(is_past) {
                if !view.holds_updates() {
                    self.complete(&view.id, journal, out);
                }
                return false;
            }
            if !self.completed && self.end.is_none() && self.position >= self.caught_up_at {
                self.complete(&view.id, journal, out);
            }
            let Some(record) = next.filter(|_| self.position < visible) else { return false };
            let message = Opened::new(record);
            if selector.covers(&record.topic) && selector.passes(&message) {
                if self.pace.as_mut().is_some_and(|pace| !pace.admits(record, now)) {
                    return false;
                }
                view.publish(&message, true, now, out);
            }
            self.position += 1;
            if out.bytes.len() >= OUTPUT_CHUNK_BYTES {
                break;
            }
        }
        true
    }

    fn complete(&mut self, id: &str, journal: &Journal, out: &mut Outbox) {
        self.completed = true;
        if let Some(ack) = self.reply.start(out, "completed", "success") {
            let reached = journal
                .bookmark_before(self.position)
                .map_or(Bookmark::EPOCH.to_owned(), |mark| mark.to_string());
            ack.text(Field::SubscriptionId, id).text(Field::Bookmark, reached).finish(&[]);
        }
    }

    /// Whether time alone can give it something to send.
    pub(super) fn waits_on_time(&self) -> bool {
        self.pace.is_some() || self.end.is_some() && !self.completed
    }

    /// Sends the recurring `persisted` ack if it is due. It never runs ahead of the deliveries.
    pub(super) fn send_persisted(
        &mut self,
        id: &str,
        (journal, replicated): (&Journal, u64),
        (uptime, interval): (Duration, Duration),
        out: &mut Outbox,
    ) {
        let due = uptime.saturating_sub(self.last_persisted) >= interval;
        if due
            && self.completed
            && self.end.is_none()
            && self.reply.wants("persisted")
            && let Some(bookmark) = journal.bookmark_before(self.position.min(replicated))
        {
            out.ack("persisted", "success")
                .text(Field::SubscriptionId, id)
                .bookmark(bookmark)
                .finish(&[]);
            self.last_persisted = uptime;
        }
    }
}

/// A list is one position, that of its earliest entry. Entries that the log lacks are skipped.
fn start_position(start: &Boundary, journal: &Journal) -> Option<u64> {
    let positions = start.places.iter().filter_map(|place| match *place {
        Place::Epoch => Some(journal.start()),
        Place::Now => Some(journal.end()),
        Place::Time(time) => Some(journal.position_at(time)),
        Place::Message(bookmark) => {
            Some(journal.position_of(bookmark)? + u64::from(!start.inclusive))
        }
    });
    positions.min()
}

fn end_of(end: &Boundary, journal: &Journal) -> End {
    let mut latest = End { position: 0, time: Timestamp::from_unix_micros(0) };
    let mut found = false;
    for place in &end.places {
        match *place {
            Place::Epoch => {}
            Place::Now => latest.position = journal.end(),
            Place::Time(time) => {
                latest.time = latest.time.max(Timestamp::from_unix_micros(
                    time.unix_micros() + i64::from(end.inclusive),
                ));
            }
            Place::Message(bookmark) => match journal.position_of(bookmark) {
                Some(position) => {
                    latest.position = latest.position.max(position + u64::from(end.inclusive))
                }
                None => continue,
            },
        }
        found = true;
    }
    if found { latest } else { End { position: journal.end(), ..latest } }
}
