//! The position header: which AMPS messages a batch holds, written in the batch itself.
//!
//! ```text
//! amphour.position: 1;9f3a5c0e12b4d768.0;77:1200,91:35          highest sequence per publisher
//! amphour.position: 1;9f3a5c0e12b4d768.0;@jobs,77:1-40,77:43    every bookmark, by queue
//! ```

use std::fmt::{self, Write};
use std::sync::Arc;

use amps_proto::Bookmark;
use kafka_proto::record::{BatchBuilder, Header};

use crate::source::ledger::Delivery;

pub(super) const POSITION_HEADER: &str = "amphour.position";
const VERSION: &str = "1";
/// The header's name and framing, the version and the owner.
const FIXED_BYTES: usize = 64;
/// Three 64-bit numbers and their punctuation.
const RUN_BYTES: usize = 63;
/// How far back to look for a run to extend. Publishers beyond that are merged at the end.
const SEARCH_DEPTH: usize = 8;
/// No batch or checkpoint holds more, so more in stored text is damage.
const MAX_MESSAGES: u64 = 1 << 24;

/// One task of one incarnation of a connector. Resetting the offsets starts a new incarnation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) incarnation: u64,
    pub(crate) task: u32,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{}", self.incarnation, self.task)
    }
}

/// Consecutive messages of a queue or, with no queue, a publisher's messages up to `last`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    queue: Option<Arc<str>>,
    publisher: u64,
    first: u64,
    last: u64,
}

/// The messages of a batch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    runs: Vec<Run>,
    bytes: usize,
}

impl Stamp {
    /// The most that the header of a batch with one record takes.
    #[inline]
    pub(crate) fn first_entry_bytes(queue: Option<&Arc<str>>) -> usize {
        FIXED_BYTES + run_bytes(queue)
    }

    /// The most that the messages so far add to the header.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, bookmark: Bookmark, queue: Option<&Arc<str>>) {
        let Bookmark { publisher, sequence } = bookmark;
        let mut recent = self.runs.iter_mut().rev().take(SEARCH_DEPTH);
        match recent.find(|run| run.publisher == publisher && run.queue.as_ref() == queue) {
            Some(run) if queue.is_none() => (run.first, run.last) = (sequence, sequence),
            Some(run) if run.last.checked_add(1) == Some(sequence) => run.last = sequence,
            _ => {
                self.runs.push(Run {
                    queue: queue.cloned(),
                    publisher,
                    first: sequence,
                    last: sequence,
                });
                self.bytes += run_bytes(queue);
            }
        }
    }

    /// Gives the last record of `batch` the header.
    pub(crate) fn put_on(&mut self, batch: &mut BatchBuilder, owner: Owner) {
        let text = format!("{VERSION};{owner};{}", self.text());
        batch.push_header(Header::new(POSITION_HEADER, text.as_bytes()));
    }

    /// Reads a header's value. It is `Ok(None)` if someone else wrote it.
    pub(super) fn from_header(value: &[u8], owner: Owner) -> Result<Option<Self>, String> {
        let text = String::from_utf8_lossy(value);
        match text.splitn(3, ';').collect::<Vec<_>>()[..] {
            [VERSION, written_by, _] if written_by != owner.to_string() => Ok(None),
            [VERSION, _, runs] => Self::parse(runs).map(Some),
            _ => Err(format!("the position header {text:?} is not of version {VERSION}")),
        }
    }

    pub(crate) fn text(&mut self) -> String {
        self.runs.sort_unstable();
        self.runs.dedup_by(|run, before| {
            let joins = (&run.queue, run.publisher) == (&before.queue, before.publisher)
                && (run.queue.is_none() || before.last.checked_add(1) == Some(run.first));
            if joins {
                before.last = run.last;
            }
            joins
        });
        let (mut text, mut named) = (String::new(), &None);
        for Run { queue, publisher, first, last } in &self.runs {
            if let (Some(name), true) = (queue, queue != named) {
                text.push('@');
                escape(name, &mut text);
                text.push(',');
                named = queue;
            }
            let _ = match queue.is_some() && first != last {
                true => write!(text, "{publisher}:{first}-{last},"),
                false => write!(text, "{publisher}:{last},"),
            };
        }
        text.pop();
        text
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (mut stamp, mut queue) = (Self::default(), None);
        for entry in text.split_terminator(',') {
            let damaged = || format!("{entry:?} is not an entry of a position");
            match entry.strip_prefix('@') {
                Some(name) => queue = Some(unescape(name).ok_or_else(damaged)?),
                None => stamp.runs.push(parse_run(entry, queue.clone()).ok_or_else(damaged)?),
            }
        }
        match stamp.runs.iter().map(|run| run.last - run.first + 1).sum() {
            ..=MAX_MESSAGES => Ok(stamp),
            count => Err(format!("a position names {count} messages, more than any can hold")),
        }
    }

    /// The highest message of each publisher, unless the messages came from a queue.
    pub(super) fn marks(&self) -> impl Iterator<Item = Bookmark> {
        let marks = self.runs.iter().filter(|run| run.queue.is_none());
        marks.map(|run| Bookmark::new(run.publisher, run.last))
    }

    /// Each message that came from a queue.
    pub(crate) fn deliveries(&self) -> impl Iterator<Item = Delivery> {
        self.runs.iter().filter_map(|run| Some((run, run.queue.as_ref()?))).flat_map(
            |(run, queue)| {
                (run.first..=run.last).map(|sequence| Delivery {
                    bookmark: Bookmark::new(run.publisher, sequence),
                    queue: queue.clone(),
                })
            },
        )
    }
}

impl FromIterator<Delivery> for Stamp {
    fn from_iter<I: IntoIterator<Item = Delivery>>(deliveries: I) -> Self {
        let mut stamp = Self::default();
        deliveries.into_iter().for_each(|it| stamp.add(it.bookmark, Some(&it.queue)));
        stamp
    }
}

#[inline]
fn run_bytes(queue: Option<&Arc<str>>) -> usize {
    RUN_BYTES + queue.map_or(0, |name| 2 + 3 * name.len())
}

fn parse_run(entry: &str, queue: Option<Arc<str>>) -> Option<Run> {
    let (publisher, sequences) = entry.split_once(':')?;
    let (first, last) = sequences.split_once('-').unwrap_or((sequences, sequences));
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let run = Run { queue, publisher: publisher.parse().ok()?, first, last };
    (last.checked_sub(first)? < MAX_MESSAGES).then_some(run)
}

fn escape(name: &str, text: &mut String) {
    for byte in name.bytes() {
        let _ = match byte.is_ascii_graphic() && !b"%,".contains(&byte) {
            true => text.write_char(byte.into()),
            false => write!(text, "%{byte:02X}"),
        };
    }
}

fn unescape(text: &str) -> Option<Arc<str>> {
    let mut pieces = text.split('%');
    let mut name = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        name.push(u8::from_str_radix(code, 16).ok()?);
        name.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(name).ok().map(Arc::from)
}

#[cfg(test)]
mod tests {
    use super::Stamp;

    #[test]
    fn runs_that_are_too_long_only_together_are_damage() {
        assert!(Stamp::parse("@q,7:1-16777216").is_ok());
        let refusal = Stamp::parse("@q,7:1-16777216,8:1").unwrap_err();
        assert_eq!(refusal, "a position names 16777217 messages, more than any can hold");
    }
}
