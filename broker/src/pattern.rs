//! The regular expressions that clients send, to subscribe to topics or to list transactions.

use regex::{Regex, RegexBuilder};

/// Bounds the time that compiling takes, and the memory.
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Reads RE2's syntax. The expression must match the whole of a name.
pub(crate) fn compile(text: &str) -> Result<Regex, regex::Error> {
    let build = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
    let text = translate(text);
    // On its own first, because in brackets `a)(b` would be valid.
    build(&text)?;
    build(&format!(r"\A(?:{text})\z"))
}

/// Rewrites the two things that RE2 has and the `regex` crate has not: quoting with `\Q` and `\E`,
/// and classes that are only ASCII, without which `\w{1,249}` would be over the limit.
fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        out.push_str(plain);
        let mut chars = escaped.chars();
        let first = chars.next();
        rest = chars.as_str();
        match first {
            Some('Q') => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out.push_str(&regex::escape(quoted));
                rest = after;
            }
            Some('d') => out.push_str("[0-9]"),
            Some('w') => out.push_str("[0-9A-Za-z_]"),
            other => out.extend(['\\'].into_iter().chain(other)),
        }
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn a_pattern_matches_whole_names_as_in_re2() {
        for (pattern, matched, missed) in [
            ("orders", "orders", "orders-eu"),
            ("a|b.*", "bc", "ab"),
            (r"^fx\.\d+$", "fx.12", "fx-12"),
            (r"\Qa.b\E-[\w.]{1,249}", "a.b-c_d.e", "axb-c"),
            ("(?i)ORDERS", "orders", "order"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matched) && !regex.is_match(missed), "{pattern}");
        }
    }

    #[test]
    fn a_malformed_or_enormous_pattern_is_refused() {
        for pattern in ["[", "a)(b", "*", "a\\", "(?=a)", "((a{1000}){1000}){1000}"] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
