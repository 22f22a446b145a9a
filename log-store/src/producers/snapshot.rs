//! `.snapshot` files: the producers of a log as they stood at the offset in the file's name.
//!
//! ```text
//! version i16 (1)   CRC-32C of the rest u32   count i32   then for each entry:
//! producer id i64   epoch i16   last sequence i32   last offset i64   offset delta i32
//! time i64   coordinator epoch i32   first offset of the open transaction i64
//! ```
//!
//! Kafka writes only a producer's last batch, so after a restart it refuses a resend of the four
//! before. We write an entry for each, oldest first. Kafka reads that too: it keeps the last.

use bytes::{Buf, BufMut};

use super::{ProducerState, Producers, Remembered};

const VERSION: i16 = 1;
const CHECKED_FROM: usize = 6;
const HEADER_LEN: usize = 10;
const ENTRY_LEN: usize = 46;
const NO_BATCH: Remembered =
    Remembered { last_sequence: -1, offset_delta: 0, last_offset: -1, timestamp: -1 };

pub(crate) fn encode(producers: &Producers) -> Vec<u8> {
    let mut states: Vec<_> = producers.by_id.iter().collect();
    states.sort_unstable_by_key(|&(id, _)| id);
    let mut bytes = vec![0; HEADER_LEN];
    for (&id, state) in states {
        let mut batches = state.batches.clone();
        let last = batches.pop_back().unwrap_or(NO_BATCH);
        batches.push_back(Remembered { timestamp: state.last_timestamp, ..last });
        for batch in batches {
            bytes.put_i64(id);
            bytes.put_i16(state.epoch);
            bytes.put_i32(batch.last_sequence);
            bytes.put_i64(batch.last_offset);
            bytes.put_i32(batch.offset_delta);
            bytes.put_i64(batch.timestamp);
            bytes.put_i32(state.coordinator_epoch);
            bytes.put_i64(state.open_transaction.unwrap_or(-1));
        }
    }
    let count = (bytes.len() - HEADER_LEN) / ENTRY_LEN;
    (&mut bytes[CHECKED_FROM..]).put_i32(count as i32);
    let crc = crc32c::crc32c(&bytes[CHECKED_FROM..]);
    let mut front = &mut bytes[..];
    front.put_i16(VERSION);
    front.put_u32(crc);
    bytes
}

/// `None` if the bytes are not a whole, undamaged snapshot.
pub(crate) fn decode(bytes: &[u8]) -> Option<Producers> {
    let (mut front, entries) = bytes.split_at_checked(HEADER_LEN)?;
    let intact = front.get_i16() == VERSION
        && front.get_u32() == crc32c::crc32c(&bytes[CHECKED_FROM..])
        && u64::from(front.get_u32()) * ENTRY_LEN as u64 == entries.len() as u64;
    if !intact {
        return None;
    }
    let mut producers = Producers::default();
    for mut entry in entries.chunks_exact(ENTRY_LEN) {
        let (id, epoch) = (entry.get_i64(), entry.get_i16());
        let (last_sequence, last_offset) = (entry.get_i32(), entry.get_i64());
        let (offset_delta, timestamp) = (entry.get_i32(), entry.get_i64());
        let state = producers.by_id.entry(id).or_insert_with(|| ProducerState::new(epoch, 0));
        if last_offset >= 0 {
            state.remember(Remembered { last_sequence, offset_delta, last_offset, timestamp });
        }
        (state.last_timestamp, state.seen_ms) = (timestamp, timestamp);
        state.coordinator_epoch = entry.get_i32();
        state.open_transaction = Some(entry.get_i64()).filter(|&first| first >= 0);
        producers.open_transactions.extend(state.open_transaction);
    }
    Some(producers)
}
