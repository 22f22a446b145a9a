//! Kafka Connect's `RegexRouter` transform.

use regex::Regex;

/// Renames the topics whose whole name matches a regular expression.
#[derive(Debug, Clone)]
pub struct RegexRouter {
    pattern: String,
    replacement: String,
    whole_name: Regex,
    unanchored: Regex,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
enum Piece {
    Literal(char),
    Group(usize),
}

/// Why a [`RegexRouter`] cannot be built.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RouterError {
    #[error("is not a usable regular expression: {0}")]
    Pattern(String),
    #[error("{0}")]
    Replacement(String),
}

impl RegexRouter {
    /// Takes `replacement` in Java's syntax: `$1`, `${name}`, and `\$` for a dollar sign.
    pub(crate) fn new(pattern: &str, replacement: &str) -> Result<Self, RouterError> {
        let unanchored = compile(pattern)?;
        Ok(Self {
            pattern: pattern.to_owned(),
            replacement: replacement.to_owned(),
            whole_name: compile_whole(pattern)?,
            pieces: parse_replacement(replacement, &unanchored)
                .map_err(RouterError::Replacement)?,
            unanchored,
        })
    }

    /// The regular expression, as written.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The replacement, as written.
    pub fn replacement(&self) -> &str {
        &self.replacement
    }

    /// The name that `topic` has once each of `routers` has had its turn.
    pub(super) fn apply_all(routers: &[Self], topic: &str) -> String {
        routers.iter().fold(topic.to_owned(), |topic, router| router.apply(&topic).unwrap_or(topic))
    }

    /// The new name of `topic`, or `None` if the expression does not match all of it.
    pub fn apply(&self, topic: &str) -> Option<String> {
        // Connect tests the whole name but then replaces the first match, which a lazy
        // quantifier or an alternation can make shorter. Records must land where it put them.
        if !self.whole_name.is_match(topic) {
            return None;
        }
        let groups = self.unanchored.captures(topic)?;
        let matched = groups.get_match();
        let mut renamed = topic[..matched.start()].to_owned();
        for piece in &self.pieces {
            match *piece {
                Piece::Literal(c) => renamed.push(c),
                Piece::Group(index) => {
                    renamed.push_str(groups.get(index).map_or("", |group| group.as_str()))
                }
            }
        }
        Some(renamed + &topic[matched.end()..])
    }
}

/// An expression that matches only whole names.
pub(super) fn compile_whole(pattern: &str) -> Result<Regex, RouterError> {
    // Or a stray bracket could pair with one of ours.
    compile(pattern)?;
    compile(&format!(r"\A(?:{pattern})\z"))
}

fn compile(pattern: &str) -> Result<Regex, RouterError> {
    // The crate's message is a drawing of the pattern over several lines; the last says why.
    Regex::new(pattern).map_err(|error| {
        let message = error.to_string();
        RouterError::Pattern(
            message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
        )
    })
}

fn parse_replacement(replacement: &str, regex: &Regex) -> Result<Vec<Piece>, String> {
    let last_group = regex.captures_len() - 1;
    let digit = |c: &char| c.to_digit(10).map(|digit| digit as usize);
    let mut pieces = Vec::new();
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '\\' => Piece::Literal(
                chars.next().ok_or("ends in a backslash that escapes nothing; remove it")?,
            ),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = std::iter::from_fn(|| chars.next_if(|&c| c != '}')).collect();
                let index = chars
                    .next()
                    .and_then(|_| regex.capture_names().position(|known| known == Some(&name)));
                Piece::Group(
                    index.ok_or_else(|| {
                        format!("uses a group named {name:?}, which the regex lacks")
                    })?,
                )
            }
            '$' => {
                let mut index = chars
                    .next()
                    .as_ref()
                    .and_then(digit)
                    .ok_or("has a $ with no group number; write $1")?;
                // As in Java, `$12` means group 1 and then "2" unless there is a group 12.
                while let Some(longer) = chars
                    .peek()
                    .and_then(digit)
                    .map(|d| index * 10 + d)
                    .filter(|&i| i <= last_group)
                {
                    index = longer;
                    chars.next();
                }
                if index > last_group {
                    return Err(format!(
                        "uses ${index}, but the regex has {last_group} groups; add one with ( )"
                    ));
                }
                Piece::Group(index)
            }
            c => Piece::Literal(c),
        });
    }
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(pattern: &str, replacement: &str, topic: &str) -> Option<String> {
        RegexRouter::new(pattern, replacement).unwrap().apply(topic)
    }

    #[test]
    fn regex_must_match_the_whole_name() {
        assert_eq!(route("foo", "bar", "foobar"), None);
        assert_eq!(route("foo|x", "bar", "foobar"), None);
        assert_eq!(route("foo", "bar", "foo").unwrap(), "bar");
    }

    #[test]
    fn replacement_follows_javas_syntax() {
        assert_eq!(route("/(.*)/(.*)", "$1_$2", "/eu/orders").unwrap(), "eu_orders");
        assert_eq!(route("(a)b", "$12", "ab").unwrap(), "a2");
        assert_eq!(route("(?<desk>.*)/x", r"${desk}\$.$0", "fx/x").unwrap(), "fx$.fx/x");
        assert_eq!(route("(a)?b", "[$1]", "b").unwrap(), "[]");
    }

    #[test]
    fn first_match_is_replaced_even_when_it_is_shorter_than_the_name() {
        assert_eq!(route("a.*?", "x", "abc").unwrap(), "xbc");
    }

    #[test]
    fn unusable_pattern_or_replacement_says_why() {
        let error =
            |pattern, replacement| RegexRouter::new(pattern, replacement).unwrap_err().to_string();
        assert_eq!(error("(a", "x"), "is not a usable regular expression: unclosed group");
        assert!(error("a)(b", "x").contains("unopened group"));
        assert!(error("(a)", "$2").contains("has 1 groups"));
        assert!(error("(a)", "${b}").contains("named \"b\""));
        assert!(error("a", "cost$").contains("no group number"));
        assert!(error("a", "x\\").contains("backslash"));
    }
}
