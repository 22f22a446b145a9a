//! Text that must not be shown.

use std::fmt;

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

/// A password or a key. It has no `Display`, its `Debug` hides it, and the time that a comparison
/// takes does not tell how much of it was right.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `guess` is this secret.
    pub fn matches(&self, guess: &[u8]) -> bool {
        // Digests, because comparing the texts would give their lengths away.
        digest(&SHA256, self.0.as_bytes()).as_ref().ct_eq(digest(&SHA256, guess).as_ref()).into()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_matches_only_itself_and_is_never_printed() {
        let secret = Secret::from("hunter2");
        assert!(secret.matches(b"hunter2"));
        assert!(
            ["", "hunter", "hunter22", "Hunter2"].iter().all(|s| !secret.matches(s.as_bytes()))
        );
        assert_eq!(format!("{secret:?}"), "[hidden]");
    }
}
