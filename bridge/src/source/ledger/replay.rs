//! A bookmark subscription: what to ask for, and which deliveries are new.

use std::time::{Duration, Instant};

use amps_proto::{Bookmark, Field, Message, Timestamp};

use super::position::{Point, Position};
use super::{Screening, Sequences, covers};
use crate::source::SourceError;
use crate::source::records::Halt;

/// The most publishers that a resume names.
const MAX_LISTED: usize = 64;

#[derive(Debug)]
pub(crate) struct Replay {
    position: Position,
    /// What to ask for while there is no position.
    start: String,
    rewind: Duration,
    /// What the subscription now being made will change if the server accepts it.
    asked: Option<Asked>,
    /// The server that has refused our bookmarks, and is to be asked for its oldest message.
    lost_at: Option<String>,
    /// Whether the present subscription has nothing left to replay.
    is_caught_up: bool,
    /// Recovery could not use a record that was stored before the origin was.
    origin_unsaved: bool,
    /// `NOW` has just been pinned, which is worth a checkpoint of its own.
    newly_pinned: bool,
    /// The last delivery's bookmark and time as AMPS wrote them. Copying is cheaper than parsing.
    last_bookmark: Vec<u8>,
    last_time: Vec<u8>,
    /// The last `persisted` or `completed` point since the last checkpoint.
    reached: Option<String>,
    conflation: Option<Conflation>,
    /// Set while a task only catches up with its former peers. See `handover`.
    cut: Option<Sequences>,
    met_opaque_bookmark: bool,
}

#[derive(Debug)]
struct Asked {
    server: String,
    /// The position, if this is the first subscription.
    first: Option<Position>,
    by_time: bool,
    names_a_message: bool,
    from_oldest: bool,
}

/// The server holds conflated updates back, so a delivery does not vouch for those before it
/// until that much time has passed.
#[derive(Debug)]
struct Conflation {
    hold: Duration,
    safe: Point,
    candidate: Option<(Instant, Point)>,
}

impl Replay {
    /// `conflation` is how long the server may hold an update back.
    pub(crate) fn new(
        position: Position,
        start: String,
        rewind: Duration,
        conflation: Option<Duration>,
        cut: Option<Sequences>,
    ) -> Self {
        let safe = position.point.clone();
        Self {
            conflation: conflation.map(|hold| Conflation { hold, safe, candidate: None }),
            position,
            start,
            rewind,
            asked: None,
            lost_at: None,
            is_caught_up: false,
            origin_unsaved: false,
            newly_pinned: false,
            last_bookmark: Vec::new(),
            last_time: Vec::new(),
            reached: None,
            cut,
            met_opaque_bookmark: false,
        }
    }

    /// The bookmark to subscribe with at `server`.
    pub(crate) fn request(&mut self, server: &str, now_ms: i64) -> String {
        self.advance_point();
        if let Some(conflation) = &mut self.conflation {
            (self.position.point, conflation.candidate) = (conflation.safe.clone(), None);
        }
        let (first, (mut bookmark, by_time)) = match self.position.resume(server, self.rewind) {
            Some(resume) if resume.0 != Bookmark::NOW => (None, resume),
            resume => {
                let bookmark = resume.map_or(&*self.start, |_| Bookmark::NOW);
                let mut first = Position::at(bookmark);
                if bookmark == Bookmark::NOW {
                    first.not_before_us = Some(now_ms.saturating_mul(1000));
                }
                (Some(first), (bookmark.to_owned(), false))
            }
        };
        self.is_caught_up = bookmark == Bookmark::NOW;
        let mut names_a_message = !by_time && !self.is_caught_up && bookmark.contains('|');
        let from_oldest = names_a_message && self.lost_at.as_deref() == Some(server);
        if from_oldest {
            (bookmark, names_a_message) =
                (first.as_ref().unwrap_or(&self.position).oldest(), false);
        }
        let server = server.to_owned();
        self.asked = Some(Asked { server, first, by_time, names_a_message, from_oldest });
        bookmark
    }

