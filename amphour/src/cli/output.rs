//! Printing what brokers and strangers wrote, so that none of it can drive a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use platform::{drives_terminal, escaped};
use serde::Serialize;

/// One line on standard output.
pub(super) fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escaped(&line.to_string()))
}

/// One line on standard error. A remark that nobody reads must not end the command.
pub(super) fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escaped(&line.to_string()));
}

/// Escapes text whose line breaks are meant.
pub(super) fn safe_lines(text: impl Display) -> String {
    let text = text.to_string();
    text.split('\n').map(|line| escaped(line).to_string()).collect::<Vec<_>>().join("\n")
}

/// Gives JSON the escapes that its grammar allows but does not ask for, such as those of the C1
/// controls. It reads back as the same value.
pub(super) fn safe_json(json: &str) -> Cow<'_, str> {
    // JSON has escaped the C0 controls in its strings, so those that are left are its layout.
    let needs_escape = |c: char| c > '~' && drives_terminal(c);
    if !json.contains(needs_escape) {
        return json.into();
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match needs_escape(c) {
            true => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| {
                let _ = write!(safe, "\\u{unit:04x}");
            }),
            false => safe.push(c),
        }
    }
    safe.into()
}

pub(super) fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", safe_json(&serde_json::to_string_pretty(value)?))
}

/// `1 line`, `2 lines`.
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn safe_json_reads_back_the_same() {
        let value = serde_json::json!({"a\u{9b}": ["\x1b\x7f\u{202e}\u{e0041}é\n"]});
        let text = serde_json::to_string_pretty(&value).unwrap();
        let safe = safe_json(&text);
        assert!(
            !safe.contains(|c| c != '\n' && drives_terminal(c)) && safe.contains('é'),
            "{safe}"
        );
        assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
    }
}
