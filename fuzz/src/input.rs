//! The shape of an input: a byte that picks the parser, then parts with a separator between them.
//!
//! With lengths in place of a separator, most insertions would spoil every later part.

const SEPARATOR: &[u8] = b"\xf5CUT";

/// There is always one part, though it may be empty.
pub(crate) fn parts(bytes: &[u8]) -> Vec<&[u8]> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(bytes, SEPARATOR) {
        parts.push(&bytes[start..at]);
        start = at + SEPARATOR.len();
    }
    parts.push(&bytes[start..]);
    parts
}

/// The first parts as text. Those that are missing are empty.
pub(crate) fn texts<const N: usize>(bytes: &[u8]) -> [String; N] {
    let mut parts = parts(bytes).into_iter();
    std::array::from_fn(|_| String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned())
}

pub(crate) fn seed(parser: u8, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let parts: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
    [vec![parser], parts.join(SEPARATOR)].concat()
}
