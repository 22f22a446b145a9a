//! Writes frames.

use crate::frame::PREFIX_BYTES;
use crate::{Bookmark, Command, Field, Spelling};

/// Appends one frame to a buffer, a field at a time.
///
/// ```
/// use amps_proto::{Command, Field, FrameWriter};
///
/// let mut out = Vec::new();
/// FrameWriter::new(&mut out, Command::Publish).text(Field::Topic, "a").finish(br#"{"id":1}"#);
/// assert_eq!(out, b"\0\0\0\x19{\"c\":\"p\",\"t\":\"a\"}{\"id\":1}");
/// ```
#[must_use = "the frame is incomplete until `finish` is called"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Where the length goes. A SOW record has no length prefix.
    prefix_at: Option<usize>,
    spelling: Spelling,
}

impl<'a> FrameWriter<'a> {
    /// Starts a frame with the usual field names.
    pub fn new(out: &'a mut Vec<u8>, command: Command) -> Self {
        Self::spelled(out, command, Spelling::Usual)
    }

    /// Starts a frame with a choice of field names.
    pub fn spelled(out: &'a mut Vec<u8>, command: Command, spelling: Spelling) -> Self {
        let prefix_at = Some(out.len());
        out.extend_from_slice(b"\0\0\0\0{");
        let short = command == Command::Publish && spelling != Spelling::Long;
        Self { out, prefix_at, spelling }
            .text(Field::Command, if short { "p" } else { command.name() })
    }

    /// Starts a record, in a buffer that will be the body of a `sow` frame. Its length field is
    /// written here, so `finish` must be given a body of `length` bytes.
    pub fn sow_record(out: &'a mut Vec<u8>, length: usize, spelling: Spelling) -> Self {
        out.push(b'{');
        Self { out, prefix_at: None, spelling }.number(Field::Length, length as u64)
    }

    #[inline]
    fn name(&mut self, field: Field) {
        self.out.push(b'"');
        self.out.extend_from_slice(field.name(self.spelling));
        self.out.extend_from_slice(b"\":");
    }

    /// Adds a quoted field.
    #[inline]
    pub fn text(mut self, field: Field, value: impl AsRef<[u8]>) -> Self {
        self.name(field);
        push_quoted(self.out, value.as_ref());
        self.out.push(b',');
        self
    }

    /// Adds a quoted field, if it has a value.
    #[inline]
    pub fn optional(self, field: Field, value: Option<impl AsRef<[u8]>>) -> Self {
        match value {
            Some(value) => self.text(field, value),
            None => self,
        }
    }

    /// Adds a bare number.
    pub fn number(mut self, field: Field, value: u64) -> Self {
        self.name(field);
        push_decimal(self.out, value);
        self.out.push(b',');
        self
    }

    /// Adds the bookmark field.
    pub fn bookmark(mut self, bookmark: Bookmark) -> Self {
        self.name(Field::Bookmark);
        self.out.push(b'"');
        bookmark.write_to(self.out);
        self.out.extend_from_slice(b"\",");
        self
    }

    /// Closes the header and adds the body.
    ///
    /// # Panics
    /// If the frame reaches 4 GiB, which its length prefix cannot express.
    pub fn finish(self, body: &[u8]) {
        // Every header has a field, and every field was followed by a comma.
        self.out.pop();
        self.out.push(b'}');
        self.out.extend_from_slice(body);
        if let Some(at) = self.prefix_at {
            let length =
                u32::try_from(self.out.len() - at - PREFIX_BYTES).expect("a frame is under 4 GiB");
            self.out[at..at + PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        }
    }
}

fn push_quoted(out: &mut Vec<u8>, mut text: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte @ ..0x20 => {
                out.extend_from_slice(b"\\u00");
                out.extend([byte >> 4, byte & 15].map(|half| HEX[usize::from(half)]));
            }
            byte => out.extend_from_slice(&[b'\\', byte]),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

pub(crate) fn push_decimal(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
