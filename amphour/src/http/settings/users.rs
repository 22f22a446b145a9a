//! The users of basic authentication. No error quotes a line, since any part of a wrong one may be
//! a password.

use std::collections::BTreeMap;
use std::path::Path;

use security::Secret;

const MAX_FILE_BYTES: usize = 1 << 20;

/// How `htpasswd` and Jetty mark a hash. Taken as a password, it would let in whoever has seen it.
const HASHES: [&str; 9] =
    ["$2a$", "$2y$", "$apr1$", "$5$", "$6$", "{SHA}", "MD5:", "OBF:", "CRYPT:"];

#[derive(Debug, Clone, Default)]
pub(in crate::http) struct Users(BTreeMap<String, Secret>);

impl Users {
    pub(super) fn add(&mut self, login: &str) -> Result<(), &'static str> {
        let parts = login.split_once(':').map(|(name, password)| (name.trim(), password.trim()));
        let parts = parts.filter(|(name, password)| !name.is_empty() && !password.is_empty());
        let (name, password) = parts.ok_or("expected USER:PASSWORD")?;
        if HASHES.iter().any(|mark| password.starts_with(mark)) {
            return Err("expected the password itself, not a hash of it");
        }
        match self.0.insert(name.to_owned(), password.into()) {
            Some(_) => Err("this user has a password already"),
            None => Ok(()),
        }
    }

    /// A login on each line. A line that starts with `#` is a comment.
    pub(super) fn add_file(&mut self, path: &Path) -> Result<(), String> {
        self.add_lines(path).map_err(|reason| format!("{}: {reason}", path.display()))
    }

    fn add_lines(&mut self, path: &Path) -> Result<(), String> {
        let bytes = platform::read_small_file(path, MAX_FILE_BYTES).map_err(|e| e.to_string())?;
        let text = str::from_utf8(&bytes).or(Err("it is not UTF-8"))?;
        let before = self.0.len();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if !line.trim().is_empty() && !line.trim().starts_with('#') {
                self.add(line).map_err(|reason| format!("line {number}: {reason}"))?;
            }
        }
        if self.0.len() == before {
            return Err("it has no users; write USER:PASSWORD on each line".into());
        }
        security::warn_if_public(path);
        Ok(())
    }

    pub(in crate::http) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A name that is unknown costs a comparison too, so the time does not tell who exists.
    pub(in crate::http) fn admit(&self, name: &str, password: &[u8]) -> bool {
        let known = self.0.get(name);
        let compared = known.or(self.0.values().next());
        compared.is_some_and(|secret| secret.matches(password)) && known.is_some()
    }
}
