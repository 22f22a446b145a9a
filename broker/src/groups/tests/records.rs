//! Records as other brokers have written them.

use super::*;

fn replayed(records: &[(&'static [u8], &'static [u8])]) -> Bench {
    let mut bench = Bench::new();
    let entry = |&(key, value)| Entry::Record(Bytes::from(key), Some(Bytes::from(value)), None);
    bench.log.extend(records.iter().map(entry));
    bench.restart();
    bench
}

const OFFSET_KEY: &[u8] = b"\0\x01\0\x01g\0\x01t\0\0\0\0";

#[test]
fn every_version_of_an_offset_is_read() {
    for (key, value) in [
        (&b"\0\0\0\x01g\0\x01t\0\0\0\0"[..], &b"\0\0\0\0\0\0\0\0\0\x2a\0\0TTTTTTTT"[..]),
        (OFFSET_KEY, b"\0\x01\0\0\0\0\0\0\0\x2a\0\0TTTTTTTTEEEEEEEE"),
        (OFFSET_KEY, b"\0\x02\0\0\0\0\0\0\0\x2a\0\x01mTTTTTTTT"),
        (OFFSET_KEY, b"\0\x03\0\0\0\0\0\0\0\x2aLLLL\0\0TTTTTTTT"),
        // With a tagged field that is yet to be invented.
        (OFFSET_KEY, b"\0\x04\0\0\0\0\0\0\0\x2aLLLL\x01TTTTTTTT\x01\x09\x01?"),
    ] {
        assert_eq!(replayed(&[(key, value)]).offset(), 42);
    }
}

#[test]
fn a_group_from_before_rebalance_timeouts_is_read() {
    let value = b"\0\0\0\x08consumer\0\0\0\x07\0\x05range\0\x01m\0\0\0\x01\
                  \0\x01m\0\x01c\0\x01h\0\0\x27\x10\0\0\0\x01s\0\0\0\x01a";
    let mut bench = replayed(&[(b"\0\x02\0\x01g", value)]);
    let member = JoinGroupResponse::default().member_id("m").generation_id(7);
    assert_eq!(answer(bench.sync(&member, &[])).assignment, "a");
}

#[test]
fn records_of_other_kinds_are_skipped() {
    let keys: [&[u8]; 5] = [b"\0\x04\0\x01g", b"\0\x0b\0\x01g", b"\0\x11\0\x01g", b"\x7f\0", b""];
    assert_eq!(replayed(&keys.map(|key| (key, &b"?"[..]))).groups.list(), []);
}

#[test]
fn an_offset_that_cannot_be_read_is_an_error_rather_than_a_gap() {
    for value in [&b"\0\x03\0\0"[..], b"\0\x63", b""] {
        assert!(Groups::decode(&Bytes::from(OFFSET_KEY), Some(&Bytes::from(value))).is_err());
    }
}
