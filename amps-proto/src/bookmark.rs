//! Places in a transaction log.

use std::fmt;
use std::str::FromStr;

use crate::Timestamp;
use crate::header::leading_number;
use crate::writer::push_decimal;

/// A message's identity on every replica, written `<publisher>|<sequence>|`.
///
/// Bookmarks sort by publisher and then sequence, which says nothing about the order of two
/// publishers' messages in a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bookmark {
    /// The hash of the publisher's client name.
    pub publisher: u64,
    /// Rises with each of the publisher's messages, and may skip numbers.
    pub sequence: u64,
}

impl Bookmark {
    /// The text that starts a replay at the oldest message in the log.
    pub const EPOCH: &str = "0";
    /// The text that starts a replay at the end of the log.
    pub const NOW: &str = "0|1|";

    /// The bookmark of one publisher's message.
    pub const fn new(publisher: u64, sequence: u64) -> Self {
        Self { publisher, sequence }
    }

    /// Reads a bookmark that is two numbers. The vendor calls bookmarks opaque, so a caller must
    /// be ready for one that is not.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (publisher, [b'|', rest @ ..]) = leading_number(text)? else { return None };
        let (sequence, [b'|']) = leading_number(rest)? else { return None };
        Some(Self { publisher, sequence })
    }

    /// Appends the bookmark's text, without the cost of `format!`.
    pub fn write_to(self, out: &mut Vec<u8>) {
        for number in [self.publisher, self.sequence] {
            push_decimal(out, number);
            out.push(b'|');
        }
    }

    /// Joins bookmarks with commas.
    pub fn list(bookmarks: impl IntoIterator<Item = Self>) -> String {
        bookmarks.into_iter().map(|bookmark| bookmark.to_string()).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}|{}|", self.publisher, self.sequence)
    }
}

impl FromStr for Bookmark {
    type Err = BookmarkError;

    fn from_str(text: &str) -> Result<Self, BookmarkError> {
        Self::parse(text.as_bytes()).ok_or_else(|| BookmarkError(text.to_owned()))
    }
}

/// Text that names no place in a transaction log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a bookmark; write one such as 77|12|, a UTC time such as 20250102T030405Z, a \
     comma list of those, or a range such as [start:end)"
)]
pub struct BookmarkError(String);

/// One entry of a subscription's bookmark field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Before the oldest message.
    Epoch,
    /// After the newest message.
    Now,
    /// A message.
    Message(Bookmark),
    /// A moment.
    Time(Timestamp),
}

impl FromStr for Place {
    type Err = BookmarkError;

    fn from_str(text: &str) -> Result<Self, BookmarkError> {
        match text.trim() {
            Bookmark::EPOCH => Ok(Self::Epoch),
            Bookmark::NOW => Ok(Self::Now),
            text => match Timestamp::parse(text.as_bytes()) {
                Some(time) => Ok(Self::Time(time)),
                None => text.parse().map(Self::Message),
            },
        }
    }
}

/// One end of a [`Replay`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Boundary {
    /// The server takes the earliest of these for a start, and the latest for an end.
    pub places: Vec<Place>,
    /// Whether the message at that place is itself replayed.
    pub inclusive: bool,
}

/// What a subscription's bookmark field asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replay {
    /// Where the replay starts.
    pub start: Boundary,
    /// Where it ends, for a range. Otherwise live messages follow.
    pub end: Option<Boundary>,
}

impl FromStr for Replay {
    type Err = BookmarkError;

    fn from_str(text: &str) -> Result<Self, BookmarkError> {
        let boundary = |list: &str, inclusive| {
            let places = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
            Ok(Boundary { places, inclusive })
        };
        let text = text.trim();
        let Some(range) = text.strip_prefix(['[', '(']) else {
            return Ok(Self { start: boundary(text, false)?, end: None });
        };
        let sides = range.strip_suffix([']', ')']).and_then(|sides| sides.split_once(':'));
        let (start, end) = sides.ok_or_else(|| BookmarkError(text.to_owned()))?;
        Ok(Self {
            start: boundary(start, text.starts_with('['))?,
            end: Some(boundary(end, text.ends_with(']'))?),
        })
    }
}
