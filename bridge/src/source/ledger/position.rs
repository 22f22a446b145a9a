//! How far a bookmark subscription has got, as a checkpoint stores it.

use std::collections::BTreeMap;
use std::ops::Not;
use std::time::Duration;

use amps_proto::{Bookmark, Timestamp};
use serde::{Deserialize, Serialize};

use super::Sequences;

/// Beyond this many publishers, those silent for [`PUBLISHER_MEMORY`] are forgotten.
const USUAL_PUBLISHERS: usize = 10_000;
/// How long after a resume could last have brought a publisher's messages its floor is kept.
const PUBLISHER_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Position {
    /// The bookmark that the subscription began with. Until there is one, no position is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<String>,
    /// The origin as a time in microseconds, if it is `NOW` or a time. No resume goes further back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) not_before_us: Option<i64>,
    /// Whether a resume by time, which is in whole seconds, may bring what precedes the origin.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) rewound: bool,
    /// Whether this is a first replay under `MOST_RECENT`, which must find its topics empty.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) guarded: bool,
    /// Whether the user took the last position away, and so wants a replay under `MOST_RECENT`.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) reset: bool,
    pub(super) point: Point,
    pub(super) floors: BTreeMap<u64, Floor>,
}

/// A place in one server's transaction log, with everything before it handled.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Point {
    /// The address of the server.
    pub(super) server: String,
    /// Any of these will do. A list survives the loss of some of its entries.
    pub(super) bookmarks: Vec<String>,
    /// The last message that was delivered.
    pub(super) delivered: Option<String>,
    /// When AMPS processed the newest of the messages delivered, in microseconds.
    pub(super) time_us: Option<i64>,
}

/// Every message of a publisher up to `sequence` is handled.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Floor {
    pub(super) sequence: u64,
    /// The point's time, in seconds, at the last checkpoint that the publisher had a part in.
    #[serde(default)]
    pub(super) heard_s: i64,
    /// The server lost our place, and this publisher has not yet shown that its numbers went on.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) doubted: bool,
    /// Its last delivery since the last checkpoint.
    #[serde(skip)]
    pub(super) recent: Option<u64>,
}

impl Position {
    /// A position from which the next subscription asks for exactly `bookmark`.
    pub(crate) fn at(bookmark: &str) -> Self {
        let not_before_us = Timestamp::parse(bookmark.as_bytes()).map(Timestamp::unix_micros);
        Self { origin: Some(bookmark.to_owned()), not_before_us, ..Self::default() }
    }

    /// Lets an explicit `bookmark` take the place of a first replay under `MOST_RECENT` that has
    /// not ended. The floors stay, so nothing that it stored is stored again.
    pub(crate) fn abandon_guarded_replay(&mut self) {
        if self.guarded {
            *self = Self { floors: std::mem::take(&mut self.floors), ..Self::default() };
        }
    }

    pub(crate) fn has_started(&self) -> bool {
        self.origin.is_some()
    }

    pub(crate) fn covers(&self, bookmark: Bookmark) -> bool {
        self.floors.get(&bookmark.publisher).is_some_and(|it| bookmark.sequence <= it.sequence)
    }

    pub(crate) fn sequences(&self) -> Sequences {
        self.floors.iter().map(|(&publisher, floor)| (publisher, floor.sequence)).collect()
    }

    pub(crate) fn time_ms(&self) -> Option<i64> {
        self.point.time_us.map(|micros| micros / 1000)
    }

    /// A bookmark from which another client gets every message that is not handled yet.
    pub(crate) fn handoff(&self) -> Option<String> {
        // An entry that the floors cover adds only repeats. Any other is a `persisted` point,
        // which matters if the last delivery has since left the transaction log.
        let adds = |entry: &&String| {
            Some(*entry) != self.point.delivered.as_ref()
                && (self.point.delivered.is_none()
                    || !entry.parse().is_ok_and(|it| self.covers(it)))
        };
        let others = self.point.bookmarks.iter().filter(adds);
        let entries: Vec<_> = self.point.delivered.iter().chain(others).cloned().collect();
        match (entries.is_empty(), self.point.time_us.or(self.not_before_us)) {
            (false, _) => Some(entries.join(",")),
            (true, Some(micros)) => Some(Timestamp::from_unix_micros(micros).to_bookmark()),
            (true, None) => self.origin.clone(),
        }
    }

