//! Times as AMPS writes them: `20240321T220952.535075Z`.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;

/// A UTC time, to the microsecond, in the years 1970 to 9999.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// 9999-12-30T22:00:00Z, the last second that `jiff` can show.
    const MAX_MICROS: i64 = 253_402_207_200_000_000;

    /// The time this many microseconds after the Unix epoch, or the nearest one in range.
    pub fn from_unix_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Self::MAX_MICROS))
    }

    /// The time this many milliseconds after the Unix epoch, or the nearest one in range.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self::from_unix_micros(millis.saturating_mul(1000))
    }

    /// Microseconds since the Unix epoch.
    pub fn unix_micros(self) -> i64 {
        self.0
    }

    /// Milliseconds since the Unix epoch, rounded down.
    pub fn unix_millis(self) -> i64 {
        self.0 / 1000
    }

    /// Reads `YYYYMMDDTHHMMSS`, with any number of fraction digits and with or without a `Z`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (civil, fraction) =
            text.strip_suffix(b"Z").unwrap_or(text).split_first_chunk::<15>()?;
        let fraction = match fraction {
            [] => fraction,
            [b'.', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => digits,
            _ => return None,
        };
        if civil[8] != b'T' || !civil[..8].iter().chain(&civil[9..]).all(u8::is_ascii_digit) {
            return None;
        }
        let pair = |at: usize| ((civil[at] - b'0') * 10 + (civil[at + 1] - b'0')) as i8;
        let year = i16::from(pair(0)) * 100 + i16::from(pair(2));
        let time = DateTime::new(year, pair(4), pair(6), pair(9), pair(11), pair(13), 0).ok()?;
        let seconds = Offset::UTC.to_timestamp(time).ok()?.as_second();
        let digit = |at: usize| fraction.get(at).map_or(0, |digit| i64::from(digit - b'0'));
        let micros = (0..6).fold(0, |micros, at| micros * 10 + digit(at));
        Some(Self::from_unix_micros(seconds * 1_000_000 + micros))
    }

    /// The form that starts a replay: whole seconds, rounded down, so that it misses nothing.
    pub fn to_bookmark(self) -> String {
        self.text()[..15].iter().map(|&byte| char::from(byte)).chain(['Z']).collect()
    }

    /// The form used in headers, without the cost of `format!`.
    pub fn text(self) -> [u8; 23] {
        let instant =
            jiff::Timestamp::from_microsecond(self.0).expect("the constructors keep it in range");
        let time = Offset::UTC.to_datetime(instant);
        let mut text = *b"00000000T000000.000000Z";
        let mut put = |places: std::ops::Range<usize>, mut number: i32| {
            for digit in text[places].iter_mut().rev() {
                *digit += (number % 10) as u8;
                number /= 10;
            }
        };
        put(0..4, time.year().into());
        put(4..6, time.month().into());
        put(6..8, time.day().into());
        put(9..11, time.hour().into());
        put(11..13, time.minute().into());
        put(13..15, time.second().into());
        put(16..22, time.subsec_nanosecond() / 1000);
        text
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().escape_ascii().fmt(f)
    }
}
