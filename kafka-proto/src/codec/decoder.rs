//! Reads messages from untrusted bytes.

use std::fmt;

use bytes::Bytes;

use super::{Field, MAX_STRING_BYTES, Wire};
use crate::Str;

/// A list element of one byte on the wire can be dozens in memory, so a message may allocate only
/// this much, plus [`BUDGET_PER_BYTE`] times its size. Real messages stay well below that.
const BASE_BUDGET: usize = 16 << 20;
const BUDGET_PER_BYTE: usize = 4;
/// Anyone can send a request, so its budget stops growing here.
const MAX_REQUEST_BUDGET: usize = 32 << 20;
/// In all of a request's lists. An item of four bytes can get an answer of hundreds.
const MAX_REQUEST_ITEMS: usize = 250_000;
/// A topic's name or a group's id is hashed, quoted or stored for each item under it. In a request,
/// one that is longer than this is therefore charged to the budget that many times.
const USUAL_NAME_BYTES: usize = 255;

/// A cursor over one message.
#[derive(Debug)]
pub struct Decoder<'a> {
    source: &'a Bytes,
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    budget: usize,
    request: Option<RequestLimits>,
}

#[derive(Debug)]
struct RequestLimits {
    items_left: usize,
    /// Among the strings of the structs that are being read, but not of those beside them.
    longest_name: usize,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(source: &'a Bytes, version: i16, flexible: bool) -> Self {
        let budget = source.len().saturating_mul(BUDGET_PER_BYTE).saturating_add(BASE_BUDGET);
        Self { source, rest: source, version, flexible, budget, request: None }
    }

    /// Applies the limits for requests.
    pub(crate) fn limit_request(&mut self) {
        self.budget = self.budget.min(MAX_REQUEST_BUDGET);
        self.request = Some(RequestLimits { items_left: MAX_REQUEST_ITEMS, longest_name: 0 });
    }

    /// The version being read.
    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    /// Reads a field, or gives its default if this version does not have it at this place.
    #[inline]
    pub fn field<T: Wire>(
        &mut self,
        field: Field,
        default: impl FnOnce() -> T,
    ) -> Result<T, Malformed> {
        if !field.is_inline() {
            return Ok(default());
        }
        let value = if field.nullable { T::read(self) } else { T::read_non_null(self) };
        value.map_err(|error| error.in_field(field.name))
    }

    /// Reads a value, which an error will call `name`.
    pub fn named<T: Wire>(&mut self, name: &'static str) -> Result<T, Malformed> {
        T::read(self).map_err(|error| error.in_field(name))
    }

