//! Bytes that no honest client would send.

use bytes::{BufMut, Bytes, BytesMut};

use super::{Sample, Source};
use crate::frame::{self, RequestHeader};
use crate::messages::consumer_protocol::Subscription;
use crate::messages::{
    ApiVersionsRequest, DescribeGroupsRequest, FetchRequest, MetadataRequest, MetadataResponse,
    OffsetCommitRequest, fetch, offset_commit,
};
use crate::{ApiKey, Message, Str};

/// Cut short, a message is refused. Otherwise damaged, it is refused or read as some message that
/// can be written again. It never causes a panic.
pub(crate) fn survives_damage<M: Message + Sample>() {
    for version in M::VERSIONS {
        for seed in 0..12 {
            let mut source = Source::new(seed, version);
            let whole = M::sample(&mut source).to_bytes(version).unwrap();
            let rng = &mut source.rng;
            for round in 0..24 {
                let case = format!("{} v{version}, seed {seed}, round {round}", M::NAME);
                let Some(at) = rng.choice(0..whole.len()) else { continue };
                assert!(M::decode(&whole.slice(..at), version).is_err(), "{case}");

                let mut bytes = whole.to_vec();
                let run = at..whole.len().min(at + rng.usize(1..6));
                match round % 4 {
                    0 => bytes[at] ^= 1 << rng.u8(..8),
                    1 => bytes[run].fill(rng.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
                    2 => drop(bytes.drain(run)),
                    _ => rng.fill(&mut bytes[if round % 8 == 3 { 0 } else { at }..]),
                }
                if let Ok(message) = M::decode(&bytes.into(), version) {
                    let again = message.to_bytes(version).expect(&case);
                    assert_eq!(M::decode(&again, version), Ok(message), "{case}");
                }
            }
        }
    }
}

#[test]
fn arbitrary_headers_are_read_or_refused() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        // Mostly zeros and small numbers, or hardly any would get past the API key.
        let byte = |_| [0, 0, 0, 1, 3, 9, 0xff, rng.u8(..)][rng.usize(..8)];
        let bytes: Bytes = (0..24).map(byte).collect();
        let bytes = bytes.slice(..rng.usize(..=24));
        if let Ok((header, body)) = RequestHeader::decode(bytes.clone()) {
            assert_eq!(
                ApiKey::from_code(i16::from_be_bytes([bytes[0], bytes[1]])),
                Some(header.api_key)
            );
            assert!(bytes.ends_with(&body) && bytes.len() - body.len() >= 10);
            accepted += 1;
        }
        let _ = frame::decode_response::<MetadataResponse>(bytes, rng.i16(-1..15));
    }
    assert!(accepted > 100, "only {accepted} headers were valid");
}

fn complaint<M: Message>(bytes: &[u8], version: i16) -> String {
    M::decode(&Bytes::copy_from_slice(bytes), version).unwrap_err().to_string()
}

#[test]
fn count_without_the_bytes_to_back_it_is_refused() {
    let truncated = "field `topics` runs past the end of the message";
    assert!(complaint::<MetadataRequest>(&i32::MAX.to_be_bytes(), 1).ends_with(truncated));
    assert!(complaint::<MetadataRequest>(&[0xff, 0xff, 0xff, 0xff, 0x0f], 9).ends_with(truncated));
}

#[test]
fn small_message_cannot_swell_into_a_large_one() {
    // Each empty name is two bytes here, and 24 in memory.
    let mut bytes = BytesMut::from(&(4_i32 << 20).to_be_bytes()[..]);
    bytes.put_bytes(0, 8 << 20);
    assert_eq!(
        complaint::<Subscription>(&bytes, 0),
        "malformed Subscription v0: field `topics` would take more memory than the limit of 16 \
         MiB plus four times the message's size, and of 32 MiB for any request; send fewer items \
         at a time"
    );
}

