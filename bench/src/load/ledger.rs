//! What was acknowledged, or what was read, batch by batch.

use anyhow::{Result, bail, ensure};
use kafka_proto::record::BatchHeader;

/// A batch's checksum covers its producer, its sequence number and all its records, so it stands
/// for the batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    partition: i32,
    offset: i64,
    records: i32,
    checksum: u32,
}

/// The batches of one topic.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger {
    entries: Vec<Entry>,
    pub(crate) records: u64,
    /// Of whole batches, as they are sent and stored.
    pub(crate) bytes: u64,
}

impl Ledger {
    pub(super) fn add(&mut self, partition: i32, batch: &BatchHeader) {
        let (offset, records, checksum) = (batch.base_offset, batch.record_count, batch.crc);
        self.entries.push(Entry { partition, offset, records, checksum });
        self.records += records as u64;
        self.bytes += batch.size as u64;
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.entries.extend(other.entries);
        Self { records: self.records + other.records, bytes: self.bytes + other.bytes, ..self }
    }

    /// Fails unless `read` has these batches at these offsets, once each, and no others.
    pub(crate) fn verify(&self, read: &Self) -> Result<()> {
        ensure!(self.records > 0, "nothing was written");
        let [written, read] = [self, read].map(|ledger| {
            let mut entries = ledger.entries.clone();
            entries.sort_unstable();
            entries
        });
        match (0..written.len().max(read.len())).find(|&at| written.get(at) != read.get(at)) {
            Some(at) => bail!("acknowledged {:?}, but read {:?}", written.get(at), read.get(at)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_proto::record::BatchBuilder;

    use super::*;

    fn ledger(batches: &[(i32, i64, &str)]) -> Ledger {
        let mut ledger = Ledger::default();
        for &(partition, offset, value) in batches {
            let mut builder = BatchBuilder::new();
            builder.push(0, None, Some(value.as_bytes()), &[]);
            let mut header = *builder.finish().unwrap().header();
            header.base_offset = offset;
            ledger.add(partition, &header);
        }
        ledger
    }

    #[test]
    fn acknowledgements_may_come_in_any_order() {
        let written = ledger(&[(1, 0, "c"), (0, 1, "b")]).merge(ledger(&[(0, 0, "a")]));
        assert_eq!(written.records, 3);
        written.verify(&ledger(&[(0, 0, "a"), (0, 1, "b"), (1, 0, "c")])).unwrap();
    }

    #[test]
    fn any_difference_is_caught() {
        let written = ledger(&[(0, 0, "a"), (0, 1, "b")]);
        for (fault, read) in [
            ("lost", &[(0, 0, "a")][..]),
            ("stored twice", &[(0, 0, "a"), (0, 1, "b"), (0, 2, "b")]),
            ("delivered twice", &[(0, 0, "a"), (0, 1, "b"), (0, 1, "b")]),
            ("one lost and one doubled", &[(0, 0, "a"), (0, 1, "a")]),
            ("swapped", &[(0, 0, "b"), (0, 1, "a")]),
            ("altered", &[(0, 0, "a"), (0, 1, "B")]),
            ("in another partition", &[(0, 0, "a"), (1, 1, "b")]),
        ] {
            assert!(written.verify(&ledger(read)).is_err(), "{fault}");
        }
    }

    #[test]
    fn a_turn_that_wrote_nothing_fails() {
        assert!(Ledger::default().verify(&Ledger::default()).is_err());
    }
}
