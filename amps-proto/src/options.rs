//! The options string: `oof,conflation=1s,projection=[/sym,avg(/px) as /avg]`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use nom::branch::alt;
use nom::bytes::complete::is_not;
use nom::character::complete::{anychar, char};
use nom::combinator::recognize;
use nom::multi::many0_count;
use nom::sequence::preceded;
use nom::{IResult, Parser};

/// An options string whose brackets or quotes do not pair up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionsError {
    /// An opening bracket or quote has no partner.
    #[error("a {0} is never closed; close it, as in projection=[/a,/b]")]
    Unclosed(char),
    /// A closing bracket has no partner.
    #[error("a ] closes nothing; remove it or add the [, as in projection=[/a,/b]")]
    Unopened,
}

/// The items of an options string, each `flag` or `name=value`, kept as written and in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    items: Vec<String>,
}

impl Options {
    /// Splits `text` at the commas outside brackets and quotes.
    pub fn parse(text: &str) -> Result<Self, OptionsError> {
        let mut items = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (item, tail) = rest.split_at(item_length(rest)?);
            if !item.trim().is_empty() {
                items.push(item.trim().to_owned());
            }
            rest = tail.strip_prefix(',').unwrap_or(tail);
        }
        Ok(Self { items })
    }

    /// Each item's name and, unless it is a flag, its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.items.iter().map(|item| name_and_value(item))
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether an item has this name, with or without a value.
    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|(found, _)| found == name)
    }

    /// The value of the last item with this name, with its brackets if it has any.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().filter(|(found, _)| *found == name).last()?.1
    }

    /// Like [`get`](Self::get), without the enclosing brackets.
    pub fn list(&self, name: &str) -> Option<&str> {
        let value = self.get(name)?;
        Some(value.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(value))
    }

    /// Adds a flag, unless it is there already.
    pub fn set_flag(&mut self, name: &str) {
        if !self.has(name) {
            self.items.push(name.to_owned());
        }
    }

    /// Adds `name=value` at the end, in place of any item with that name.
    pub fn set(&mut self, name: &str, value: impl fmt::Display) {
        self.remove(name);
        self.items.push(format!("{name}={value}"));
    }

    /// Drops every item with this name.
    pub fn remove(&mut self, name: &str) {
        self.items.retain(|item| name_and_value(item).0 != name);
    }

    /// Whether the server is asked to merge updates, so that bookmarks no longer identify them.
    pub fn conflates(&self) -> bool {
        self.get("conflation").is_some_and(|interval| interval != "none")
    }
}

impl FromStr for Options {
    type Err = OptionsError;

    fn from_str(text: &str) -> Result<Self, OptionsError> {
        Self::parse(text)
    }
}

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.items.join(","))
    }
}

fn name_and_value(item: &str) -> (&str, Option<&str>) {
    match item.split_once('=') {
        Some((name, value)) => (name.trim_end(), Some(value.trim_start())),
        None => (item, None),
    }
}

/// Counts brackets instead of recursing, so that no depth of them can exhaust the stack.
fn item_length(text: &str) -> Result<usize, OptionsError> {
    let (mut rest, mut depth) = (text, 0_usize);
    while let Some(next) = rest.chars().next() {
        match next {
            ',' if depth == 0 => break,
            '[' => depth += 1,
            ']' => depth = depth.checked_sub(1).ok_or(OptionsError::Unopened)?,
            '\'' | '"' => {
                rest = quoted(rest, next).map_err(|_| OptionsError::Unclosed(next))?.0;
                continue;
            }
            _ => {}
        }
        rest = &rest[next.len_utf8()..];
    }
    if depth > 0 { Err(OptionsError::Unclosed('[')) } else { Ok(text.len() - rest.len()) }
}

fn quoted(input: &str, quote: char) -> IResult<&str, &str, ()> {
    let stops = [quote, '\\'];
    let piece = alt((is_not(&stops[..]), recognize(preceded(char('\\'), anychar))));
    recognize((char(quote), many0_count(piece), char(quote))).parse(input)
}

/// Reads an interval as options write it: a number and one of `us`, `ms`, `s`, `m`, `h` and `d`.
pub fn parse_interval(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit_micros = match unit {
        "us" => 1e0,
        "ms" => 1e3,
        "s" => 1e6,
        "m" => 60e6,
        "h" => 3_600e6,
        "d" => 86_400e6,
        _ => return None,
    };
    // The cast saturates, which keeps the result small enough to add to an `Instant`.
    Some(Duration::from_micros((number.parse::<f64>().ok()? * unit_micros).round() as u64))
}
