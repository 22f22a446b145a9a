//! Framing, and the corners of encoding that a comparison of valid messages does not reach.

use bytes::{Bytes, BytesMut};

use crate::frame::{self, RequestHeader};
use crate::messages::consumer_protocol::Subscription;
use crate::messages::{
    ApiVersionsRequest, ApiVersionsResponse, FetchRequest, FetchResponse, JoinGroupRequest,
    MetadataRequest, MetadataResponse, ProduceRequest, fetch, join_group, produce,
};
use crate::{ApiKey, DecodeError, EncodeError, Message, Records};

#[test]
fn frames_come_out_whole_however_the_bytes_arrive() {
    let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
    for &byte in b"\0\0\0\x03abc\0\0\0\0\0\0\0\x01z\0\0" {
        buffer.extend_from_slice(&[byte]);
        frames.extend(frame::split(&mut buffer, 3).unwrap());
    }
    assert_eq!(frames, ["abc", "", "z"]);
    assert_eq!(buffer.len(), 2);
}

#[test]
fn bad_length_is_refused_before_the_rest_arrives() {
    for len in [-1, i32::MIN, 101] {
        let mut buffer = BytesMut::from(&len.to_be_bytes()[..]);
        assert_eq!(frame::split(&mut buffer, 100), Err(DecodeError::FrameLength { len, max: 100 }));
    }
}

#[test]
fn unknown_api_is_refused_by_its_number() {
    let frame = Bytes::from_static(&[3, 231, 0, 0, 0, 0, 0, 1, 0xff, 0xff]);
    assert_eq!(RequestHeader::decode(frame), Err(DecodeError::UnknownApi(999)));
}

#[test]
fn api_versions_from_the_future_gets_an_answer_that_any_client_can_read() {
    let frame = Bytes::from_static(&[0, 18, 0, 99, 0, 0, 0, 5, 0xff, 0xff, 0xde, 0xad]);
    let (header, body) = RequestHeader::decode(frame).unwrap();
    assert_eq!((header.api_key, header.api_version), (ApiKey::ApiVersions, 99));
    let refusal = ApiVersionsRequest::decode(&body, 99).unwrap_err();
    assert_eq!(refusal.to_string(), "ApiVersionsRequest v99 is not supported");

    let (mut out, response) = (BytesMut::new(), ApiVersionsResponse::unsupported_version());
    frame::encode_response(&mut out, header.correlation_id, 0, &response).unwrap();
    assert_eq!(out[..], [0, 0, 0, 16, 0, 0, 0, 5, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 4]);
    assert_eq!(frame::decode_response(out.freeze().slice(4..), 4), Ok(response));
}

fn fetch_response(records: impl IntoIterator<Item = Records>) -> FetchResponse {
    let partitions = records.into_iter().map(|r| fetch::ResponsePartition::default().records(r));
    FetchResponse::default().responses([fetch::ResponseTopic::default().partitions(partitions)])
}

#[test]
fn filling_the_holes_gives_the_frame_that_inline_records_would() {
    let [large, inline, empty, small] = [300, 7, 0, 1].map(|len| Bytes::from(vec![len as u8; len]));
    let external = |bytes: &Bytes| Records::External(bytes.len());
    let with_holes = fetch_response([
        external(&large),
        inline.clone().into(),
        external(&empty),
        external(&small),
    ]);
    let whole = fetch_response([&large, &inline, &empty, &small].map(|bytes| bytes.clone().into()));

    for version in FetchResponse::VERSIONS {
        let mut expected = BytesMut::from("earlier frames");
        let mut out = expected.clone();
        assert_eq!(frame::encode_response(&mut expected, 1, version, &whole), Ok(vec![]));
        let holes = frame::encode_response(&mut out, 1, version, &with_holes).unwrap();

        assert_eq!(holes.iter().map(|hole| hole.len).collect::<Vec<_>>(), [300, 0, 1]);
        let mut sent = out.to_vec();
        for (hole, bytes) in holes.iter().zip([&large, &empty, &small]).rev() {
            sent.splice(hole.position..hole.position, bytes.iter().copied());
        }
        assert_eq!(sent, expected, "v{version}");
    }
    assert_eq!(with_holes.to_bytes(12), Err(EncodeError::ExternalRecords));
}

