//! A server's version, which decides the options that it understands.

use std::fmt;

/// The version in a logon's ack, such as `5.3.4.0.1234.abcdef`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServerVersion(String);

impl ServerVersion {
    /// Keeps `text` as it is. Text that does not start with numbers counts as the oldest version.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether this is the given release or a later one.
    pub fn at_least(&self, major: u32, minor: u32, patch: u32) -> bool {
        let mut numbers = self.0.split('.').map_while(|part| part.parse::<u32>().ok()).fuse();
        std::array::from_fn(|_| numbers.next().unwrap_or(0)) >= [major, minor, patch]
    }

    /// Whether the server has the `bookmark_not_found` option.
    pub fn has_bookmark_not_found(&self) -> bool {
        self.at_least(5, 3, 5)
    }
}

impl fmt::Display for ServerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
