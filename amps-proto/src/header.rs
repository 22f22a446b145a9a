//! The grammar of a header: one flat, JSON-like object.
//!
//! It is not JSON. Strings may hold any bytes, and the body follows the closing brace directly, so
//! the parser has to say where it stopped. Every delivery passes through here: the parsers return
//! slices of their input, carry no error detail, and leave escapes in place until a field is read.

use std::borrow::Cow;

use nom::Parser;
use nom::bytes::complete::take_while1;

type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

const NO_MATCH: nom::Err<()> = nom::Err::Error(());

/// A name or a value as it stands in a header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token<'a> {
    /// The bytes, without quotes and with escapes in place.
    pub raw: &'a [u8],
    /// Whether it was in quotes.
    pub quoted: bool,
    /// Whether `raw` holds a backslash escape.
    pub escaped: bool,
}

impl<'a> Token<'a> {
    /// The bytes with escapes undone.
    pub fn unescaped(&self) -> Cow<'a, [u8]> {
        if self.escaped { Cow::Owned(unescape(self.raw)) } else { Cow::Borrowed(self.raw) }
    }
}

/// Passes each name and value of the header at the start of `input` to `visit`, and returns what
/// follows the header. An error holds the input from the field that could not be read.
#[inline(always)]
pub(crate) fn parse<'a>(
    input: &'a [u8],
    mut visit: impl FnMut(&'a [u8], Token<'a>),
) -> Result<&'a [u8], &'a [u8]> {
    let (mut rest, ()) = symbol(b'{')(input).map_err(|_| input)?;
    loop {
        let Ok((after, (name, value))) = field(rest) else {
            // An empty header, or a comma before the brace.
            return symbol(b'}')(rest).map(|(body, ())| body).map_err(|_| rest);
        };
        visit(name, value);
        match symbol(b',')(after) {
            Ok((next, ())) => rest = next,
            Err(_) => return symbol(b'}')(after).map(|(body, ())| body).map_err(|_| after),
        }
    }
}

/// One byte of punctuation, after any whitespace.
#[inline(always)]
fn symbol(wanted: u8) -> impl Fn(&[u8]) -> Parsed<'_, ()> {
    move |input| match input {
        // Real servers write no whitespace, so look for it only after a miss.
        [first, rest @ ..] if *first == wanted => Ok((rest, ())),
        _ => {
            input.trim_ascii_start().strip_prefix(&[wanted]).map(|rest| (rest, ())).ok_or(NO_MATCH)
        }
    }
}

/// Sequenced with `?`: a tuple of parsers is not inlined, which doubles the cost of a header.
#[inline(always)]
fn field(input: &[u8]) -> Parsed<'_, (&[u8], Token<'_>)> {
    let (rest, name) = name(input)?;
    let (rest, value) = string(rest).or_else(|_| unquoted(rest))?;
    Ok((rest, (name, value)))
}

/// A field's name and the colon after it.
#[inline(always)]
fn name(input: &[u8]) -> Parsed<'_, &[u8]> {
    // Most names in a delivery are one or two letters. A branch that is predicted lets the
    // processor start on the value at once, where a search would make it wait.
    match input {
        [b'"', b'a'..=b'z', b'"', b':', rest @ ..] => Ok((rest, &input[1..2])),
        [b'"', b'a'..=b'z', b'a'..=b'z', b'"', b':', rest @ ..] => Ok((rest, &input[1..3])),
        _ => {
            let (rest, name) = string(input)?;
            Ok((symbol(b':')(rest)?.0, name.raw))
        }
    }
}

#[inline(always)]
fn string(input: &[u8]) -> Parsed<'_, Token<'_>> {
    let (text, ()) = symbol(b'"')(input)?;
    let (mut end, mut escaped) = (0, false);
    loop {
        end += text.get(end..).and_then(find_quote_or_backslash).ok_or(NO_MATCH)?;
        if text[end] == b'"' {
            return Ok((&text[end + 1..], Token { raw: &text[..end], quoted: true, escaped }));
        }
        escaped = true;
        end += 2;
    }
}

/// Tests eight bytes at a time. Header strings are too short to repay a call to `memchr`.
#[inline(always)]
fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that equals `byte`. Later bytes may be marked wrongly.
    let mark = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = mark(word, b'"') | mark(word, b'\\');
        if marks != 0 {
            return Some(index * 8 + marks.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|at| words.len() * 8 + at)
}

#[inline]
fn unquoted(input: &[u8]) -> Parsed<'_, Token<'_>> {
    let word =
        take_while1(|byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
    word.or(nested)
        .map(|raw| Token { raw, quoted: false, escaped: false })
        .parse(input.trim_ascii_start())
}

/// An object or an array. No known field has one, but an unknown field must be skipped whole.
#[cold]
fn nested(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (mut rest, mut depth) = (input, 0_usize);
    loop {
        rest = match rest {
            [b'{' | b'[', tail @ ..] => {
                depth += 1;
                tail
            }
            _ if depth == 0 => return Err(NO_MATCH),
            [b'}' | b']', tail @ ..] if depth == 1 => {
                return Ok((tail, &input[..input.len() - tail.len()]));
            }
            [b'}' | b']', tail @ ..] => {
                depth -= 1;
                tail
            }
            [b'"', ..] => string(rest)?.0,
            [_, tail @ ..] => tail,
            [] => return Err(NO_MATCH),
        };
    }
}

/// Undoes JSON's escapes. One that JSON does not define is kept as written, since a server that
/// does not escape at all would otherwise lose the backslashes of a topic name.
#[cold]
pub(crate) fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(raw.len());
    while let [first, tail @ ..] = raw {
        if let Some((rest, character)) = escape(raw) {
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            raw = rest;
        } else {
            bytes.push(*first);
            raw = tail;
        }
    }
    bytes
}

fn escape(input: &[u8]) -> Option<(&[u8], char)> {
    let [b'\\', letter, rest @ ..] = input else { return None };
    let character = match letter {
        b'"' | b'\\' | b'/' => char::from(*letter),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let (rest, unit) = utf16_unit(input)?;
            if let Some(character) = char::from_u32(unit.into()) {
                return Some((rest, character));
            }
            let (rest, low) = utf16_unit(rest)?;
            return Some((rest, char::decode_utf16([unit, low]).next()?.ok()?));
        }
    };
    Some((rest, character))
}

fn utf16_unit(input: &[u8]) -> Option<(&[u8], u16)> {
    let (digits, rest) = input.strip_prefix(b"\\u")?.split_first_chunk::<4>()?;
    let unit = digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))?;
    Some((rest, unit))
}

/// The digits at the start of `input` as a number, and what follows them.
#[inline(always)]
pub(crate) fn leading_number(input: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut rest) = (0_u64, input);
    // A publisher id has up to twenty digits, and there is one in every bookmark.
    while let Some((chunk, tail)) = rest.split_first_chunk::<8>()
        && let Some(eight) = eight_digits(*chunk)
    {
        number = number.checked_mul(100_000_000)?.checked_add(eight)?;
        rest = tail;
    }
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        number = number.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
        rest = tail;
    }
    (rest.len() < input.len()).then_some((number, rest))
}

/// Converts eight digits in three steps, each of which joins neighbours: pairs, fours, all eight.
#[inline]
fn eight_digits(chunk: [u8; 8]) -> Option<u64> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(chunk) ^ (ONES * u64::from(b'0'));
    // Adding 6 carries any value above 9 into the high half of its byte.
    if (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}
