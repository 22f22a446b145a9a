//! Printing a record's bytes so that they cannot drive a terminal or forge a line.

use std::fmt::{self, Write};

/// Prints as `null`, or as text in single quotes, which leave JSON readable.
pub(super) struct Quoted<'a>(pub(super) Option<&'a [u8]>);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else { return f.write_str("null") };
        f.write_char('\'')?;
        for chunk in bytes.utf8_chunks() {
            // Between the characters that need a second look, text goes out in one piece.
            let is_plain = |c: char| matches!(c, ' '..='~') && !matches!(c, '\'' | '\\');
            for piece in chunk.valid().split_inclusive(|c| !is_plain(c)) {
                let plain = piece.trim_end_matches(|c| !is_plain(c));
                f.write_str(plain)?;
                piece[plain.len()..].chars().try_for_each(|c| escape(c, f))?;
            }
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        f.write_char('\'')
    }
}

fn escape(c: char, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match u8::try_from(c) {
        Ok(byte @ ..0x80) => write!(f, "{}", byte.escape_ascii()),
        // This covers the C1 controls, and the invisible characters that reorder text.
        _ => write!(f, "{}", c.escape_debug()),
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
