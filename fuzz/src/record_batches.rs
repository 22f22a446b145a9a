//! Record batches in every codec, and the checks that a log makes of them.

use bytes::Bytes;
use kafka_proto::record::{
    Batch, BatchBuilder, BatchError, BatchHeader, Batches, Compression, Header, Marker, Outcome,
    Producer, Record, TimestampType,
};
use log_store::{LogConfig, ValidBatch};

use crate::input::seed;

pub(crate) const NOW_MS: i64 = 1_700_000_000_000;
/// Far below the real limit, which would only slow the search.
const MAX_UNPACKED_BYTES: usize = 1 << 16;
/// Any lower first byte names a codec to pack the records in again.
const UNREPAIRED: u8 = Compression::ALL.len() as u8;

/// The quick survey, the iterator and the log agree on a batch, and repacking keeps its records.
pub fn check(input: &[u8]) {
    let Some((&first, bytes)) = input.split_first() else { return };
    match Compression::ALL.get(usize::from(first)) {
        Some(&codec) => sealed(bytes).into_iter().for_each(|batch| one(&batch, codec)),
        None => {
            let mut batches = Batches::new(Bytes::copy_from_slice(bytes));
            let sizes = batches.by_ref().flatten().map(|batch| batch.as_bytes().len());
            assert_eq!(sizes.sum::<usize>() + batches.rest().len(), bytes.len());
        }
    }
}

/// `bytes` with the length and the checksum that no fuzzer would find.
pub(crate) fn sealed(bytes: &[u8]) -> Option<Batch> {
    let mut header = BatchHeader::parse(bytes).ok()?;
    let (front, body) = bytes.split_at(BatchHeader::LEN);
    assert_eq!(header.to_bytes(), front);
    header.seal(body);
    Some(Batch::parse(Bytes::from([&header.to_bytes(), body].concat())).unwrap())
}

fn one(batch: &Batch, codec: Compression) {
    let (header, mut scratch) = (batch.header(), Vec::new());
    let (mut config, bytes) = (LogConfig::kafka(), batch.clone().into_bytes());
    config.compression_type = Some(codec).filter(|&codec| codec != Compression::None);
    let valid = ValidBatch::parse_within(bytes, &config, NOW_MS, &mut scratch, MAX_UNPACKED_BYTES);
    assert!(scratch.len() <= MAX_UNPACKED_BYTES + 1);

    let unpacked = batch.records_within(&mut scratch, MAX_UNPACKED_BYTES);
    let survey = unpacked.as_ref().ok().and_then(|records| records.survey());
    let Ok(records) = unpacked.and_then(Iterator::collect::<Result<Vec<_>, _>>) else {
        return assert!(survey.is_none() && valid.is_err(), "what cannot be read was accepted");
    };
    assert_eq!(records.len() as i32, header.record_count);
    assert!(records.iter().all(|record| record.headers.iter().count() == record.headers.len()));

    let deltas = records.iter().map(|record| record.offset.wrapping_sub(header.base_offset));
    let is_in_order = deltas.eq(0..records.len() as i64);
    let times = || records.iter().map(|record| record.timestamp);
    let has_own_times = header.attributes.timestamp_type() == TimestampType::CreateTime;
    if let Some(survey) = survey {
        assert!(is_in_order);
        assert_eq!(survey.all_keyed, records.iter().all(|record| record.key.is_some()));
        if has_own_times {
            assert_eq!(survey.created, times().min().unwrap()..=times().max().unwrap());
        }
    }
    if let Ok(valid) = valid {
        assert!(is_in_order && !header.attributes.is_control());
        assert_eq!(valid.header().last_offset_delta + 1, records.len() as i32);
        assert!(!has_own_times || Some(valid.header().max_timestamp) == times().max());
    }
    if let Ok(Some(marker)) = batch.marker() {
        assert_eq!(marker.to_batch(header.producer, NOW_MS).marker(), Ok(Some(marker)));
    }
    repack(header, &records, codec).unwrap();
}

fn repack(header: &BatchHeader, old: &[Record<'_>], codec: Compression) -> Result<(), BatchError> {
    let mut builder = BatchBuilder::replacing(header, None);
    builder.set_compression(codec);
    old.iter().for_each(|record| builder.keep(record));
    let (batch, mut scratch) = (Batch::parse(builder.finish()?.into_bytes())?, Vec::new());
    assert_eq!(batch.records(&mut scratch)?.collect::<Result<Vec<_>, _>>()?, old);
    Ok(())
}

/// A batch in each codec, and a marker.
pub fn seeds() -> Vec<Vec<u8>> {
    let producer = Producer { id: 7, epoch: 1 };
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 2 };
    let marker = marker.to_batch(producer, NOW_MS).into_bytes();
    let mut seeds = vec![seed(0, &[&marker]), seed(UNREPAIRED, &[marker.repeat(2)])];
    for &codec in Compression::ALL {
        let mut builder = BatchBuilder::new();
        builder.set_compression(codec).set_producer(producer, 0);
        builder.push(NOW_MS, Some(b"IBM"), Some(&b"buy ".repeat(20)), &[Header::new("desk", b"7")]);
        builder.push(NOW_MS - 500, None, None, &[Header { key: b"", value: None }]);
        seeds.push(seed(codec as u8, &[builder.finish().unwrap().into_bytes()]));
    }
    seeds
}
