use std::os::unix::fs::FileExt;

use kafka_proto::record::{BatchBuilder, Compression, Marker, Outcome, Producer};
use log_store::{CleanupPolicy, Log, LogConfig, NewRecord, Store, ValidBatch};
use tempfile::TempDir;

use super::entry::{Detail, Kind, Transaction};
use super::reader::{Page, Reader, Seek};

const TIME: i64 = 1_700_000_000_000;

fn new_log() -> (Log, TempDir) {
    let (dir, mut config) = (tempfile::tempdir().unwrap(), LogConfig::default());
    config.cleanup_policy = CleanupPolicy::COMPACT;
    (Store::open(&dir).unwrap().log_with("t", config).unwrap(), dir)
}

fn batch(time: i64, keys: impl IntoIterator<Item = u32>) -> BatchBuilder {
    let mut builder = BatchBuilder::new();
    for key in keys {
        builder.push(time, Some(&key.to_be_bytes()), Some(b"value"), &[]);
    }
    builder
}

fn append(log: &Log, batch: BatchBuilder) {
    log.append_batch(batch.finish().unwrap()).unwrap();
}

fn page(log: &Log, seek: Seek, limit: usize) -> Page {
    log.sync().unwrap();
    Reader::default().page(log, seek, limit, Detail::ROW).unwrap()
}

fn offsets(page: &Page) -> Vec<i64> {
    page.entries.iter().map(|entry| entry.offset).collect()
}

#[test]
fn every_page_of_a_compacted_log_has_just_the_records_that_it_covers() {
    for seed in 0..6 {
        let (mut random, (log, _dir)) = (fastrand::Rng::with_seed(seed), new_log());
        for round in 0..30 {
            let keys: Vec<_> = (0..random.usize(1..8)).map(|_| random.u32(..20)).collect();
            let mut builder = batch(TIME + round, keys);
            builder.set_compression(*random.choice(Compression::ALL).unwrap());
            append(&log, builder);
            if round == 10 || round == 25 {
                log.roll().unwrap();
                log.sync().unwrap();
                log.compact().unwrap();
            }
        }
        let (end, start) = (log.sync().unwrap(), log.delete_before(random.i64(0..60)).unwrap());
        let all: Vec<_> = log.reader(start).map(|record| record.unwrap().offset).collect();
        assert!((all.len() as i64) < end - start, "seed {seed} left no gap");

        for at in -1..end + 2 {
            let (limit, split) = (random.usize(1..12), all.partition_point(|&offset| offset < at));
            let older = &all[split.saturating_sub(limit)..split];
            let newer = &all[split..all.len().min(split + limit)];
            for (seek, expected) in [(Seek::Before(at), older), (Seek::From(at), newer)] {
                let page = page(&log, seek, limit);
                assert_eq!(offsets(&page), expected, "seed {seed}, {seek:?}");
                let covered = all.iter().filter(|offset| page.covers.contains(offset));
                assert!(covered.eq(expected), "seed {seed}, {seek:?} covers {:?}", page.covers);
            }
        }
    }
}

#[test]
fn paging_back_over_a_wide_gap_reads_only_the_batches_beside_it() {
    let (log, _dir) = new_log();
    append(&log, batch(TIME, [1, 2]));
    (0..100).for_each(|_| append(&log, batch(TIME, [3; 500])));
    log.roll().unwrap();
    log.sync().unwrap();
    log.compact().unwrap();

    let mut reader = Reader::default();
    let page = reader.page(&log, Seek::Before(i64::MAX), 50, Detail::ROW).unwrap();
    assert_eq!((offsets(&page), page.covers), (vec![0, 1, 50_001], 0..50_002));
    assert!(reader.spent_bytes <= 32 << 10, "{}", reader.spent_bytes);
}

#[test]
fn a_time_finds_the_first_record_that_is_not_earlier() {
    let (log, _dir) = new_log();
    (0..5).for_each(|step| append(&log, batch(TIME + 10 * step, [1, 2])));
    assert_eq!(offsets(&page(&log, Seek::Time(TIME + 11), 3)), [4, 5, 6]);
    assert_eq!(page(&log, Seek::Time(TIME + 41), 3).covers, 10..10);
}

#[test]
fn large_records_make_a_short_page_of_excerpts() {
    let (log, _dir) = new_log();
    let value = vec![b'x'; 1_000_000];
    for _ in 0..20 {
        log.append([NewRecord::new(&value).key("k")]).unwrap();
    }
    for (seek, covers) in [(Seek::From(0), 0..17), (Seek::Before(20), 3..20)] {
        let page = page(&log, seek, 50);
        assert_eq!((page.entries.len(), page.covers), (17, covers));
        assert!(page.entries.iter().all(|entry| entry.value.as_ref().unwrap().bytes.len() == 320));
    }
}

#[test]
fn interleaved_transactions_are_each_told_by_their_own_end() {
    let (log, _dir) = new_log();
    let send = |id, sequence| {
        let mut builder = batch(TIME, [1]);
        builder.set_producer(Producer { id, epoch: 0 }, sequence).set_transactional();
        append(&log, builder);
    };
    let end = |id, outcome| {
        let marker = Marker { outcome, coordinator_epoch: 0 };
        let marker = ValidBatch::marker(marker, Producer { id, epoch: 0 }, TIME);
        log.append_batches(&[marker], 0).remove(0).unwrap();
    };
    send(1, 0);
    send(2, 0);
    end(2, Outcome::Abort);
    send(2, 1);
    end(2, Outcome::Commit);

    let entries = page(&log, Seek::From(0), 10).entries;
    let told: Vec<_> = entries.iter().map(|entry| (entry.kind, entry.transaction)).collect();
    let record = |transaction| (Kind::Record, Some(transaction));
    let expected = [
        record(Transaction::Open),
        record(Transaction::Aborted),
        (Kind::Abort, None),
        record(Transaction::Committed),
        (Kind::Commit, None),
    ];
    assert_eq!(told, expected);
    // Its marker lies beyond this page.
    assert_eq!(page(&log, Seek::From(1), 1).entries[0].transaction, Some(Transaction::Aborted));

    assert_eq!(Reader::default().time_from(&log, 2).unwrap(), Some(TIME));
    assert_eq!(Reader::default().time_from(&log, 4).unwrap(), None, "only a marker is unread");
}

#[test]
fn a_damaged_batch_is_one_entry_between_its_neighbours() {
    let (log, _dir) = new_log();
    (0..3).for_each(|_| append(&log, batch(TIME, [1, 2])));
    let size = page(&log, Seek::From(0), 1).entries[0].batch.size as u64;
    let path = log.path().join("00000000000000000000.log");
    std::fs::File::options().write(true).open(path).unwrap().write_at(b"?", 2 * size - 2).unwrap();

    for seek in [Seek::From(0), Seek::Before(6)] {
        let page = page(&log, seek, 10);
        assert_eq!(offsets(&page), [0, 1, 2, 4, 5]);
        assert_eq!((page.entries[2].kind, page.entries[2].next_offset), (Kind::Unreadable, 4));
    }
}
