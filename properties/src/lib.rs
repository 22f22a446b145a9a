//! Java `.properties` files, in the encodings that people save them in.
//!
//! The syntax is that of `java.util.Properties.load`. Opening the file, limiting its size and
//! trimming values (Java keeps their trailing spaces) are left to the caller.
//!
//! ```
//! let text = properties::decode_text(b"# A broker\r\nnode.id : 1\r\n")?;
//! let file = properties::Properties::parse(&text)?;
//! assert_eq!(file.get("node.id"), Some("1"));
//! assert_eq!(file.entries()[0].line, 2);
//! # Ok::<(), properties::Error>(())
//! ```

mod syntax;
mod text;

pub use text::decode_text;

/// The entries of a `.properties` file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Properties {
    entries: Vec<Entry>,
}

/// A key and its value, with escapes undone.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: String,
    /// The value, which is empty if the line holds only a key.
    pub value: String,
    /// The line on which the entry starts, counting from 1.
    pub line: usize,
}

/// Why a file cannot be read. No message quotes a value, which could be a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not text in a supported encoding.
    #[error("it is not text in UTF-8, UTF-16 or ISO-8859-1; save it as UTF-8")]
    NotText,
    /// A `\u` is not followed by the four hexadecimal digits of a character.
    #[error(
        "line {line}: \\u must be followed by the four hex digits of a character; write a backslash as \\\\"
    )]
    BadEscape {
        /// The line on which the entry starts, counting from 1.
        line: usize,
    },
}

impl Properties {
    /// Decodes a file's bytes with [`decode_text`] and parses them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::parse(&decode_text(bytes)?)
    }

    /// Parses `text`, stopping at its first error.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self { entries: entries(text).collect::<Result<_, _>>()? })
    }

    /// The value of `key`. As in Java, the last of several entries wins.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    /// Every entry in the order of the file, repeated keys included.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

/// Parses `text` an entry at a time and carries on after an error, so that a caller can report
/// them all.
pub fn entries(text: &str) -> impl Iterator<Item = Result<Entry, Error>> {
    syntax::LogicalLines::new(text).map(|(line, content)| {
        let (key, value) = syntax::key_and_value(&content).ok_or(Error::BadEscape { line })?;
        Ok(Entry { key, value, line })
    })
}

#[cfg(test)]
mod tests;
