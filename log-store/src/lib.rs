//! A durable, partitioned log in Apache Kafka's on-disk format.
