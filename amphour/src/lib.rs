//! A Kafka broker with a built-in AMPS bridge.
