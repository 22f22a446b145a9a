//! What is wrong with a connector's settings, said so that it can be put right in one pass.

use std::fmt;
use std::path::{Path, PathBuf};

/// One error or warning. It never holds a password or the value of a placeholder.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// Whether it keeps the connector from starting.
    pub is_error: bool,
    /// The line of the file, counting from 1, if the problem has one.
    pub line: Option<usize>,
    /// The key to change, unless the problem is with the file as a whole.
    pub key: Option<String>,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    pub(crate) fn error(
        line: Option<usize>,
        key: Option<&str>,
        message: impl fmt::Display,
    ) -> Self {
        Self { is_error: true, line, key: key.map(str::to_owned), message: message.to_string() }
    }

    pub(crate) fn warning(
        line: Option<usize>,
        key: Option<&str>,
        message: impl fmt::Display,
    ) -> Self {
        Self { is_error: false, ..Self::error(line, key, message) }
    }
}

/// The key and the message, on one line whatever characters the input had.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = &self.key {
            write!(f, "{}: ", platform::escaped(key))?;
        }
        write!(f, "{}", platform::escaped(&self.message))
    }
}

/// The problems of one connector, in the order of its file. It displays one on each line.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Problems {
    file: Option<PathBuf>,
    list: Vec<Problem>,
}

impl Problems {
    pub(crate) fn new(file: Option<&Path>, mut list: Vec<Problem>) -> Self {
        list.sort_by_key(|problem| problem.line.unwrap_or(usize::MAX));
        Self { file: file.map(Path::to_owned), list }
    }

    /// The errors and the warnings.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.list.iter()
    }

    /// The problems that keep the connector from starting.
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.iter().filter(|problem| problem.is_error)
    }

    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// `FILE:LINE: ` as far as they are known, in the form that editors jump to.
    pub(crate) fn place(&self, problem: &Problem) -> String {
        match (&self.file, problem.line) {
            (Some(file), Some(line)) => format!("{}:{line}: ", file.display()),
            (Some(file), None) => format!("{}: ", file.display()),
            (None, _) => String::new(),
        }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n" };
            let severity = if problem.is_error { "" } else { "warning: " };
            write!(f, "{separator}{}{severity}{problem}", self.place(problem))?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
