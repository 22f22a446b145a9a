//! From a certificate's subject to a user's name: `ssl.principal.mapping.rules`.

use std::str::FromStr;

use regex::Regex;

/// Rules such as `RULE:^CN=(.*?),OU=Trading.*$/$1/L,DEFAULT`. The first that matches decides.
#[derive(Debug, Clone)]
pub struct MappingRules(Vec<Rule>);

#[derive(Debug, Clone)]
enum Rule {
    /// The subject as it is.
    Default,
    Replace {
        whole: Regex,
        replacement: String,
        recase: fn(&str) -> String,
    },
}

impl MappingRules {
    /// The user's name, unless no rule matches.
    pub fn user(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Replace { whole, replacement, recase } => {
                let mut user = String::new();
                whole.captures(subject)?.expand(replacement, &mut user);
                Some(recase(&user))
            }
        })
    }
}

impl Default for MappingRules {
    fn default() -> Self {
        Self(vec![Rule::Default])
    }
}

impl FromStr for MappingRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut rules, mut rest) = (Vec::new(), text);
        loop {
            let (rule, after) = rule(rest.trim_start())?;
            rules.push(rule);
            rest = match after.trim() {
                "" | "," => return Ok(Self(rules)),
                more => more.strip_prefix(',').ok_or_else(|| expected(more))?,
            };
        }
    }
}

fn rule(text: &str) -> Result<(Rule, &str), String> {
    if let Some(rest) = text.strip_prefix("DEFAULT") {
        return Ok((Rule::Default, rest));
    }
    let (pattern, rest) =
        text.strip_prefix("RULE:").and_then(to_slash).ok_or_else(|| expected(text))?;
    let (replacement, rest) = to_slash(rest).ok_or_else(|| expected(text))?;
    let (recase, rest): (fn(&str) -> String, _) = match rest.split_at_checked(1) {
        Some(("L", rest)) => (str::to_lowercase, rest),
        Some(("U", rest)) => (str::to_uppercase, rest),
        _ => (str::to_owned, rest),
    };
    // Alone first, or a stray bracket could pair with ours and undo the anchors.
    let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
    let whole = whole.map_err(|error| format!("the pattern {pattern:?} is not valid: {error}"))?;
    let replacement = from_java(replacement, whole.captures_len());
    Ok((Rule::Replace { whole, replacement, recase }, rest))
}

fn expected(at: &str) -> String {
    format!("expected DEFAULT or RULE:pattern/replacement/[LU] at {at:?}")
}

/// What comes before and after the first slash that has no backslash.
fn to_slash(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    loop {
        match characters.next()? {
            (_, '\\') => drop(characters.next()),
            (at, '/') => return Some((&text[..at], &text[at + 1..])),
            _ => {}
        }
    }
}

/// In Java, `$1x` is the first group and an x, and a backslash makes the next character plain.
/// Kafka leaves a number that is no group's as it is written.
fn from_java(replacement: &str, groups: usize) -> String {
    let (mut ours, mut characters) = (String::new(), replacement.chars().peekable());
    while let Some(character) = characters.next() {
        let is_digit = |c: &char| c.to_digit(10).is_some_and(|digit| (digit as usize) < groups);
        match character {
            '$' if characters.peek().is_some_and(is_digit) => {
                let mut group = 0;
                while let Some(digit) = characters.peek().and_then(|c| c.to_digit(10))
                    && group * 10 + (digit as usize) < groups
                {
                    group = group * 10 + digit as usize;
                    characters.next();
                }
                ours += &format!("${{{group}}}");
            }
            '$' if characters.peek() == Some(&'{') => ours.push('$'),
            '$' => ours += "$$",
            '\\' => match characters.next() {
                Some('$') => ours += "$$",
                plain => ours.extend(plain),
            },
            _ => ours.push(character),
        }
    }
    ours
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(rules: &str, subject: &str) -> Option<String> {
        rules.parse::<MappingRules>().unwrap().user(subject)
    }

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_decides() {
        let rules = "RULE:CN=(.*?),OU=Desk/$1/, RULE:^CN=(\\w+),OU=(\\w+),O=.*$/$1_$2/L,\n DEFAULT";
        assert_eq!(user(rules, "CN=Alice,OU=Desk").unwrap(), "Alice");
        assert_eq!(user(rules, "CN=Alice,OU=Desk,O=Firm").unwrap(), "alice_desk");
        assert_eq!(user(rules, "O=Firm").unwrap(), "O=Firm");
        assert_eq!(user("RULE:CN=(.*)/$1/U", "O=Firm"), None);
    }

    #[test]
    fn a_replacement_is_read_as_java_reads_it() {
        let replacements =
            [("$1x", "ax"), ("$12", "a2"), ("$2", "$2"), ("\\$1", "$1"), ("p\\/$1", "p/a")];
        for (replacement, expected) in replacements {
            assert_eq!(user(&format!("RULE:CN=(.*)/{replacement}/"), "CN=a").unwrap(), expected);
        }
    }

    #[test]
    fn a_rule_that_is_cut_short_or_unbalanced_is_refused() {
        for rules in ["", "RULE:CN=(.*)", "RULE:a/b/X", "DEFAULTS", "RULE:a)|(b/c/", "rule:a/b/"] {
            assert!(rules.parse::<MappingRules>().is_err(), "{rules}");
        }
    }
}
