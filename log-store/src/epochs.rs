//! Which leader wrote which offsets: the contents of `leader-epoch-checkpoint`.

use std::fmt::Write;

use crate::{Offset, checkpoint};

/// Where a leader epoch ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EpochEnd {
    /// The latest epoch that is not after the one asked for.
    pub epoch: i32,
    /// The offset after its last record.
    pub end: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct EpochStart {
    epoch: i32,
    start: Offset,
}

/// Epochs and their first offsets, both rising.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Epochs(Vec<EpochStart>);

impl Epochs {
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let entries = checkpoint::decode(bytes, |fields| {
            let [epoch, start] = fields else { return None };
            Some((epoch.parse().ok()?, start.parse().ok()?))
        })?;
        let mut epochs = Self::default();
        entries.into_iter().for_each(|(epoch, start)| epochs.begin(epoch, start));
        Some(epochs)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        checkpoint::encode(&self.0, |text, EpochStart { epoch, start }| {
            let _ = write!(text, "{epoch} {start}");
        })
    }

    pub(crate) fn latest(&self) -> Option<i32> {
        self.0.last().map(|entry| entry.epoch)
    }

    /// Notes that `epoch` writes from `start`, unless it has begun already. Epochs that this
    /// contradicts, or that wrote nothing, are forgotten.
    pub(crate) fn begin(&mut self, epoch: i32, start: Offset) {
        if epoch < 0 {
            return;
        }
        // A replica that began an epoch and wrote nothing may go on with the one before.
        while self.0.pop_if(|entry| entry.epoch > epoch).is_some() {}
        if self.latest() != Some(epoch) {
            self.forget_from(start);
            self.0.push(EpochStart { epoch, start });
        }
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<i32> {
        self.0[..self.0.partition_point(|entry| entry.start <= offset)].last().map(|it| it.epoch)
    }

    /// An epoch ends where the next known one starts, and the latest ends with the log.
    pub(crate) fn end_of(&self, epoch: i32, log_end: Offset) -> Option<EpochEnd> {
        if epoch < 0 {
            return None;
        }
        let (earlier, later) =
            self.0.split_at(self.0.partition_point(|entry| entry.epoch <= epoch));
        let known = earlier.last().map(|entry| entry.epoch);
        match later.first() {
            Some(next) => Some(EpochEnd { epoch: known.unwrap_or(epoch), end: next.start }),
            None => (known == Some(epoch)).then_some(EpochEnd { epoch, end: log_end }),
        }
    }

    pub(crate) fn forget_from(&mut self, offset: Offset) {
        self.0.truncate(self.0.partition_point(|entry| entry.start < offset));
    }

    pub(crate) fn forget_before(&mut self, offset: Offset) {
        let begun = self.0.partition_point(|entry| entry.start <= offset);
        if begun > 0 {
            self.0.drain(..begun - 1);
            self.0[0].start = offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epochs() -> Epochs {
        Epochs::decode(b"0\n3\n2 10\n4 20\n7 30\n").unwrap()
    }

    #[test]
    fn an_epoch_ends_where_the_next_known_one_starts() {
        let end_of = |epoch| epochs().end_of(epoch, 35).map(|found| (found.epoch, found.end));
        let ends = [-1, 1, 2, 5, 7, 8].map(end_of);
        assert_eq!(ends, [None, Some((1, 10)), Some((2, 20)), Some((4, 30)), Some((7, 35)), None]);
    }

    #[test]
    fn an_epoch_that_wrote_nothing_is_forgotten() {
        let mut epochs = epochs();
        epochs.begin(8, 30);
        assert_eq!(epochs.encode(), b"0\n3\n2 10\n4 20\n8 30\n");
    }

    #[test]
    fn the_first_epoch_starts_with_the_log() {
        let mut epochs = epochs();
        epochs.forget_before(25);
        assert_eq!(epochs.encode(), b"0\n2\n4 25\n7 30\n");
    }

    #[test]
    fn a_file_that_is_cut_short_or_of_another_version_is_refused() {
        for text in ["", "0\n", "0\n2\n1 0\n", "1\n0\n", "0\n1\n1\n"] {
            assert_eq!(Epochs::decode(text.as_bytes()), None, "{text:?}");
        }
    }
}
