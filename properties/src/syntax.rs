//! The grammar, in two passes as in Java: continued lines are joined before escapes are read, so
//! a line may break anywhere, even inside `\u00e9`.

use nom::branch::alt;
use nom::bytes::complete::{take_while, take_while_m_n};
use nom::character::complete::{anychar, char, one_of, satisfy};
use nom::combinator::{all_consuming, cut, map_opt, opt, verify};
use nom::multi::fold_many0;
use nom::sequence::{preceded, separated_pair};
use nom::{IResult, Parser};

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0c')
}

/// The lines that hold an entry, each joined to its continuations and numbered from 1.
pub(crate) struct LogicalLines<'a> {
    rest: &'a str,
    lines_read: usize,
}

impl<'a> LogicalLines<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { rest: text, lines_read: 0 }
    }

    fn physical_line(&mut self) -> Option<&'a str> {
        if self.rest.is_empty() {
            return None;
        }
        let (line, rest) =
            self.rest.split_at(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
        self.rest = ["\r\n", "\r", "\n"]
            .iter()
            .find_map(|ending| rest.strip_prefix(ending))
            .unwrap_or(rest);
        self.lines_read += 1;
        Some(line.trim_start_matches(is_blank))
    }
}

impl Iterator for LogicalLines<'_> {
    type Item = (usize, String);

    fn next(&mut self) -> Option<Self::Item> {
        let mut joined = String::new();
        let mut first_line = 0;
        while let Some(line) = self.physical_line() {
            if joined.is_empty() {
                if line.is_empty() || line.starts_with(['#', '!']) {
                    continue;
                }
                first_line = self.lines_read;
            }
            joined.push_str(line);
            let trailing_backslashes = line.len() - line.trim_end_matches('\\').len();
            if trailing_backslashes % 2 == 0 {
                break;
            }
            joined.pop();
        }
        (!joined.is_empty()).then_some((first_line, joined))
    }
}

/// Splits a logical line. Only a malformed `\u` escape can fail.
pub(crate) fn key_and_value(line: &str) -> Option<(String, String)> {
    let key = text_of(|c| !is_blank(c) && c != '=' && c != ':');
    let separator = (take_while(is_blank), opt(one_of("=:")), take_while(is_blank));
    let (_, pair) =
        all_consuming(separated_pair(key, separator, text_of(|_| true))).parse(line).ok()?;
    Some(pair)
}

/// A run of escapes and of the characters that `allowed` accepts.
fn text_of<'a>(
    allowed: impl Fn(char) -> bool,
) -> impl Parser<&'a str, Output = String, Error = nom::error::Error<&'a str>> {
    let character = alt((preceded(char('\\'), escaped), satisfy(allowed)));
    fold_many0(character, String::new, |mut text, c| {
        text.push(c);
        text
    })
}

fn escaped(input: &str) -> IResult<&str, char> {
    let named = anychar.map(|c| match c {
        't' => '\t',
        'n' => '\n',
        'f' => '\x0c',
        'r' => '\r',
        other => other,
    });
    alt((preceded(char('u'), cut(code_point)), named)).parse(input)
}

/// One UTF-16 code unit, or a surrogate pair written as two escapes.
fn code_point(input: &str) -> IResult<&str, char> {
    let single = map_opt(code_unit, |unit| char::from_u32(unit.into()));
    let high = verify(code_unit, |unit| (0xd800..0xdc00).contains(unit));
    let pair = map_opt((high, char('\\'), char('u'), code_unit), |(high, _, _, low)| {
        char::decode_utf16([high, low]).next()?.ok()
    });
    alt((single, pair)).parse(input)
}

fn code_unit(input: &str) -> IResult<&str, u16> {
    map_opt(take_while_m_n(4, 4, |c: char| c.is_ascii_hexdigit()), |hex| {
        u16::from_str_radix(hex, 16).ok()
    })
    .parse(input)
}