    /// The server has accepted the request. Acks and deliveries can overtake each other, so
    /// anything that shows as much calls this.
    pub(crate) fn accepted(&mut self) {
        let Some(Asked { server, first, by_time, from_oldest, .. }) = self.asked.take() else {
            return;
        };
        self.lost_at = None;
        let position = &mut self.position;
        if let Some(first) = first {
            (position.origin, position.not_before_us) = (first.origin, first.not_before_us);
            (position.reset, self.origin_unsaved, self.newly_pinned) = (false, true, true);
        }
        if by_time {
            position.rewound = true;
            // This replay brings old messages by design.
            position.floors.values_mut().for_each(|floor| floor.doubted = false);
        }
        if from_oldest {
            position.restart_from_oldest(server);
            if let Some(conflation) = &mut self.conflation {
                conflation.safe = position.point.clone();
            }
        } else if position.point.server != server {
            position.point.server = server;
            position.point.bookmarks.clear();
        }
    }

    /// The server has refused the bookmark. Says whether its oldest message is worth asking for.
    ///
    /// The position stays until that is granted, since the refusal may have had another cause.
    pub(crate) fn lost_place(&mut self) -> bool {
        self.lost_at =
            self.asked.take().filter(|asked| asked.names_a_message).map(|asked| asked.server);
        self.lost_at.is_some()
    }

    #[inline]
    pub(super) fn screen(&mut self, message: &Message<'_>) -> Result<Screening, Halt> {
        if self.asked.is_some() || self.origin_unsaved {
            self.first_delivery(message)?;
        }
        let Some(bookmark) = message.bookmark().filter(|_| self.conflation.is_none()) else {
            return Ok(if self.cut.is_some() { Screening::Outside } else { Screening::New(None) });
        };
        match self.position.floors.get_mut(&bookmark.publisher) {
            Some(floor) if bookmark.sequence > floor.sequence => {}
            Some(floor) if floor.doubted => {
                return Err(SourceError::JournalRebuilt { bookmark, floor: floor.sequence }.into());
            }
            Some(floor) => {
                floor.recent = Some(bookmark.sequence);
                self.note_delivery(message);
                return Ok(Screening::Duplicate);
            }
            None => {
                if self.precedes_origin(message) {
                    return Ok(Screening::Outside);
                }
            }
        }
        Ok(match &self.cut {
            Some(cut) if !covers(cut, bookmark) => Screening::Outside,
            _ => Screening::New(Some(bookmark)),
        })
    }

    #[cold]
    fn first_delivery(&mut self, message: &Message<'_>) -> Result<(), Halt> {
        self.accepted();
        if !std::mem::take(&mut self.origin_unsaved) {
            return Ok(());
        }
        if self.position.origin.as_deref() == Some(Bookmark::NOW)
            && let Some(time) = message.timestamp()
        {
            // Our clock may be ahead of the server's.
            self.position.not_before_us = self.position.not_before_us.min(Some(time.unix_micros()));
        }
        Err(Halt::Checkpoint)
    }

    fn precedes_origin(&self, message: &Message<'_>) -> bool {
        let time_us = || message.timestamp().map(Timestamp::unix_micros);
        self.position.rewound
            && self.position.not_before_us.zip(time_us()).is_some_and(|(origin, it)| it < origin)
    }

    /// A message that was screened as new is in a batch, or is meant not to be.
    #[inline]
    pub(super) fn handled(&mut self, message: &Message<'_>, bookmark: Option<Bookmark>) {
        match bookmark {
            Some(Bookmark { publisher, sequence }) => {
                let floor = self.position.floors.entry(publisher).or_default();
                (floor.sequence, floor.recent, floor.doubted) = (sequence, Some(sequence), false);
            }
            None => self.met_opaque_bookmark = true,
        }
        self.note_delivery(message);
    }

