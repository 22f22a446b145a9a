//! The grammar of filters, projections, groupings and sort orders.

use std::cell::Cell;
use std::cmp::Ordering;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_while1};
use nom::character::complete::{char, digit1, one_of};
use nom::combinator::{cut, map_opt, opt, recognize, value, verify};
use nom::error::{Error, ErrorKind};
use nom::multi::{many0, many1, separated_list0, separated_list1};
use nom::sequence::{delimited, preceded, terminated};
use regex::{Regex, RegexBuilder};

use super::expr::{Aggregate, Function, Operator, Relation};
use super::value::Number;
use super::{Expr, Path, Projected, SortKey, Value};

/// The most levels of brackets, calls, `NOT` and minus signs, and the most steps in a path.
pub(super) const MAX_NESTING: usize = 64;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A pattern of a few bytes can compile to megabytes. Each is charged the least of these sizes
/// that it fits.
const PATTERN_SIZES: [usize; 3] = [16 << 10, 512 << 10, 16 << 20];
const MAX_PATTERNS_BYTES: usize = 64 << 20;

// How a failure says which limit it met.
const TOO_DEEP: ErrorKind = ErrorKind::TooLarge;
const LARGE_PATTERNS: ErrorKind = ErrorKind::Count;

type Parsed<'a, T> = nom::IResult<&'a str, T>;

/// Text that is not what the grammar allows, or is over a limit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("it cannot be read from {0:?} on")]
    At(String),
    #[error("it is longer than the limit of 1 MiB")]
    TooLong,
    #[error("it is nested deeper than the limit of {MAX_NESTING} levels")]
    TooDeep,
    #[error("its LIKE patterns compile to more than the limit of 16 MiB each, or 64 MiB in all")]
    LargePatterns,
}

impl Expr {
    pub(crate) fn parse_filter(text: &str) -> Result<Self, SyntaxError> {
        let pattern_bytes = &Cell::new(0);
        whole(text, |input| Scope { depth: 0, aggregates: false, pattern_bytes }.or(input))
    }
}

impl Path {
    pub(crate) fn parse(text: &str) -> Result<Self, SyntaxError> {
        whole(text, path)
    }

    pub(crate) fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        whole(text, list(path))
    }
}

impl Projected {
    pub(crate) fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let pattern_bytes = &Cell::new(0);
        let expr = |input| Scope { depth: 0, aggregates: true, pattern_bytes }.or(input);
        let item = map_opt((expr, opt(preceded(keyword("AS"), path))), |(expr, name)| {
            match (&expr, name) {
                (_, Some(name)) => Some(Self { expr, name }),
                (Expr::Field(name), None) => Some(Self { name: name.clone(), expr }),
                _ => None,
            }
        });
        whole(text, list(item))
    }
}

impl SortKey {
    pub(crate) fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let direction = opt(alt((value(true, keyword("DESC")), value(false, keyword("ASC")))));
        let item = (path, direction)
            .map(|(path, descending)| Self { path, descending: descending == Some(true) });
        whole(text, list(item))
    }
}

/// Reads `-/,+/id`: for each entry, whether it keeps, and what.
pub(super) fn select_entries(text: &str) -> Result<Vec<(bool, Path)>, SyntaxError> {
    let sign = alt((value(true, symbol("+")), value(false, symbol("-"))));
    whole(text, list((sign, alt((path, value(Path(Vec::new()), symbol("/")))))))
}

fn whole<'a, T>(
    text: &'a str,
    mut parser: impl Parser<&'a str, Output = T, Error = Error<&'a str>>,
) -> Result<T, SyntaxError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(SyntaxError::TooLong);
    }
    let rest = match parser.parse(text) {
        Ok((rest, parsed)) if rest.trim().is_empty() => return Ok(parsed),
        Ok((rest, _)) => rest,
        Err(nom::Err::Error(error) | nom::Err::Failure(error)) => match error.code {
            TOO_DEEP => return Err(SyntaxError::TooDeep),
            LARGE_PATTERNS => return Err(SyntaxError::LargePatterns),
            _ => error.input,
        },
        Err(nom::Err::Incomplete(_)) => text,
    };
    Err(SyntaxError::At(rest.trim_start().chars().take(24).collect()))
}

fn list<'a, T>(
    item: impl Parser<&'a str, Output = T, Error = Error<&'a str>>,
) -> impl Parser<&'a str, Output = Vec<T>, Error = Error<&'a str>> {
    terminated(separated_list1(symbol(","), item), opt(symbol(",")))
}

fn refuse<T>(input: &str) -> Parsed<'_, T> {
    Err(nom::Err::Failure(Error::new(input, ErrorKind::Verify)))
}

/// Where in an expression the parser is.
#[derive(Clone, Copy)]
struct Scope<'s> {
    depth: usize,
    /// Aggregates exist only in projections, and do not nest.
    aggregates: bool,
    /// What the whole expression's patterns have been charged so far.
    pattern_bytes: &'s Cell<usize>,
}

