//! The latest offset of each key, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher, RandomState};

use crate::Offset;

/// Stands for a key. Two keys share one with a chance of 2^-128, and since the hash is keyed
/// afresh for each pass, nobody can choose keys that do.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Digest(u64, u64);

pub(super) struct KeyMap {
    digesters: [RandomState; 2],
    offsets: HashMap<Digest, Offset, BuildHasherDefault<AlreadyHashed>>,
    max_keys: usize,
}

impl KeyMap {
    pub(super) fn new(max_bytes: usize) -> Self {
        // The table has a power of two of slots, each with a byte of overhead, and fills to seven
        // eighths. While it doubles, the old half is there too.
        let slot_bytes = (size_of::<(Digest, Offset)>() + 1) * 3 / 2 + 1;
        let slots = 1_usize << (max_bytes / slot_bytes).max(8).ilog2();
        Self { digesters: Default::default(), offsets: HashMap::default(), max_keys: slots / 8 * 7 }
    }

    /// Returns false, and does nothing, if the key is new and there is no room for it.
    pub(super) fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let digest = self.digest(key);
        if self.offsets.len() < self.max_keys {
            self.offsets.insert(digest, offset);
            return true;
        }
        self.offsets.get_mut(&digest).map(|latest| *latest = offset).is_some()
    }

    pub(super) fn has_later(&self, key: &[u8], offset: Offset) -> bool {
        self.offsets.get(&self.digest(key)).is_some_and(|&latest| latest > offset)
    }

    fn digest(&self, key: &[u8]) -> Digest {
        Digest(self.digesters[0].hash_one(key), self.digesters[1].hash_one(key))
    }
}

/// A digest is random already, so any part of it will do as its hash.
#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(self.0, |&word| u64::from_ne_bytes(word));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_is_within_its_budget_and_still_updates_known_keys() {
        let mut map = KeyMap::new(100_000);
        let held =
            (0_i64..).take_while(|number| map.insert(&number.to_be_bytes(), *number)).count();
        assert_eq!((held, map.offsets.capacity()), (1792, 1792));
        assert!(map.insert(&0_i64.to_be_bytes(), 5_000));
        assert!(map.has_later(&0_i64.to_be_bytes(), 0) && !map.has_later(&1_i64.to_be_bytes(), 1));
    }
}
