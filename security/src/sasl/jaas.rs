//! The value of `sasl.jaas.config`: `Module required name="value" ... ;`

use std::collections::BTreeMap;
use std::str::FromStr;

use nom::branch::alt;
use nom::bytes::complete::take_while1;
use nom::character::complete::{anychar, char, multispace0, multispace1, none_of};
use nom::combinator::{all_consuming, opt};
use nom::multi::{fold_many0, many0};
use nom::sequence::{delimited, preceded, separated_pair};
use nom::{IResult, Parser};

use crate::Secret;

/// The modules whose options we know the meaning of.
const MODULES: [&str; 2] = [
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
];

/// The options of one login module.
#[derive(Debug, Clone, Default)]
pub struct Jaas(BTreeMap<String, Secret>);

impl Jaas {
    /// The value of an option, such as `password` or `user_alice`.
    pub fn option(&self, name: &str) -> Option<&Secret> {
        self.0.get(name)
    }

    /// Whether it gives any user a password, as a server's does for PLAIN.
    pub fn has_users(&self) -> bool {
        self.0.keys().any(|name| name.starts_with("user_"))
    }
}

impl FromStr for Jaas {
    /// It quotes nothing, since any part of a line that is malformed may be a password.
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let equals = delimited(multispace0, char('='), multispace0);
        let options = many0(preceded(multispace0, separated_pair(text, equals, text)));
        let entry = (word, multispace1, word, options, multispace0, opt(char(';')));
        let (_, (module, _, flag, options, ..)) = all_consuming(entry)
            .parse(line.trim())
            .map_err(|_| "expected MODULE required name=\"value\" ... ;")?;
        if !MODULES.contains(&module) {
            return Err("the module must be Kafka's PlainLoginModule or ScramLoginModule, in full");
        }
        let flags = ["required", "requisite", "sufficient", "optional"];
        if !flags.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("expected the word required after the module");
        }
        Ok(Self(options.into_iter().map(|(name, value)| (name, value.into())).collect()))
    }
}

fn word(input: &str) -> IResult<&str, &str> {
    take_while1(|c: char| !c.is_whitespace() && !"=;\"'".contains(c))(input)
}

fn text(input: &str) -> IResult<&str, String> {
    alt((quoted('"', "\"\\"), quoted('\'', "'\\"), word.map(str::to_owned))).parse(input)
}

fn quoted<'a>(
    quote: char,
    special: &'static str,
) -> impl Parser<&'a str, Output = String, Error = nom::error::Error<&'a str>> {
    let escaped = preceded(char('\\'), anychar).map(|letter| match letter {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        plain => plain,
    });
    let characters = fold_many0(alt((escaped, none_of(special))), String::new, |mut text, c| {
        text.push(c);
        text
    });
    delimited(char(quote), characters, char(quote))
}