impl Scope<'_> {
    /// Parses one level further in. A failure there is final, which keeps parsing linear.
    fn nested<'a, T>(
        self,
        rule: fn(Self, &'a str) -> Parsed<'a, T>,
    ) -> impl Fn(&'a str) -> Parsed<'a, T> {
        move |input| match self.depth {
            MAX_NESTING.. => Err(nom::Err::Failure(Error::new(input, TOO_DEEP))),
            depth => cut(|input| rule(Self { depth: depth + 1, ..self }, input)).parse(input),
        }
    }

    fn or(self, input: &str) -> Parsed<'_, Expr> {
        separated_list1(keyword("OR"), |input| self.and(input))
            .map(|terms| joined(terms, Expr::Or))
            .parse(input)
    }

    fn and(self, input: &str) -> Parsed<'_, Expr> {
        separated_list1(keyword("AND"), |input| self.not(input))
            .map(|terms| joined(terms, Expr::And))
            .parse(input)
    }

    fn not(self, input: &str) -> Parsed<'_, Expr> {
        let negated = preceded(keyword("NOT"), self.nested(Self::not))
            .map(|inner| Expr::Not(Box::new(inner)));
        alt((negated, |input| self.test(input))).parse(input)
    }

    fn test(self, input: &str) -> Parsed<'_, Expr> {
        let sum = |input| self.sum(input);
        let (after_subject, subject) = sum(input)?;
        if let Ok((rest, relation)) = relation(after_subject) {
            let (rest, other) = cut(sum).parse(rest)?;
            return Ok((rest, Expr::Compare(Box::new(subject), relation, vec![other])));
        }
        let (rest, (is, not, name)) =
            (opt(keyword("IS")), opt(keyword("NOT")), opt(word)).parse(after_subject)?;
        let (rest, test) = match (is, name.unwrap_or_default().to_ascii_uppercase().as_str()) {
            (Some(_), "NULL") => (rest, Expr::IsNull(Box::new(subject))),
            (Some(_), "NAN") => (rest, Expr::IsNan(Box::new(subject))),
            (None, "IN") => {
                let (rest, choices) =
                    cut(verify(self.nested(Self::arguments), |list: &[_]| !list.is_empty()))
                        .parse(rest)?;
                (rest, Expr::Compare(Box::new(subject), Ordering::is_eq, choices))
            }
            (None, "BETWEEN") => {
                let (rest, (low, _, high)) = cut((sum, keyword("AND"), sum)).parse(rest)?;
                (rest, Expr::Between(Box::new([subject, low, high])))
            }
            (None, "LIKE") => {
                let pattern = alt((raw_string.map(regex::escape), string));
                let (after, pattern) = cut(pattern).parse(rest)?;
                let failure = |kind| nom::Err::Failure(Error::new(rest, kind));
                (after, Expr::Like(Box::new(subject), self.compile(&pattern).map_err(failure)?))
            }
            _ => return Ok((after_subject, subject)),
        };
        Ok((rest, if not.is_some() { Expr::Not(Box::new(test)) } else { test }))
    }

    fn compile(self, pattern: &str) -> Result<Regex, ErrorKind> {
        let spent = self.pattern_bytes.get();
        for size in PATTERN_SIZES.into_iter().filter(|size| spent + size <= MAX_PATTERNS_BYTES) {
            self.pattern_bytes.set(spent + size);
            match RegexBuilder::new(pattern).size_limit(size).build() {
                Err(regex::Error::CompiledTooBig(_)) => {}
                built => return built.map_err(|_| ErrorKind::Verify),
            }
        }
        Err(LARGE_PATTERNS)
    }

    fn sum(self, input: &str) -> Parsed<'_, Expr> {
        let product = |input| self.product(input);
        let operator =
            alt((value(Operator::Add, symbol("+")), value(Operator::Subtract, symbol("-"))));
        (product, many0((operator, cut(product)))).map(arithmetic).parse(input)
    }

    fn product(self, input: &str) -> Parsed<'_, Expr> {
        let atom = |input| self.atom(input);
        let operator = alt((
            value(Operator::Multiply, symbol("*")),
            value(Operator::Divide, symbol("/")),
            value(Operator::Remainder, alt((symbol("%"), keyword("MOD")))),
        ));
        (atom, many0((operator, cut(atom)))).map(arithmetic).parse(input)
    }

    fn atom(self, input: &str) -> Parsed<'_, Expr> {
        let negative =
            |inner| arithmetic((Expr::Literal(Value::Int(0)), vec![(Operator::Subtract, inner)]));
        alt((
            constant.map(Expr::Literal),
            path.map(Expr::Field),
            preceded(symbol("-"), self.nested(Self::atom)).map(negative),
            delimited(symbol("("), self.nested(Self::or), cut(symbol(")"))),
            |input| self.call(input),
        ))
        .parse(input)
    }

    fn call(self, input: &str) -> Parsed<'_, Expr> {
        let (rest, name) = word.map(str::to_ascii_uppercase).parse(input)?;
        let aggregate = Aggregate::find(&name).filter(|_| self.aggregates);
        let scope = Self { aggregates: self.aggregates && aggregate.is_none(), ..self };
        let (rest, mut arguments) = scope.nested(Self::arguments)(rest)?;
        match (aggregate, Function::find(&name, arguments.len())) {
            (Some(aggregate), _) if arguments.len() == 1 => {
                Ok((rest, Expr::Aggregate(aggregate, Box::new(arguments.remove(0)))))
            }
            (_, Some(function)) => Ok((rest, Expr::Call(function, arguments))),
            _ => refuse(input),
        }
    }

    fn arguments(self, input: &str) -> Parsed<'_, Vec<Expr>> {
        delimited(symbol("("), separated_list0(symbol(","), |input| self.or(input)), symbol(")"))
            .parse(input)
    }
}

