//! A Kafka broker over log-store.
