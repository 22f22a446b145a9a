//! Printing a stranger's text so that it cannot drive a terminal or forge a line.

use std::fmt;

/// Whether a terminal would act on `c` rather than show it: the C0 and C1 controls, the line
/// separators, and the invisible characters that reorder or hide text.
///
/// Joiners and combining marks are not among them, since ordinary words need those.
pub fn drives_terminal(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}'
                | '\u{200b}'
                | '\u{200e}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// Shows text or bytes on one line, with an escape for each character that [`drives_terminal`] and
/// for each byte that is not UTF-8. Backslashes stay as they are, so escaping twice does no harm.
///
/// ```
/// assert_eq!(platform::escaped(b"\x1b[2J\n\xff").to_string(), r"\x1b[2J\n\xff");
/// ```
pub fn escaped(text: &(impl AsRef<[u8]> + ?Sized)) -> impl fmt::Display {
    fmt::from_fn(|f| {
        for chunk in text.as_ref().utf8_chunks() {
            for piece in chunk.valid().split_inclusive(drives_terminal) {
                let plain = piece.trim_end_matches(drives_terminal);
                f.write_str(plain)?;
                match piece[plain.len()..].chars().next() {
                    Some(c) if c.is_ascii() => write!(f, "{}", (c as u8).escape_ascii())?,
                    Some(c) => write!(f, "{}", c.escape_unicode())?,
                    None => {}
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_any_script_stay_readable() {
        let text = "€5 円 हिन्दी می\u{200c}خواهم \"it's\" C:\\temp";
        assert_eq!(escaped(text).to_string(), text);
    }

    #[test]
    fn controls_and_stray_bytes_become_escapes() {
        assert_eq!(escaped(b"\x1b[2J\r\n\t\0\x7f\x9b").to_string(), r"\x1b[2J\r\n\t\x00\x7f\x9b");
        let invisible = "a\u{9b}\u{202e}\u{2066}\u{200f}\u{2028}b";
        assert_eq!(escaped(invisible).to_string(), r"a\u{9b}\u{202e}\u{2066}\u{200f}\u{2028}b");
    }
}
