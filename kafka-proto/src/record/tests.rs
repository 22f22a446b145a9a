use bytes::{Bytes, BytesMut};
use kafka_protocol::records as theirs;

use super::*;

type Owned = (i64, i64, Option<Vec<u8>>, Option<Vec<u8>>, Vec<(Vec<u8>, Option<Vec<u8>>)>);

fn read(batch: &Batch) -> Result<Vec<Owned>, BatchError> {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let own_record = |r: Record<'_>| {
        let headers = r.headers.iter().map(|h| (h.key.to_vec(), own(h.value))).collect();
        (r.offset, r.timestamp, own(r.key), own(r.value), headers)
    };
    batch.records(&mut Vec::new())?.map(|record| record.map(own_record)).collect()
}

fn random_records(rng: &mut fastrand::Rng) -> Vec<Owned> {
    fn blob(rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
        let len = rng.choice([None, Some(0), Some(5), Some(63), Some(64), Some(9000)])??;
        Some((0..len).map(|_| rng.u8(..4)).collect())
    }
    (0..rng.i64(1..12))
        .map(|offset| {
            let headers = (0..rng.u8(..3)).map(|n| (vec![b'a' + n], blob(rng))).collect();
            (offset, 1_700_000_000_000 + rng.i64(-99_999..99_999), blob(rng), blob(rng), headers)
        })
        .collect()
}

fn build(records: &[Owned], codec: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    builder.set_compression(codec).set_producer(Producer { id: 7, epoch: 2 }, 40);
    for (_, timestamp, key, value, headers) in records {
        let (key, value) = (key.as_deref(), value.as_deref());
        let headers: Vec<_> =
            headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        let predicted = builder.size_with(*timestamp, key, value, &headers);
        builder.push(*timestamp, key, value, &headers);
        assert_eq!(builder.size(), predicted);
    }
    builder.finish().unwrap()
}

fn codecs() -> &'static [Compression] {
    if cfg!(feature = "compression") { Compression::ALL } else { &[Compression::None] }
}

/// The batch with an edited header or body, and a checksum that fits.
fn resealed(batch: &Batch, edit: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Batch {
    let (mut header, mut body) = (*batch.header(), batch.body().to_vec());
    edit(&mut header, &mut body);
    header.seal(&body);
    Batch::parse(Bytes::from([&header.to_bytes()[..], &body].concat())).unwrap()
}

fn three_records() -> Batch {
    let record = |n: i64| (n, 100 + n, Some(vec![n as u8]), Some(b"value".to_vec()), Vec::new());
    build(&[record(0), record(1), record(2)], Compression::None)
}

#[test]
fn an_independent_codec_reads_our_batches_and_we_read_its() {
    use theirs::Compression::{Gzip, Lz4, None, Snappy, Zstd};
    let mut rng = fastrand::Rng::with_seed(1);
    for (&codec, compression) in codecs().iter().zip([None, Gzip, Snappy, Lz4, Zstd]) {
        for _ in 0..20 {
            let records = random_records(&mut rng);
            let mut ours = build(&records, codec).into_bytes();
            let decoded = theirs::RecordBatchDecoder::decode(&mut ours).unwrap();
            assert_eq!(decoded.compression, compression);

            let mut again = BytesMut::new();
            let options = theirs::RecordEncodeOptions { version: 2, compression };
            theirs::RecordBatchEncoder::encode(&mut again, &decoded.records, &options).unwrap();
            let again = Batch::parse(again.freeze()).unwrap();
            assert_eq!(read(&again).unwrap(), records, "{codec}");
            assert_eq!(again.header().producer, Producer { id: 7, epoch: 2 });
            assert_eq!(again.header().base_sequence, 40);
        }
    }
}

#[test]
fn the_checksum_covers_all_but_the_base_offset_and_the_leader_epoch() {
    let good = three_records().into_bytes();
    for at in 0..good.len() {
        let mut bytes = good.to_vec();
        bytes[at] ^= 1;
        assert_eq!(Batch::parse(&bytes[..]).is_ok(), matches!(at, 0..8 | 12..16), "byte {at}");
    }
}

#[test]
fn damage_behind_a_good_checksum_never_panics() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for &codec in codecs().iter().cycle().take(500) {
        let batch = resealed(&build(&random_records(&mut rng)[..1], codec), |_, body| {
            let at = rng.usize(..body.len().min(40));
            body[at] = rng.u8(..);
        });
        refused += usize::from(read(&batch).is_err());
    }
    assert!(refused > 100, "only {refused} were noticed");
}

#[test]
fn a_wrong_record_count_is_an_error_either_way() {
    for declared in [-1, 0, 2, 4, i32::MAX] {
        let batch = resealed(&three_records(), |header, _| header.record_count = declared);
        assert_eq!(read(&batch), Err(BatchError::BadCount { declared }));
    }
}

#[test]
fn zeros_and_older_formats_are_told_apart() {
    assert_eq!(BatchHeader::parse(&[0; 100]), Err(BatchError::BadLength(0)));
    let mut old = [0; 34];
    (old[11], old[16]) = (22, 1);
    assert_eq!(BatchHeader::parse(&old), Err(BatchError::UnsupportedFormat(1)));
}

