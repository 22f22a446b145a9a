//! Checking a new batch's records in one tight pass.
//!
//! Every produced record is checked, and taking each apart costs three times as much as this. It
//! accepts only what [`Records`](super::Records) would, and leaves it to that to say what is wrong.

use std::ops::RangeInclusive;

use super::BatchHeader;

/// What a log needs to know of records that are well formed, and numbered 0, 1, 2 and so on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// From the earliest to the latest of the times that the producer gave them.
    pub created: RangeInclusive<i64>,
    /// Whether each has a key.
    pub all_keyed: bool,
}

/// A length of -1, as it is encoded.
const NULL: usize = 1;

#[inline(never)]
pub(super) fn survey(header: &BatchHeader, bytes: &[u8]) -> Option<Survey> {
    let count = usize::try_from(header.record_count).ok().filter(|&count| count > 0)?;
    let mut cursor = Cursor { bytes, at: 0 };
    let (mut least, mut most, mut all_keyed) = (i64::MAX, i64::MIN, true);
    for index in 0..count {
        let len = cursor.length()?;
        let end = cursor.at + len;
        // The attributes, which have no use.
        cursor.at += 1;
        let zigzag = cursor.zigzag()? as i64;
        let delta = (zigzag >> 1) ^ -(zigzag & 1);
        (least, most) = (least.min(delta), most.max(delta));
        if cursor.zigzag()? != 2 * index {
            return None;
        }
        all_keyed &= cursor.skip_nullable()?;
        cursor.skip_nullable()?;
        for _ in 0..cursor.length()? {
            cursor.skip_nullable()?.then_some(())?;
            cursor.skip_nullable()?;
        }
        // The cursor only moves on, so if it is here, no field has reached outside the record.
        if cursor.at != end {
            return None;
        }
        // Says nothing new, but lets the processor start on the next record before this is done.
        cursor.at = std::hint::black_box(end);
    }
    let time = |delta| header.base_timestamp.checked_add(delta);
    (cursor.at == bytes.len()).then_some(Survey { created: time(least)?..=time(most)?, all_keyed })
}

struct Cursor<'a> {
    bytes: &'a [u8],
    /// It passes the end by one field's length at most, since reading there fails.
    at: usize,
}

impl Cursor<'_> {
    /// A number of up to four bytes, still in zigzag form.
    #[inline(always)]
    fn zigzag(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in [0, 7, 14, 21] {
            let byte = usize::from(*self.bytes.get(self.at)?);
            self.at += 1;
            if byte < 0x80 {
                return Some(number | byte << shift);
            }
            number |= (byte & 0x7f) << shift;
        }
        None
    }

    #[inline(always)]
    fn length(&mut self) -> Option<usize> {
        self.zigzag().filter(|zigzag| zigzag % 2 == 0).map(|zigzag| zigzag / 2)
    }

    /// Passes over a key or a value, and says whether there was one.
    #[inline(always)]
    fn skip_nullable(&mut self) -> Option<bool> {
        match self.zigzag()? {
            NULL => Some(false),
            zigzag if zigzag % 2 == 0 => {
                self.at += zigzag / 2;
                Some(true)
            }
            _ => None,
        }
    }
}
