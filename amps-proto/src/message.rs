//! A frame read in place: its header fields and its body.

use std::borrow::Cow;
use std::fmt;

use crate::header::{self, Token};
use crate::{Bookmark, Command, Field, FrameError, Timestamp};

/// Where a field's value lies in the frame.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

/// How many fields have a [`slot`].
const SLOTS: usize = 7;

/// The fields of a delivery have their place noted. Any other is searched for when it is asked for:
/// with a slot for every field, moving a `Message` would cost more than parsing it.
#[inline(always)]
const fn slot(field: Field) -> Option<usize> {
    match field {
        Field::Topic => Some(0),
        Field::SubscriptionIds => Some(1),
        Field::Bookmark => Some(2),
        Field::Timestamp => Some(3),
        Field::SowKey => Some(4),
        Field::CorrelationId => Some(5),
        Field::Length => Some(6),
        _ => None,
    }
}

#[inline(always)]
const fn bit(field: Field) -> u64 {
    1 << field as u32
}

/// The field that a name and a value give, if any. A `null` counts as absent.
#[inline(always)]
fn known_field(name: &[u8], value: Token<'_>) -> Option<Field> {
    Field::from_name(name).filter(|_| value.quoted || value.raw != b"null")
}

/// A header and a body, borrowed from the bytes of a frame.
///
/// Parsing only notes which fields there are and where. A value is converted when it is asked for,
/// and copied only if it holds an escape.
#[derive(Clone)]
pub struct Message<'a> {
    frame: &'a [u8],
    body: &'a [u8],
    command: Command,
    /// For a SOW record, where its own header starts; otherwise 0.
    record_start: u32,
    /// A [`bit`] for each field that is there, and for each whose value holds an escape.
    present: u64,
    escaped: u64,
    spans: [Span; SLOTS],
}

impl<'a> Message<'a> {
    /// Reads a frame, given without its length prefix.
    #[inline]
    pub fn parse(frame: &'a [u8]) -> Result<Self, FrameError> {
        if u32::try_from(frame.len()).is_err() {
            return Err(FrameError::TooLarge { length: frame.len(), limit: u32::MAX as usize });
        }
        let (command, spans) = (Command::Unknown, [Span::default(); SLOTS]);
        let mut message =
            Self { frame, body: frame, command, record_start: 0, present: 0, escaped: 0, spans };
        message.read_header().map_err(|at| FrameError::BadHeader { at })?;
        Ok(message)
    }

    /// Moves the header at the start of the body into the fields, or says where it is malformed.
    fn read_header(&mut self) -> Result<(), usize> {
        let Self { frame, mut present, mut escaped, .. } = *self;
        let offset_of = |part: &[u8]| part.as_ptr().addr() - frame.as_ptr().addr();
        let rest = header::parse(self.body, |name, value| {
            let Some(field) = known_field(name, value) else { return };
            present |= bit(field);
            escaped = escaped & !bit(field) | if value.escaped { bit(field) } else { 0 };
            if let Some(slot) = slot(field) {
                let start = offset_of(value.raw);
                self.spans[slot] =
                    Span { start: start as u32, end: (start + value.raw.len()) as u32 };
            } else if field == Field::Command {
                self.command = Command::from_name(value.raw);
            }
        });
        (self.body, self.present, self.escaped) = (rest.map_err(offset_of)?, present, escaped);
        Ok(())
    }

    /// What kind of frame this is. A record of a SOW batch has [`Command::Sow`].
    #[inline]
    pub fn command(&self) -> Command {
        self.command
    }

    /// The bytes after the header.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Whether the header has `field`.
    #[inline]
    pub fn has(&self, field: Field) -> bool {
        self.present & bit(field) != 0
    }

    #[inline]
    fn raw(&self, field: Field) -> Option<&'a [u8]> {
        match slot(field).map(|slot| self.spans[slot]) {
            _ if !self.has(field) => None,
            Some(Span { start, end }) => Some(&self.frame[start as usize..end as usize]),
            None => self.search(field, self.record_start).or_else(|| self.search(field, 0)),
        }
    }

    /// The last value of `field` in the header that starts at `start`, which has been read before.
    fn search(&self, field: Field, start: u32) -> Option<&'a [u8]> {
        let mut found = None;
        let _ = header::parse(&self.frame[start as usize..], |name, value| {
            if known_field(name, value) == Some(field) {
                found = Some(value.raw);
            }
        });
        found
    }

    /// A field's value with its escapes undone.
    #[inline]
    pub fn bytes(&self, field: Field) -> Option<Cow<'a, [u8]>> {
        let raw = self.raw(field)?;
        let escaped = self.escaped & bit(field) != 0;
        Some(if escaped { Cow::Owned(header::unescape(raw)) } else { Cow::Borrowed(raw) })
    }

    /// A field's value as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self, field: Field) -> Option<Cow<'a, str>> {
        Some(match self.bytes(field)? {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        })
    }

    /// A field's value, quoted or bare, if it is a whole number that fits.
    #[inline]
    pub fn number(&self, field: Field) -> Option<u64> {
        match header::leading_number(self.raw(field)?)? {
            (number, []) => Some(number),
            _ => None,
        }
    }

    /// The topic's name, or nothing at all if the header names none.
    #[inline]
    pub fn topic(&self) -> Cow<'a, [u8]> {
        self.bytes(Field::Topic).unwrap_or_default()
    }

    /// The bookmark, if there is one and it is two numbers. [`bytes`](Self::bytes) gives any other.
    #[inline(always)]
    pub fn bookmark(&self) -> Option<Bookmark> {
        Bookmark::parse(self.raw(Field::Bookmark)?)
    }

    /// When the server processed the message. It says so only under the `timestamp` option.
    pub fn timestamp(&self) -> Option<Timestamp> {
        Timestamp::parse(self.raw(Field::Timestamp)?)
    }

    /// The subscriptions or query that the frame is for, separated by commas.
    pub fn route(&self) -> Option<Cow<'a, [u8]>> {
        [Field::SubscriptionIds, Field::QueryId, Field::SubscriptionId, Field::CommandId]
            .into_iter()
            .find_map(|field| self.bytes(field))
    }

    /// Whether [`route`](Self::route) names the subscription `id`.
    pub fn is_for(&self, id: &str) -> bool {
        self.route()
            .is_some_and(|ids| ids.split(|&byte| byte == b',').any(|one| one == id.as_bytes()))
    }

    /// The records of a `sow` frame.
    pub fn into_records(self) -> SowRecords<'a> {
        SowRecords { batch: self }
    }
}

