//! A Kafka client over kafka-proto.
