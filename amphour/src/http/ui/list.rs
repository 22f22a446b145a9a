//! Lists, which are filtered and cut into pages here so that the browser never gets a whole one.

use serde::{Deserialize, Serialize};

const DEFAULT_ROWS: usize = 50;
const MAX_ROWS: usize = 200;

/// The rows that a request asks for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Window {
    /// Part of a name, in any case.
    q: String,
    skip: usize,
    limit: Option<usize>,
}

/// Some rows of a list of `total`.
#[derive(Debug, Serialize)]
pub(super) struct Slice<T> {
    total: usize,
    skip: usize,
    limit: usize,
    pub(super) rows: Vec<T>,
}

impl Window {
    pub(super) fn first(rows: usize) -> Self {
        Self { limit: Some(rows), ..Self::default() }
    }

    pub(super) fn skipping(skip: usize) -> Self {
        Self { skip, ..Self::default() }
    }

    pub(super) fn admits(&self, name: &str) -> bool {
        self.q.is_empty() || name.to_lowercase().contains(&self.q.trim().to_lowercase())
    }

    /// A list may have shrunk since a link was made, so a page past its end is its last.
    pub(super) fn of<T>(
        &self,
        all: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> Slice<T> {
        let all = all.into_iter();
        let (total, limit) = (all.len(), self.limit.unwrap_or(DEFAULT_ROWS).clamp(1, MAX_ROWS));
        let skip =
            if self.skip < total { self.skip } else { total.saturating_sub(1) / limit * limit };
        Slice { total, skip, limit, rows: all.skip(skip).take(limit).collect() }
    }
}

impl<T> Slice<T> {
    pub(super) fn map<U>(self, change: impl FnMut(T) -> U) -> Slice<U> {
        let Self { total, skip, limit, rows } = self;
        Slice { total, skip, limit, rows: rows.into_iter().map(change).collect() }
    }
}

/// Text of someone else's choosing, cut to a length that a page can show.
pub(super) fn clipped(text: &str) -> String {
    const MAX_BYTES: usize = 4000;
    match text.floor_char_boundary(MAX_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}