    /// Reads the section that ends a struct in a flexible version. `read` sees each tagged field
    /// alone, and what it leaves unread is skipped.
    #[inline]
    pub fn tagged_fields<T>(
        &mut self,
        mut target: T,
        read: impl Fn(&mut T, u32, &mut Self) -> Result<(), Malformed>,
    ) -> Result<T, Malformed> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let tag = self.varint()?;
                let len = self.varint()?;
                let field = self.take(len as usize)?;
                let after = std::mem::replace(&mut self.rest, field);
                read(&mut target, tag, self)?;
                self.rest = after;
            }
        }
        Ok(target)
    }

    /// Skips the tagged section that ends a flexible header, whose other fields are classic.
    pub(crate) fn skip_header_tags(&mut self) -> Result<(), Malformed> {
        self.flexible = true;
        self.tagged_fields((), |(), _, _| Ok(()))
    }

    pub(crate) fn consumed(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Problem::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        let (head, rest) = self.rest.split_at_checked(len).ok_or(Problem::Truncated)?;
        self.rest = rest;
        Ok(head)
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Problem::Varint.into());
            }
        }
        Err(Problem::Varint.into())
    }

    /// Reads the length of a list or of bytes; `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self) -> Result<Option<usize>, Malformed> {
        if self.flexible {
            Ok((self.varint()? as usize).checked_sub(1))
        } else {
            Ok(usize::try_from(i32::read(self)?).ok())
        }
    }

    pub(super) fn string(&mut self) -> Result<Option<Str>, Malformed> {
        let len =
            if self.flexible { self.length()? } else { usize::try_from(i16::read(self)?).ok() };
        let Some(len) = len else { return Ok(None) };
        let fits = |len| if len <= MAX_STRING_BYTES { Ok(len) } else { Err(Problem::LongString) };
        // Like Kafka, replace what is not UTF-8: an odd client id is no reason to hang up.
        let text = String::from_utf8_lossy(self.take(fits(len)?)?);
        // Replacements are longer than what they replace. A name that could not be written again
        // would, once stored, break every answer that lists it.
        self.spend(fits(text.len())?)?;
        if let Some(limits) = &mut self.request {
            limits.longest_name = limits.longest_name.max(text.len());
        }
        Ok(Some(Str::from(&*text)))
    }

    /// Takes `len` bytes as a slice of the source.
    #[inline]
    pub(super) fn shared_bytes(&mut self, len: usize) -> Result<Bytes, Malformed> {
        Ok(self.source.slice_ref(self.take(len)?))
    }

    /// Takes a copy of `len` bytes, which can be kept without keeping the source.
    pub(super) fn copied_bytes(&mut self, len: usize) -> Result<Bytes, Malformed> {
        let bytes = self.take(len)?;
        self.spend(len)?;
        Ok(Bytes::copy_from_slice(bytes))
    }

    pub(super) fn list<T: Wire>(&mut self, count: usize) -> Result<Vec<T>, Malformed> {
        // Every element takes at least a byte, so a count that the bytes cannot back is a lie.
        if count > self.rest.len() {
            return Err(Problem::Truncated.into());
        }
        let name = self.admit_items(count)?;
        self.spend(count.saturating_mul(size_of::<T>()))?;
        let mut list = Vec::with_capacity(count);
        for _ in 0..count {
            list.push(T::read(self)?);
            if let Some(limits) = &mut self.request {
                limits.longest_name = name;
            }
        }
        Ok(list)
    }

    /// Gives the length of the name that the items are under.
    fn admit_items(&mut self, count: usize) -> Result<usize, Malformed> {
        let Some(limits) = &mut self.request else { return Ok(0) };
        limits.items_left = limits.items_left.checked_sub(count).ok_or(Problem::ManyItems)?;
        let name = limits.longest_name;
        if name > USUAL_NAME_BYTES {
            self.spend(count.saturating_mul(name)).map_err(|_| Problem::ManyUnderLongName)?;
        }
        Ok(name)
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), Malformed> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Problem::OverBudget)?;
        Ok(())
    }
}

/// What is wrong with a message's bytes, and in which field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed {
    field: Option<&'static str>,
    problem: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Problem {
    Truncated,
    Null,
    Varint,
    LongString,
    OverBudget,
    ManyItems,
    ManyUnderLongName,
}

impl Malformed {
    /// The innermost field says most, so the first name given is kept.
    fn in_field(self, name: &'static str) -> Self {
        Self { field: self.field.or(Some(name)), ..self }
    }
}

impl From<Problem> for Malformed {
    fn from(problem: Problem) -> Self {
        Self { field: None, problem }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field {
            Some(name) => write!(f, "field `{name}` ")?,
            None => f.write_str("the tagged section ")?,
        }
        f.write_str(match self.problem {
            Problem::Truncated => "runs past the end of the message",
            Problem::Null => "is null, which this version does not allow",
            Problem::Varint => "has a varint of more than 32 bits",
            Problem::LongString => "is a string of more than 32767 bytes",
            Problem::OverBudget => {
                "would take more memory than the limit of 16 MiB plus four times the message's \
                 size, and of 32 MiB for any request; send fewer items at a time"
            }
            Problem::ManyItems => {
                "takes the request's lists over the limit of 250000 items; send fewer at a time"
            }
            Problem::ManyUnderLongName => {
                "has too many items for a name of over 255 bytes, which counts towards the \
                 request's memory once for each; send fewer at a time, or use a shorter name"
            }
        })
    }
}