#[test]
fn failed_encoding_leaves_the_buffer_as_it_was() {
    let mut out = BytesMut::from("earlier frames");
    let long = MetadataResponse::default().cluster_id("x".repeat(32768));
    for version in [2, 12] {
        let outcome = frame::encode_response(&mut out, 1, version, &long);
        assert_eq!(outcome, Err(EncodeError::LongString(32768)));
    }
    let long_tag = FetchRequest::default().cluster_id("x".repeat(32768));
    let outcome = frame::encode_request(&mut out, 1, 12, None, &long_tag);
    assert_eq!(outcome, Err(EncodeError::LongString(32768)));
    for lens in [[1 << 31, 0], [1 << 30, 1 << 30]] {
        let huge = fetch_response(lens.map(Records::External));
        assert_eq!(frame::encode_response(&mut out, 1, 12, &huge), Err(EncodeError::TooLarge));
    }
    assert!(frame::encode_request(&mut out, 1, 2, None, &ProduceRequest::default()).is_err());
    assert_eq!(out, "earlier frames");
}

#[test]
fn only_records_share_memory_with_the_frame() {
    let batch = produce::RequestPartition::default().records(Bytes::from("batch"));
    let topic = produce::RequestTopic::default().partition_data([batch]);
    let frame = ProduceRequest::default().topic_data([topic]).to_bytes(9).unwrap();
    let request = ProduceRequest::decode(&frame, 9).unwrap();
    let records = request.topic_data[0].partition_data[0].records.clone().into_bytes();
    assert!(frame.as_ptr_range().contains(&records.as_ptr()));

    let protocol = join_group::RequestProtocol::default().metadata(Bytes::from("kept for days"));
    let frame = JoinGroupRequest::default().protocols([protocol]).to_bytes(9).unwrap();
    let request = JoinGroupRequest::decode(&frame, 9).unwrap();
    assert!(!frame.as_ptr_range().contains(&request.protocols[0].metadata.as_ptr()));
}

#[test]
fn null_records_are_read_as_empty_and_never_written() {
    let empty = fetch_response([Records::default()]);
    let mut bytes = empty.to_bytes(4).unwrap().to_vec();
    let length = bytes.last_chunk_mut::<4>().unwrap();
    assert_eq!(*length, [0; 4]);
    *length = [0xff; 4];
    assert_eq!(FetchResponse::decode(&bytes.into(), 4), Ok(empty));
}

#[test]
fn none_is_written_as_empty_in_a_version_that_has_no_null() {
    assert_eq!(MetadataRequest::default().to_bytes(0).unwrap()[..], [0; 4]);
    assert_eq!(MetadataRequest::default().to_bytes(1).unwrap()[..], [0xff; 4]);
}

#[test]
fn unknown_tags_are_skipped_and_known_ones_still_read() {
    let plain = FetchRequest::default().to_bytes(12).unwrap();
    // Tag 1 means something only from version 15.
    let tags = [3, 0, 2, 2, b'c', 1, 1, 0xff, 0xac, 0x02, 3, 9, 9, 9];
    let bytes = [&plain[..plain.len() - 1], &tags].concat();
    assert_eq!(
        FetchRequest::decode(&bytes.into(), 12),
        Ok(FetchRequest::default().cluster_id("c"))
    );
}

#[test]
fn bytes_after_the_last_field_are_ignored() {
    let bytes = [&MetadataRequest::default().to_bytes(12).unwrap()[..], &[1, 0, 0]].concat();
    assert_eq!(MetadataRequest::decode(&bytes.into(), 12), Ok(MetadataRequest::default()));
}

#[test]
fn subscription_from_the_future_is_read_as_the_newest_known() {
    let subscription = Subscription::default().topics(["a"]).rack_id("r");
    let mut bytes = subscription.to_versioned_bytes(3).unwrap().to_vec();
    assert_eq!(bytes[..2], [0, 3]);
    bytes[1] = 9;
    bytes.extend(b"more fields");
    assert_eq!(Subscription::decode_versioned(&bytes.clone().into()), Ok((3, subscription)));

    assert!(Subscription::decode_versioned(&Bytes::from_static(&[0])).is_err());
    bytes[1] = 99;
    let refusal = DecodeError::UnsupportedVersion { message: "MetadataRequest", version: 99 };
    assert_eq!(MetadataRequest::decode_versioned(&bytes.into()), Err(refusal));
}