#[test]
fn a_partial_batch_at_the_end_of_a_buffer_is_left_over() {
    let one = three_records().into_bytes();
    for partial in [0, 5, 61, one.len() - 1] {
        let mut batches = Batches::new([&one, &one, &one[..partial]].concat().into());
        assert_eq!(batches.by_ref().map(Result::unwrap).count(), 2);
        assert_eq!(batches.rest().len(), partial);
    }
    assert_eq!(Batch::parse([&one, &b"x"[..]].concat()), Err(BatchError::TrailingBytes(1)));
}

#[test]
fn a_header_added_late_gives_the_same_bytes_as_one_pushed_with_its_record() {
    let headers: Vec<_> = (0..70).map(|_| Header::new("position", b"1")).collect();
    for value in (0..70).map(|len| vec![1; len]) {
        let (mut early, mut late) = (BatchBuilder::new(), BatchBuilder::new());
        early.push(5, None, Some(&value), &headers);
        late.push(5, None, Some(&value), &[]);
        headers.iter().for_each(|&header| late.push_header(header));
        assert_eq!(late.finish(), early.finish());
    }
}

#[test]
fn a_replacement_keeps_offsets_times_and_the_producer() {
    let original = resealed(&three_records(), |header, _| header.base_offset = 50);
    let mut builder = BatchBuilder::replacing(original.header(), Some(9_000));
    builder.keep(&original.records(&mut Vec::new()).unwrap().nth(1).unwrap().unwrap());
    let kept = builder.finish().unwrap();

    assert_eq!(read(&kept).unwrap(), read(&original).unwrap()[1..2]);
    let header = kept.header();
    assert_eq!((header.base_offset, header.last_offset(), header.last_sequence()), (50, 52, 42));
    assert_eq!((header.delete_horizon(), header.max_timestamp), (Some(9_000), 101));

    let emptied = BatchBuilder::replacing(header, Some(99_000)).finish().unwrap();
    assert_eq!(read(&emptied).unwrap(), []);
    assert_eq!(emptied.header().last_offset(), 52);
    assert_eq!(emptied.header().delete_horizon(), Some(9_000));
}

#[test]
fn under_log_append_time_every_record_has_the_batch_time() {
    let batch = resealed(&three_records(), |header, _| {
        header.attributes = header.attributes.with_timestamp_type(TimestampType::LogAppendTime);
        header.max_timestamp = 777;
    });
    assert_eq!(read(&batch).unwrap().iter().map(|record| record.1).collect::<Vec<_>>(), [777; 3]);
}

#[test]
fn sequence_numbers_wrap_to_zero() {
    let header = BatchHeader { base_sequence: i32::MAX - 1, ..*three_records().header() };
    assert_eq!(header.last_sequence(), 0);
}

#[test]
fn a_marker_is_a_control_batch_in_kafkas_layout() {
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 9 };
    let batch = marker.to_batch(Producer { id: 7, epoch: 2 }, 100);
    let attributes = batch.header().attributes;
    assert!(attributes.is_control() && attributes.is_transactional());
    let (key, value) = (vec![0, 0, 0, 1], vec![0, 0, 0, 0, 0, 9]);
    assert_eq!(read(&batch).unwrap(), [(0, 100, Some(key), Some(value), Vec::new())]);
    assert_eq!(batch.marker(), Ok(Some(marker)));
    assert_eq!(three_records().marker(), Ok(None));
}

#[test]
fn a_survey_accepts_ordinary_batches_and_nothing_that_reading_would_refuse() {
    let survey = |batch: &Batch| batch.records(&mut Vec::new()).unwrap().survey();
    let by_reading = |batch: &Batch| {
        let records = read(batch).ok()?;
        let times = records.iter().map(|record| record.1);
        let (created, all_keyed) =
            (times.clone().min()?..=times.max()?, records.iter().all(|r| r.2.is_some()));
        records
            .iter()
            .map(|record| record.0)
            .eq(0..records.len() as i64)
            .then_some(Survey { created, all_keyed })
    };
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(11), 0);
    for _ in 0..300 {
        let mut records = random_records(&mut rng);
        let batch = build(&records, Compression::None);
        assert_eq!(survey(&batch), Some(by_reading(&batch).unwrap()));

        // With short payloads, most of the damage lands on the numbers.
        records.truncate(3);
        for (_, _, key, value, headers) in &mut records {
            let payloads =
                [key, value].into_iter().chain(headers.iter_mut().map(|(_, value)| value));
            payloads.flatten().for_each(|payload| payload.truncate(2));
        }
        let batch = build(&records, Compression::None);
        for _ in 0..40 {
            let damaged = resealed(&batch, |header, body| {
                let at = rng.usize(..body.len());
                match rng.u8(..8) {
                    0 => body.truncate(at),
                    1 => body.insert(at + 1, rng.u8(..3)),
                    2 => header.record_count += rng.i32(-1..=1),
                    3 => header.base_timestamp = rng.choice([i64::MIN, i64::MAX]).unwrap(),
                    _ => body[at] = rng.choice([0, 1, 2, 3, 0x80, 0xff, body[at] ^ 2]).unwrap(),
                }
            });
            match survey(&damaged) {
                None => refused += 1,
                accepted => assert_eq!(accepted, by_reading(&damaged), "{:?}", damaged.body()),
            }
        }
    }
    assert!((3000..11_000).contains(&refused), "{refused}");
}