fn joined(mut terms: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Expr {
    if terms.len() == 1 { terms.remove(0) } else { join(terms) }
}

fn arithmetic((first, steps): (Expr, Vec<(Operator, Expr)>)) -> Expr {
    if steps.is_empty() { first } else { Expr::Arithmetic(Box::new(first), steps) }
}

fn relation(input: &str) -> Parsed<'_, Relation> {
    // Longer symbols come before the ones that they start with.
    const RELATIONS: [(&str, Relation); 8] = [
        ("==", Ordering::is_eq),
        ("!=", Ordering::is_ne),
        ("<>", Ordering::is_ne),
        ("<=", Ordering::is_le),
        (">=", Ordering::is_ge),
        ("=", Ordering::is_eq),
        ("<", Ordering::is_lt),
        (">", Ordering::is_gt),
    ];
    let found = RELATIONS
        .iter()
        .find_map(|&(text, relation)| Some((input.trim_start().strip_prefix(text)?, relation)));
    found.ok_or(nom::Err::Error(Error::new(input, ErrorKind::Tag)))
}

fn symbol<'a>(text: &'static str) -> impl Fn(&'a str) -> Parsed<'a, &'a str> {
    move |input| tag(text)(input.trim_start())
}

fn word(input: &str) -> Parsed<'_, &str> {
    take_while1(|c: char| c.is_ascii_alphanumeric() || c == '_')(input.trim_start())
}

fn keyword<'a>(name: &'static str) -> impl Fn(&'a str) -> Parsed<'a, &'a str> {
    move |input| verify(word, |found: &str| found.eq_ignore_ascii_case(name)).parse(input)
}

fn path(input: &str) -> Parsed<'_, Path> {
    let step = take_while1(|c: char| c.is_alphanumeric() || matches!(c, '_' | '@' | '.'));
    let plain = many1(preceded(char('/'), step).map(str::to_owned));
    let bracketed = delimited(tag("[/"), is_not("]"), char(']'));
    let steps =
        alt((plain, bracketed.map(|text: &str| text.split('/').map(str::to_owned).collect())));
    verify(steps, |steps: &[String]| steps.len() <= MAX_NESTING).map(Path).parse(input.trim_start())
}

fn constant(input: &str) -> Parsed<'_, Value> {
    let exponent = (one_of("eE"), opt(one_of("+-")), digit1);
    // Not `digit0`: at the end of the input nom 8.0 has it swap what it took with what is left.
    let mantissa =
        alt((recognize((digit1, opt((char('.'), opt(digit1))))), recognize((char('.'), digit1))));
    alt((
        map_opt(recognize((mantissa, opt(exponent))), Number::parse).map(Value::from),
        alt((raw_string.map(str::to_owned), string)).map(Value::Text),
        value(Value::Bool(true), keyword("TRUE")),
        value(Value::Bool(false), keyword("FALSE")),
        value(Value::Null, keyword("NULL")),
    ))
    .parse(input.trim_start())
}

fn raw_string(input: &str) -> Parsed<'_, &str> {
    let (rest, quote) = preceded(symbol("r"), one_of("'\"")).parse(input)?;
    rest.split_once(quote).map_or_else(|| refuse(input), |(text, rest)| Ok((rest, text)))
}

fn string(input: &str) -> Parsed<'_, String> {
    let (rest, quote) = one_of("'\"")(input.trim_start())?;
    let (mut characters, mut text) = (rest.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            _ if character == quote => return Ok((characters.as_str(), text)),
            '\\' => match characters.next() {
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some(escaped @ ('\\' | '\'' | '"')) => text.push(escaped),
                // Left whole for the pattern of a LIKE, such as '\d+'.
                other => text.extend(['\\'].into_iter().chain(other)),
            },
            _ => text.push(character),
        }
    }
    refuse(input)
}