/// Shows the fields and the size of the body, but never a password or the body itself.
impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Message");
        for &field in Field::ALL.iter().filter(|&&field| field != Field::Password) {
            if let Some(value) = self.text(field) {
                shown.field(&field.to_string(), &value);
            }
        }
        shown.field("body_bytes", &self.body.len()).finish()
    }
}

/// Reads frames as [`Message::parse`] does, and faster when one is like the last.
///
/// One delivery's header mostly differs from the one before only in its digits, which have no
/// part in the grammar or in any name. Its fields are then in the same places.
#[derive(Default)]
pub struct MessageParser {
    header: Vec<u8>,
    /// What was found in it, cut loose from its frame.
    found: Option<Message<'static>>,
}

impl MessageParser {
    /// A longer header is not worth keeping.
    const MAX_HEADER_BYTES: usize = 1024;

    /// Reads a frame, given without its length prefix.
    #[inline]
    pub fn parse<'a>(&mut self, frame: &'a [u8]) -> Result<Message<'a>, FrameError> {
        if let Some(found) = &self.found
            && let Some((header, body)) = frame.split_at_checked(self.header.len())
            && u32::try_from(frame.len()).is_ok()
            && differ_only_in_digits(header, &self.header)
        {
            return Ok(Message { frame, body, ..*found });
        }
        let message = Message::parse(frame)?;
        let header = &frame[..frame.len() - message.body.len()];
        if header.len() <= Self::MAX_HEADER_BYTES {
            header.clone_into(&mut self.header);
            self.found = Some(Message { frame: &[], body: &[], ..message });
        }
        Ok(message)
    }
}

/// Compares eight bytes at a time, and most such words are the same in both.
#[inline]
fn differ_only_in_digits(a: &[u8], b: &[u8]) -> bool {
    const EACH: u64 = u64::MAX / 0xff;
    // The top bit of each byte says whether that byte is above `most`.
    let above = |word: u64, most: u64| ((word & (0x7f * EACH)) + (0x7f - most) * EACH) | word;
    let non_digits = |word: u64| above(word ^ (u64::from(b'0') * EACH), 9);
    let are_alike = |(a, b): (&[u8; 8], &[u8; 8])| {
        let (a, b) = (u64::from_ne_bytes(*a), u64::from_ne_bytes(*b));
        a == b || above(a ^ b, 0) & (non_digits(a) | non_digits(b)) & (0x80 * EACH) == 0
    };
    a.last_chunk().zip(b.last_chunk()).is_some_and(are_alike)
        && a.as_chunks().0.iter().zip(b.as_chunks().0).all(are_alike)
}

/// Passes every name and value in a frame's header to `visit` as written, unknown fields too, and
/// returns the body. It is for tools that study traffic; [`Message::parse`] is for using it.
pub fn visit_header<'a>(
    frame: &'a [u8],
    visit: impl FnMut(&'a [u8], Token<'a>),
) -> Result<&'a [u8], FrameError> {
    header::parse(frame, visit)
        .map_err(|rest| FrameError::BadHeader { at: frame.len() - rest.len() })
}

/// The records of a `sow` frame. Each has the frame's fields, overlaid with its own.
#[derive(Debug, Clone)]
pub struct SowRecords<'a> {
    /// The outer header; its body is the records not yet read.
    batch: Message<'a>,
}

impl<'a> SowRecords<'a> {
    fn read_record(&mut self) -> Result<Message<'a>, FrameError> {
        let mut record = self.batch.clone();
        record.present &= !bit(Field::Length);
        // After an error there is no telling where the next record starts.
        let at = self.batch.frame.len() - std::mem::take(&mut self.batch.body).len();
        record.record_start = at as u32;
        record.read_header().map_err(|at| FrameError::BadHeader { at })?;
        let length = record.number(Field::Length).and_then(|length| usize::try_from(length).ok());
        let parts = length.and_then(|length| record.body.split_at_checked(length));
        (record.body, self.batch.body) = parts.ok_or(FrameError::BadSowRecord { at })?;
        Ok(record)
    }
}

impl<'a> Iterator for SowRecords<'a> {
    type Item = Result<Message<'a>, FrameError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.batch.body.is_empty()).then(|| self.read_record())
    }
}

#[cfg(test)]
mod tests {
    use super::differ_only_in_digits;

    #[test]
    fn only_a_digit_may_stand_for_another_in_any_place() {
        for (x, y) in (0..=u8::MAX).flat_map(|x| (0..=u8::MAX).map(move |y| (x, y))) {
            for place in 0..11 {
                let (mut a, mut b) = (*b"\xff1:\x00a9/\x7f0\x80\"", *b"\xff2:\x00a0/\x7f0\x80\"");
                (a[place], b[place]) = (x, y);
                let expected = x == y || (x.is_ascii_digit() && y.is_ascii_digit());
                assert_eq!(differ_only_in_digits(&a, &b), expected, "{x} and {y} at {place}");
            }
        }
    }
}