#[test]
fn large_request_has_no_more_than_32_mib() {
    let request = |names| {
        let groups = vec![Str::from("g".repeat(32_000)); names];
        DescribeGroupsRequest::default().groups(groups).to_bytes(0).unwrap()
    };
    assert!(DescribeGroupsRequest::decode(&request(1000), 0).is_ok());
    assert!(complaint::<DescribeGroupsRequest>(&request(1050), 0).contains("32 MiB for any"));
}

fn fetch(topics: &[(&str, usize)]) -> Bytes {
    let topics = topics.iter().map(|&(name, count)| {
        let partitions = vec![fetch::RequestPartition::default(); count];
        fetch::RequestTopic::default().topic(name).partitions(partitions)
    });
    FetchRequest::default().topics(topics).to_bytes(4).unwrap()
}

#[test]
fn request_has_no_more_than_250_000_items_in_all_its_lists() {
    let longest = "t".repeat(249);
    assert!(FetchRequest::decode(&fetch(&[(&longest, 200_000), ("u", 49_998)]), 4).is_ok());
    assert_eq!(
        complaint::<FetchRequest>(&fetch(&[("t", 200_000), ("u", 49_999)]), 4),
        "malformed FetchRequest v4: field `partitions` takes the request's lists over the limit \
         of 250000 items; send fewer at a time"
    );
}

#[test]
fn long_name_is_charged_for_each_item_under_it_and_for_no_other() {
    let long = "t".repeat(32_000);
    assert!(FetchRequest::decode(&fetch(&[(&long, 100), ("u", 1000)]), 4).is_ok());
    assert!(complaint::<FetchRequest>(&fetch(&[(&long, 1000)]), 4).contains("a shorter name"));

    let partitions = vec![offset_commit::RequestPartition::default(); 1000];
    let topic = offset_commit::RequestTopic::default().name("t").partitions(partitions);
    let commit = OffsetCommitRequest::default().group_id(long).topics([topic]).to_bytes(8).unwrap();
    assert!(complaint::<OffsetCommitRequest>(&commit, 8).contains("a shorter name"));
}

#[test]
fn metadata_of_a_very_large_cluster_fits_the_memory_budget() {
    use crate::messages::metadata::{ResponsePartition, ResponseTopic};

    let partition = ResponsePartition::default().replica_nodes([1, 2, 3]).isr_nodes([1, 2, 3]);
    let topic = ResponseTopic::default().name("t").partitions(vec![partition; 200_000]);
    let response = MetadataResponse::default().topics([topic]);
    assert!(MetadataResponse::decode(&response.to_bytes(12).unwrap(), 12) == Ok(response));
}

#[test]
fn null_is_refused_in_a_version_that_has_none() {
    let null_topics = (-1_i32).to_be_bytes();
    assert!(complaint::<MetadataRequest>(&null_topics, 0).contains("`topics` is null"));
    let all = MetadataRequest::decode(&Bytes::copy_from_slice(&null_topics), 1).unwrap();
    assert_eq!(all.topics, None);
}

#[test]
fn overlong_varints_and_strings_are_refused() {
    assert!(complaint::<ApiVersionsRequest>(&[0x80; 8], 3).contains("more than 32 bits"));
    assert!(
        complaint::<ApiVersionsRequest>(&[0x80, 0x80, 0x80, 0x80, 0x10], 3).contains("32 bits")
    );
    let long = [&[0x81, 0x80, 0x02][..], &[b'a'; 32768], &[1, 0]].concat();
    assert!(complaint::<ApiVersionsRequest>(&long, 3).contains("more than 32767 bytes"));
}

#[test]
fn text_that_is_not_utf8_is_read_with_replacements() {
    let bytes = Bytes::from_static(&[3, b'a', 0xff, 1, 0]);
    assert_eq!(ApiVersionsRequest::decode(&bytes, 3).unwrap().client_software_name, "a\u{fffd}");

    let swelling = [&[0x81, 0x80, 0x01][..], &[0xff; 16384], &[1, 0]].concat();
    assert!(complaint::<ApiVersionsRequest>(&swelling, 3).contains("more than 32767 bytes"));
}
