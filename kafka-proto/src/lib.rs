//! Kafka messages and record batches, with no I/O.
