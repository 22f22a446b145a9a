//! What the hot path allocates. This is a binary of its own because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use bytes::{Bytes, BytesMut};
use kafka_proto::Message;
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::produce::{
    ProduceRequest, ProduceResponse, RequestPartition, RequestTopic, ResponsePartition,
    ResponseTopic,
};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on, unchanged, to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises about `layout` are the ones that this call needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn produce_request_allocates_only_its_two_lists() {
    let partition = RequestPartition::default().records(Bytes::from(vec![7; 170]));
    let topic = RequestTopic::default().name("orders").partition_data([partition]);
    let mut socket = BytesMut::new();
    let request = ProduceRequest::default().topic_data([topic]);
    frame::encode_request(&mut socket, 1, 11, Some("producer-1"), &request).unwrap();
    let frame = frame::split(&mut socket, 1000).unwrap().unwrap();

    let count = allocations(|| {
        let (header, body) = RequestHeader::decode(frame).unwrap();
        assert_eq!(ProduceRequest::decode(&body, header.api_version).unwrap(), request);
    });
    assert_eq!(count, 2);
}

#[test]
fn produce_response_is_encoded_without_allocating() {
    let topic = ResponseTopic::default().partition_responses([ResponsePartition::default()]);
    let response = ProduceResponse::default().responses([topic.name("orders")]);
    let mut out = BytesMut::with_capacity(1000);
    assert_eq!(allocations(|| drop(frame::encode_response(&mut out, 1, 11, &response))), 0);
    assert!(!out.is_empty());
}

#[test]
fn claimed_count_allocates_nothing() {
    let claim = Bytes::from_static(&[0xff, 0xff, 0, 1, 0, 0, 0, 0, 0, 0, 0x10, 0]);
    assert_eq!(allocations(|| assert!(ProduceRequest::decode(&claim, 3).is_err())), 0);
}
