//! Printing a record's bytes so that they cannot drive a terminal or forge a line.

use std::fmt::{self, Write};

use platform::escaped;

/// Prints as `null`, or as text in single quotes, which leave JSON readable.
pub(super) struct Quoted<'a>(pub(super) Option<&'a [u8]>);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else { return f.write_str("null") };
        f.write_char('\'')?;
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\'' | b'\\')) {
            match piece {
                [text @ .., last @ (b'\'' | b'\\')] => {
                    write!(f, "{}\\{}", escaped(text), char::from(*last))?;
                }
                text => write!(f, "{}", escaped(text))?,
            }
        }
        f.write_char('\'')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_readable_and_nothing_else_gets_through() {
        let quoted = |bytes: &[u8]| Quoted(Some(bytes)).to_string();
        assert_eq!(quoted(r#"{"px":"€5 円"}"#.as_bytes()), r#"'{"px":"€5 円"}'"#);
        assert_eq!(quoted(b"\x1b[2J\r\n\0\x7f\xff it's \\"), r"'\x1b[2J\r\n\x00\x7f\xff it\'s \\'");
        assert_eq!(quoted("\u{9b}\u{202e}\u{2028}".as_bytes()), r"'\u{9b}\u{202e}\u{2028}'");
        assert_eq!((quoted(b""), Quoted(None).to_string()), ("''".into(), "null".into()));
    }
}