    #[inline]
    fn note_delivery(&mut self, message: &Message<'_>) {
        if let Some(bookmark) = message.bytes(Field::Bookmark) {
            (*bookmark).clone_into(&mut self.last_bookmark);
        }
        if let Some(time) = message.bytes(Field::Timestamp) {
            (*time).clone_into(&mut self.last_time);
        }
    }

    /// A `persisted` ack names the newest point in the log, which a replay has yet to reach.
    pub(crate) fn persisted(&mut self, bookmark: String) {
        if self.is_caught_up {
            self.reached(bookmark);
        }
    }

    /// A `persisted` or `completed` ack has named a point that the deliveries have passed.
    pub(crate) fn reached(&mut self, bookmark: String) {
        self.accepted();
        // An empty log has no point to name, and one beyond a range's end is of no use.
        let names_nothing =
            matches!(&*bookmark, "" | Bookmark::EPOCH) || bookmark.starts_with("0|");
        if !names_nothing && !self.is_range() {
            self.newly_pinned |= self.position.point.bookmarks.is_empty();
            self.reached = Some(bookmark);
        }
    }

    /// The replay has caught up. Says whether that is the end of the subscription.
    pub(crate) fn completed(&mut self) -> bool {
        self.accepted();
        self.is_caught_up = true;
        self.position.guarded &= self.cut.is_some();
        self.cut.is_some() || self.is_range()
    }

    /// Everything that the server has sent has been read.
    pub(crate) fn idle(&mut self, now: Instant) {
        let is_due = |conflation: &Conflation| {
            conflation.candidate.as_ref().is_none_or(|(since, _)| now >= *since + conflation.hold)
        };
        if self.conflation.as_ref().is_some_and(is_due) {
            self.advance_point();
            if let Some(conflation) = &mut self.conflation
                && let Some((_, point)) =
                    conflation.candidate.replace((now, self.position.point.clone()))
            {
                conflation.safe = point;
            }
        }
    }

    /// The position after the last message that was handled.
    pub(crate) fn snapshot(&mut self) -> Position {
        self.advance_point();
        self.position.forget_silent_publishers(self.rewind);
        let mut position = self.position.clone();
        if let Some(conflation) = &self.conflation {
            position.point = conflation.safe.clone();
        }
        position
    }

    /// Whether a checkpoint is due before its time. It says so once.
    pub(crate) fn wants_checkpoint(&mut self) -> bool {
        std::mem::take(&mut self.newly_pinned)
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.position.guarded
    }

    /// Whether some message could not have been told from a repeat of itself.
    pub(crate) fn is_at_least_once(&self) -> bool {
        self.met_opaque_bookmark
    }

    fn is_range(&self) -> bool {
        self.position.range_end().is_some()
    }

    /// Moves the point to what has been heard since the last call. Publishers that were silent
    /// drop out of the list, or one that never publishes again would lengthen every replay.
    fn advance_point(&mut self) {
        let Position { point, floors, .. } = &mut self.position;
        let time_us = Timestamp::parse(&std::mem::take(&mut self.last_time))
            .map(Timestamp::unix_micros)
            .max(point.time_us);
        let delivered = String::from_utf8(std::mem::take(&mut self.last_bookmark)).ok();
        let delivered = delivered.filter(|bookmark| !bookmark.is_empty());
        let mut bookmarks: Vec<_> =
            delivered.clone().into_iter().chain(self.reached.take()).collect();
        for (&publisher, floor) in floors {
            if let Some(sequence) = floor.recent.take() {
                floor.heard_s = time_us.unwrap_or(0) / 1_000_000;
                if bookmarks.len() < MAX_LISTED {
                    bookmarks.push(Bookmark::new(publisher, sequence).to_string());
                }
            }
        }
        // Short of the cut, messages beyond it are passed by, and the successors must get those.
        if bookmarks.is_empty() || self.cut.is_some() {
            return;
        }
        bookmarks.sort();
        bookmarks.dedup();
        *point = Point {
            server: std::mem::take(&mut point.server),
            bookmarks,
            delivered: delivered.or(point.delivered.take()),
            time_us,
        };
    }
}
