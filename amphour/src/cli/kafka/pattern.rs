//! Choosing topics by a regular expression, as Kafka's tools do.

use std::str::FromStr;

use regex::Regex;

#[derive(Debug, Clone)]
pub(super) struct Pattern {
    pub(super) text: String,
    regex: Regex,
}

impl Pattern {
    pub(super) fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name)
    }

    /// Whether it has only characters that a topic's name can have.
    pub(super) fn is_a_name(&self) -> bool {
        self.text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    }

    /// Like [`matches`](Self::matches), but a name is only itself: `a.b` must not delete `a-b`.
    pub(super) fn picks(&self, name: &str) -> bool {
        if self.is_a_name() { name == self.text } else { self.matches(name) }
    }
}

impl FromStr for Pattern {
    type Err = String;

    /// The whole name must match. A comma separates alternatives, except within `{1,3}`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_braces = false;
        let alternatives: String = (text.trim_matches(['"', '\'']).chars())
            .filter(|&c| c != ' ')
            .map(|c| {
                in_braces = c == '{' || (in_braces && c != '}');
                if c == ',' && !in_braces { '|' } else { c }
            })
            .collect();
        // On its own first, because in brackets `a)(b` would be valid.
        let regex = Regex::new(&alternatives)
            .and_then(|_| Regex::new(&format!(r"\A(?:{alternatives})\z")))
            .map_err(|error| {
                let error = error.to_string();
                let why = error.rsplit("error: ").next().unwrap_or_default();
                format!("it is neither a name nor a regular expression such as 'orders.*': {why}")
            })?;
        Ok(Self { text: text.to_owned(), regex })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        let pattern: Pattern = "'orders.*, t{1,2}'".parse().unwrap();
        let names = ["orders", "orders-eu", "old-orders", "tt", "ttt"];
        let matched: Vec<_> = names.into_iter().filter(|name| pattern.matches(name)).collect();
        assert_eq!(matched, ["orders", "orders-eu", "tt"]);
        assert!("*".parse::<Pattern>().is_err() && "a)(b".parse::<Pattern>().is_err());
    }
}
