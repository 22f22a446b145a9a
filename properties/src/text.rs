//! Works out a text file's encoding from its bytes.

use crate::Error;

/// Decodes a configuration file, whichever editor saved it.
///
/// UTF-8 and UTF-16 are recognised with or without a byte-order mark, which is dropped. Anything
/// else is ISO-8859-1, Java's own encoding for `.properties`. Line endings are left as they are.
pub fn decode_text(bytes: &[u8]) -> Result<String, Error> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8(rest.to_vec()).ok(),
        // Keys, comment signs and JSON all start with ASCII, whose other byte in UTF-16 is zero.
        [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => Some(
            str::from_utf8(bytes)
                .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from),
        ),
    };
    // Every byte means something in ISO-8859-1, so a NUL is the only sign of a binary file.
    text.filter(|text| !text.contains('\0')).ok_or(Error::NotText)
}

fn utf16(bytes: &[u8], unit_from: fn([u8; 2]) -> u16) -> Option<String> {
    let (units, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(units.iter().copied().map(unit_from)).collect::<Result<_, _>>().ok()
}
