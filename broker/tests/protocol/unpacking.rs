//! Batches that are small on the wire and large once unpacked.

use bytes::Bytes;
use kafka_proto::ErrorCode;
use kafka_proto::record::{BatchBuilder, Compression};

use crate::support::*;

fn of_zeros(mib: usize) -> Bytes {
    let mut builder = BatchBuilder::new();
    builder.set_compression(Compression::Zstd).push(NOW, None, Some(&vec![0; mib << 20]), &[]);
    builder.finish().unwrap().into_bytes()
}

#[tokio::test]
async fn a_batch_may_unpack_to_64_mib_or_16_times_the_topics_limit() {
    let node = Node::with_topic(&[]).await;
    let (large, too_large) = (of_zeros(5), of_zeros(64));
    let request = produce_request([(0, too_large.clone()), (1, large.clone()), (0, large)]);
    let response = node.client.call_at(BY_NAME, &request).await.unwrap();
    assert_eq!(
        response.responses[0].partition_responses[0].error_message.as_deref(),
        Some(
            "the batch's records unpack to more than the limit of 67108864 bytes; use smaller \
             batches"
        )
    );
    assert_eq!(produced(response), [Err(ErrorCode::MESSAGE_TOO_LARGE), Ok(0), Ok(0)]);
    assert_eq!(node.list_offset(NOW).await, Ok((0, NOW)));

    let roomy = Node::with_topic(&[("max.message.bytes", "5000000")]).await;
    assert_eq!(roomy.produce(0, too_large).await, Ok(0));
}

#[tokio::test]
async fn a_request_may_unpack_to_1_gib() {
    let node = Node::with_topic(&[]).await;
    let request = produce_request(vec![(0, of_zeros(32)); 33]);
    let answers = produced(node.client.call_at(BY_NAME, &request).await.unwrap());
    assert_eq!(answers[31..], [Ok(31), Err(ErrorCode::MESSAGE_TOO_LARGE)]);
    assert_eq!(node.produce(0, of_zeros(1)).await, Ok(32));
}
