//! Text that must not be shown.

use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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

/// Warns if the file at `path`, from which a secret has been read, can be read by every user.
/// A group is taken to be meant: it is how root shares a file with a service.
pub fn warn_if_public(path: &Path) {
    if path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o004 != 0) {
        let path = path.display();
        tracing::warn!("every user can read {path}, which has a password or a key; use chmod 600");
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