    /// What to ask `server` for, once the subscription has started, and whether it is a time.
    pub(super) fn resume(&self, server: &str, rewind: Duration) -> Option<(String, bool)> {
        let origin = self.origin.as_ref()?;
        if self.point.server == server && !self.point.bookmarks.is_empty() {
            return Some((self.within_range('(', &self.point.bookmarks.join(",")), false));
        }
        // Another server may have an unseen publisher's messages before all of our bookmarks.
        let rewind_us = i64::try_from(rewind.as_micros()).unwrap_or(i64::MAX);
        let earlier = self.point.time_us.map(|micros| micros.saturating_sub(rewind_us));
        Some(match earlier.max(self.not_before_us).map(Timestamp::from_unix_micros) {
            Some(time) => (self.within_range('[', &time.to_bookmark()), true),
            None => (origin.clone(), false),
        })
    }

    /// What to ask for to start at a server's oldest message.
    pub(super) fn oldest(&self) -> String {
        self.within_range('(', Bookmark::EPOCH)
    }

    /// Gives up a place that `server` does not know, in favour of its oldest message.
    pub(super) fn restart_from_oldest(&mut self, server: String) {
        let bookmarks = vec![Bookmark::EPOCH.to_owned()];
        self.point = Point { server, bookmarks, delivered: None, time_us: self.point.time_us };
        self.floors.values_mut().for_each(|floor| floor.doubted = true);
    }

    /// The end of the origin with its bracket, if the origin is a range.
    pub(super) fn range_end(&self) -> Option<&str> {
        Some(self.origin.as_ref()?.strip_prefix(['[', '('])?.split_once(':')?.1)
    }

    fn within_range(&self, bracket: char, start: &str) -> String {
        self.range_end().map_or_else(|| start.to_owned(), |end| format!("{bracket}{start}:{end}"))
    }

    /// Bounds the floors where publishers take a new name for each connection.
    pub(super) fn forget_silent_publishers(&mut self, rewind: Duration) {
        if let (true, Some(micros)) = (self.floors.len() > USUAL_PUBLISHERS, self.point.time_us) {
            let memory_s = rewind.saturating_add(PUBLISHER_MEMORY).as_secs();
            let horizon_s = (micros / 1_000_000).saturating_sub_unsigned(memory_s);
            self.floors.retain(|_, floor| floor.heard_s >= horizon_s);
        }
    }

    /// One position for the successors of several tasks, all of which have handled their share of
    /// everything up to `cut`. It resumes from the earliest of them.
    pub(crate) fn merge(positions: &[&Self], cut: &Sequences) -> Self {
        let started: Vec<_> = positions.iter().filter(|it| it.has_started()).collect();
        let Some(first) = started.first() else {
            return Self {
                guarded: positions.iter().any(|it| it.guarded),
                reset: positions.iter().any(|it| it.reset),
                ..Self::default()
            };
        };
        // A task that never started stands at the origin, which is no point at all.
        let points = || positions.iter().map(|position| &position.point);
        let mut point = Point {
            time_us: points().map(|point| point.time_us).min().flatten(),
            ..Point::default()
        };
        if points().all(|it| it.server == first.point.server && !it.bookmarks.is_empty()) {
            point.server.clone_from(&first.point.server);
            point.bookmarks = points().flat_map(|it| it.bookmarks.iter().cloned()).collect();
            point.bookmarks.sort();
            point.bookmarks.dedup();
        }
        let heard_s = points().filter_map(|it| it.time_us).max().unwrap_or(0) / 1_000_000;
        let floor = |(&publisher, &sequence)| {
            let doubted =
                started.iter().all(|it| it.floors.get(&publisher).is_some_and(|it| it.doubted));
            (publisher, Floor { sequence, heard_s, doubted, recent: None })
        };
        let one_origin = started.iter().all(|it| it.origin == first.origin);
        Self {
            origin: if one_origin { first.origin.clone() } else { Some(Bookmark::EPOCH.into()) },
            not_before_us: started.iter().map(|it| it.not_before_us).min().flatten(),
            rewound: started.iter().any(|it| it.rewound),
            guarded: started.iter().any(|it| it.guarded),
            reset: false,
            point,
            floors: cut.iter().map(floor).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_publishers_long_silent_are_forgotten_and_only_when_there_are_many() {
        let now_s = 1_000_000;
        let remaining = |publishers: u64| {
            let mut position = Position::default();
            position.point.time_us = Some(now_s * 1_000_000);
            let heard_s =
                |publisher| now_s - if publisher < 10 { 86_400 + 300 } else { 86_400 + 301 };
            let floor =
                |publisher| (publisher, Floor { heard_s: heard_s(publisher), ..Floor::default() });
            position.floors = (0..publishers).map(floor).collect();
            position.forget_silent_publishers(Duration::from_secs(300));
            position.floors.len()
        };
        assert_eq!((remaining(10_000), remaining(10_001)), (10_000, 10));
    }
}
